// A served model whose answers a test scripts. Like a real server, it cannot read the input.

import { status } from '@grpc/grpc-js'
import { type ErrorCode, VeilError } from '../common/errors.js'
import { BusyError } from '../common/grpc/status.js'
import { assertUsable } from '../common/models/consistency.js'
import type { ModelDescription } from '../common/models/description.js'
import type { ServedModel, ServedPlan } from '../services/models/catalog.js'
import { checkArgument } from './arguments.js'
import { describeCsps, headOf } from './csps.js'
import { describePhoenix, MAX_SCORE } from './phoenix.js'
import { Script } from './script.js'
import type { ModelSpec } from './specs.js'

/** A status that a server can send. */
export type Failure = Exclude<ErrorCode, 'INSECURE_PARAMETERS' | 'BAD_RESPONSE' | 'OUT_OF_PLANNED_RANGE'>

export interface Repeat {
  /** Applies to this many predictions, after any that are already queued. Without it, applies to all from now on. */
  times?: number
}

export interface TestModel {
  /** For a CSPS model: the head to give `client.csps`, in place of a trained one. */
  readonly head: Uint8Array
  /** Gives this label, or these scores or values. `votes` is all the samples unless it is given. */
  answer(answer: string | readonly number[], options?: Repeat & { votes?: number }): void
  abstain(repeat?: Repeat): void
  /** Fails predictions with this code. `OUT_OF_PLANNED_RANGE` is Phoenix's alone. */
  fail(code: Failure | 'OUT_OF_PLANNED_RANGE', repeat?: Repeat): void
  /** Does not answer, for testing timeouts and cancellation. */
  hang(repeat?: Repeat): void
}

export type Step =
  | { kind: 'class'; class: number; votes?: number }
  | { kind: 'scores'; scores: readonly number[] }
  | { kind: 'failure'; error: VeilError }
  | { kind: 'abstention' | 'out of range' | 'silence' }

const RETRY_HINT_MS = 10

/** The error that a real server would send for this code. A busy one says when to try again. */
export function failureOf(code: Failure): VeilError {
  checkArgument(status[code] > status.OK, `A server has no status ${JSON.stringify(code)} to fail with.`)
  const message = `The test server was told to fail with ${code}.`
  return code === 'RESOURCE_EXHAUSTED' ? new BusyError(message, RETRY_HINT_MS) : new VeilError(code, message)
}

export class ScriptedModel implements TestModel {
  /** The model as the real services see it. */
  readonly served: ServedModel<ServedPlan>
  readonly description: ModelDescription
  readonly script = new Script<Step>({ kind: 'class', class: 0 })

  constructor(spec: ModelSpec) {
    if (spec.scheme === 'csps') {
      this.served = { description: describeCsps(spec), network: new Uint8Array() }
    } else {
      const plans = describePhoenix(spec).map((description) => ({ description }))
      this.served = { description: plans[0].description, plans }
    }
    this.description = this.served.description
    assertUsable(this.description, 'INVALID_ARGUMENT')
  }

  get head(): Uint8Array {
    const { description } = this
    checkArgument(description.scheme === 'csps', `${description.name} is a Phoenix model, and has no head.`)
    return headOf(description)
  }

  answer(answer: string | readonly number[], { times, votes }: Repeat & { votes?: number } = {}): void {
    this.script.add(
      Array.isArray(answer) ? this.scoresStep(answer) : this.classStep(answer as string, votes),
      times,
    )
  }

  abstain({ times }: Repeat = {}): void {
    checkArgument(
      Boolean(this.certificate),
      `${this.description.name} gives no certificate, so it never abstains.`,
    )
    this.script.add({ kind: 'abstention' }, times)
  }

  fail(code: Failure | 'OUT_OF_PLANNED_RANGE', { times }: Repeat = {}): void {
    const isOutOfRange = code === 'OUT_OF_PLANNED_RANGE'
    checkArgument(
      !isOutOfRange || this.description.scheme === 'phoenix',
      'Only a Phoenix model has a planned range.',
    )
    this.script.add(
      isOutOfRange ? { kind: 'out of range' } : { kind: 'failure', error: failureOf(code) },
      times,
    )
  }

  hang({ times }: Repeat = {}): void {
    this.script.add({ kind: 'silence' }, times)
  }

  private get certificate() {
    return this.description.scheme === 'phoenix' ? this.description.certificate : undefined
  }

  private classStep(label: string, votes: number | undefined): Step {
    const { name, labels } = this.description
    checkArgument(labels.includes(label), `${name} has no label ${JSON.stringify(label)}.`)
    if (votes !== undefined) {
      checkArgument(this.certificate !== undefined, `${name} gives no certificate, so it has no votes.`)
      const { votesNeeded, samples } = this.certificate
      const canCertify = Number.isInteger(votes) && votes >= votesNeeded && votes <= samples
      checkArgument(
        canCertify,
        `${name} certifies with ${votesNeeded} to ${samples} votes, and not with ${votes}.`,
      )
    }
    return { kind: 'class', class: labels.indexOf(label), votes }
  }

  private scoresStep(scores: readonly number[]): Step {
    const { description } = this
    checkArgument(
      description.scheme === 'phoenix' && !description.certificate,
      `${description.name} reveals no scores.`,
    )
    const { length } = description.result.slots
    const isFit = scores.length === length && scores.every((score) => Math.abs(score) < MAX_SCORE)
    checkArgument(isFit, `${description.name} gives ${length} numbers, each between ±${MAX_SCORE}.`)
    return { kind: 'scores', scores: [...scores] }
  }
}
