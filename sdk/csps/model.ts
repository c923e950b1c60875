// What an app sees of a CSPS model. These are plain interfaces, so that its tests can stub one.

import type { ErrorCode } from '../../common/errors.js'
import type { CspsDescription } from '../../common/models/description.js'
import type { Input } from '../input.js'
import type { Receipt } from '../receipt.js'
import type { Classification } from './classifier.js'

export interface CspsOptions {
  /** The head's ONNX file, as a path or bytes. It is never sent, and it fixes the version and the binding. */
  head: string | Uint8Array
  /** Allows a head with the `unit` binding, under which the server can read most of each input. */
  acceptLeak?: boolean
  signal?: AbortSignal
}

export interface PredictOptions {
  /** How many secrets to average over; 1 by default. Each costs one frame. */
  ensemble?: number
  signal?: AbortSignal
}

export interface StreamOptions extends PredictOptions {
  /** How many inputs may have been taken and not yet yielded. The default keeps the server busy. */
  window?: number
}

export interface LiveOptions extends PredictOptions {
  /** No answer is yielded later than this after its input was taken; 1 by default. */
  maxAgeSeconds?: number
}

export interface Prediction extends Receipt, Classification {
  status: 'predicted'
}

interface Unanswered extends Omit<Receipt, 'requestId'> {
  /** Null unless the server replied to it, or the call that carried it failed. */
  requestId: string | null
  class: null
  label: null
}

/** A stream's result for an input that got no prediction. */
export interface FailedPrediction extends Unanswered {
  status: 'error'
  code: ErrorCode
  message: string
}

/** A live stream's result for an input that could not be answered in time. */
export interface DroppedPrediction extends Unanswered {
  status: 'dropped'
}

export type LiveResult = (Prediction | FailedPrediction | DroppedPrediction) & {
  /** The input's place in the source, from 0. */
  index: number
}

export interface CspsModel extends AsyncDisposable {
  /** The binding, shapes and labels are the head's; the audit is the server's claim. */
  readonly description: CspsDescription

  /** Calls that overlap share messages and batches. */
  predict(input: Input, options?: PredictOptions): Promise<Prediction>

  /**
   * One result for each input, in order. An input that fails gives a result with status `error`, and the rest go
   * on. The loop itself throws only when it is cancelled, or when `inputs` does.
   */
  predictStream(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    options?: StreamOptions,
  ): AsyncGenerator<Prediction | FailedPrediction, void>

  /** The same for a source that sets its own pace, such as a camera. What cannot be answered in time is `dropped`. */
  predictLive(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    options?: LiveOptions,
  ): AsyncGenerator<LiveResult, void>

  /** Cancels what is in progress and frees the head. So do closing the client and leaving an `await using`. */
  close(): Promise<void>
}
