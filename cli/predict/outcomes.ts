// Each input of `veil predict` with what became of it, in order.

import { VeilError } from '../../common/errors.js'
import type { Row } from '../../common/models/columns.js'
import { Queue } from '../../common/queue.js'
import type { FailedPrediction } from '../../sdk/index.js'
import type { Answer } from '../answers.js'
import type { NamedInput } from '../files/inputs.js'
import { rawOf } from '../files/raw.js'

export type Failure = Pick<FailedPrediction, 'code' | 'message'> & Partial<FailedPrediction>

export interface Outcome {
  readonly entry: NamedInput
  readonly result: Answer | Failure
  /** The failure is the server's or the connection's, and the inputs that remain would meet it too. */
  readonly endsRun?: boolean
}

/** A model's `predictStream`, of either scheme. */
export type Scorer = (
  inputs: AsyncIterable<Row | string>,
  options?: { batchSize?: number },
) => AsyncIterable<Answer | Failure>

export function isFailure(result: Outcome['result']): result is Failure {
  return 'code' in result
}

/**
 * What to give the SDK for an entry. A bad one becomes an empty input, which the SDK refuses in its turn and, under
 * Phoenix, replaces by a decoy.
 */
function valuesOf(entry: NamedInput): Row | string {
  return 'error' in entry ? new Float32Array() : rawOf(entry)
}

/**
 * For a bad entry, combines the reader's message, which names the line and the column, with the SDK's receipt for the
 * decoy.
 */
function resultOf(entry: NamedInput, result: Outcome['result']): Outcome['result'] {
  if (!('error' in entry)) return result
  const { requestId, version, bytesSent, bytesReceived, seconds } = result
  const { code, message } = entry.error
  return { code, message, requestId, version, bytesSent, bytesReceived, seconds }
}

/**
 * Scores the entries, and yields their outcomes in order. A row that is refused for its values still travels, as a
 * decoy: the server states the ranges and categories, and must not see which rows fit them. Scoring starts at the first
 * input of the model's shape, so a wrong file costs no keys.
 */
export async function* outcomesOf(
  entries: AsyncGenerator<NamedInput>,
  score: Scorer,
): AsyncGenerator<Outcome> {
  let first = await entries.next()
  for (; !first.done && 'error' in first.value && !first.value.hasShape; first = await entries.next())
    yield { entry: first.value, result: first.value.error }
  if (first.done) return

  const waiting: NamedInput[] = [first.value]
  async function* inputs(): AsyncGenerator<Row | string> {
    yield valuesOf(first.value)
    for await (const entry of entries) {
      waiting.push(entry)
      yield valuesOf(entry)
    }
  }
  try {
    for await (const result of score(inputs())) {
      const entry = waiting.shift() as NamedInput
      yield { entry, result: resultOf(entry, result) }
    }
  } catch (error) {
    if (!(error instanceof VeilError) || waiting.length === 0) throw error
    yield { entry: waiting[0], result: error, endsRun: true }
  }
}

/**
 * Scores failed inputs again, each in a call of its own. They share one stream, since the SDK limits the scores that a
 * stream decrypts under the stored secret. Otherwise a server could fail a whole table, to have it redone under that
 * secret.
 */
export class Redoer {
  private readonly entries = new Queue<NamedInput>()
  private readonly outcomes: AsyncGenerator<Outcome>

  constructor(score: Scorer) {
    this.outcomes = outcomesOf(this.queued(), (inputs) => score(inputs, { batchSize: 1 }))
  }

  /**
   * Scores one input again. One that is still refused is not sent, since its lone decoy would single it out. Do not
   * call it after an outcome that ends the run.
   */
  async redo(entry: NamedInput): Promise<Outcome> {
    if ('error' in entry) return { entry, result: entry.error }
    this.entries.put(entry)
    return (await this.outcomes.next()).value
  }

  async close(): Promise<void> {
    this.entries.end()
    for await (const _outcome of this.outcomes);
  }

  private async *queued(): AsyncGenerator<NamedInput> {
    for (let entry = await this.entries.take(); entry; entry = await this.entries.take()) yield entry
  }
}
