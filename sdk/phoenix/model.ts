// A Phoenix model as an app sees it. It is an interface, so that a test can stand in for it.

import type { ErrorCode } from '../../common/errors.js'
import type { PhoenixDescription, PlanName } from '../../common/models/description.js'
import type { Input } from '../input.js'
import type { Receipt } from '../receipt.js'
import type { PhoenixAnswer, Scores, Verdict } from './answers.js'
import type { Cap } from './cap.js'
import type { Floor } from './certificate-floor.js'
import type { Watch } from './progress.js'

export interface PhoenixOptions extends Watch, Floor, Cap {
  /** Pins one version. Without it, the model follows the newest that is served. */
  version?: string
  /** The plan to use. Without it, the first that the model lists. */
  plan?: PlanName
  /** The most calls in flight at once. Further ones wait their turn. */
  concurrency?: number
  /** The model's `encoder.veil`, if it has one: a path, a URL or its bytes. */
  encoder?: string | URL | Uint8Array
}

export interface BulkOptions extends Watch {
  /** The most inputs in one call. By default, as many as the plan packs together. */
  batchSize?: number
  /** Waits for each call to fill, however slow the source is. It suits files that take long to decode. */
  fullBatches?: boolean
  /** Calls that may be started ahead of the reader. By default, twice the model's concurrency. */
  window?: number
}

/**
 * A stream's result for an input that was refused, and replaced by a decoy, or that shared a ciphertext with one out of
 * range.
 */
export interface FailedInput extends Omit<Receipt, 'requestId'> {
  requestId: string | null
  status: 'error'
  class: null
  label: null
  code: ErrorCode
  message: string
}

/** `Answer` is `Values` for a regression, `Tags` for a multi-label model, and `Decision` where only the class is revealed. */
export interface PhoenixModel<Answer extends PhoenixAnswer = Scores | Verdict> {
  /** The description of the version in use. */
  readonly description: PhoenixDescription

  /** A class with its certificate, or an abstention. */
  certify(input: Input, watch?: Watch): Promise<Verdict>

  /** Whatever the model reveals: its class, scores, tags or values, or the same verdict as `certify`. */
  predict(input: Input, watch?: Watch): Promise<Answer>

  /**
   * Predicts each input and yields the results in order, with many inputs in a ciphertext where that is cheaper. An
   * input's own fault is a result. A fault of the server or the connection is thrown, after the results before it.
   */
  predictStream(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    options?: BulkOptions,
  ): AsyncGenerator<Answer | FailedInput, void>
}
