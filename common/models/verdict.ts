// Reads decrypted slots. They can reveal the secret key, so only rounded values leave, and errors name none.

import { VeilError } from '../errors.js'
import type { PhoenixDescription } from './description.js'

export interface Certified {
  readonly class: number
  /** A lower bound: approximation can lose a vote, but not invent one. */
  readonly votes: number
}

export interface Scores {
  readonly class: number
  readonly scores: number[]
}

/** Coarser than the decryption noise, which is what depends on the key. */
const SCORE_STEPS = 1000

/** The certified class, or undefined for an abstention. */
export function readVerdict(
  { certificate, result }: PhoenixDescription,
  slots: Float64Array,
): Certified | undefined {
  if (!certificate) throw new VeilError('FAILED_PRECONDITION', 'This model reveals scores, not a verdict.')
  const { samples, votesNeeded, argmax } = certificate
  const values = result.slots.map((slot) => Math.round(slots[slot]))
  const nonzero = values.filter((value) => value !== 0).length
  // A logit outside the range blows up and ruins every slot, so any of these checks notices it.
  const intact =
    slots.reduce((count, slot) => count + Number(Math.round(slot) !== 0), 0) === nonzero &&
    values.every((value) => value >= 1 - votesNeeded && value <= samples - votesNeeded + 1) &&
    // The paper's two-sided sign shares the mask between tied classes.
    (nonzero <= 1 || argmax === 'cheon')
  if (!intact) {
    throw new VeilError(
      'OUT_OF_PLANNED_RANGE',
      "There is no verdict: the input's logits left the range that the model was compiled for, or the server " +
        'did not run the circuit. The input may be unlike the calibration data.',
    )
  }
  const best = Math.max(...values)
  return best >= 1 ? { class: values.indexOf(best), votes: best + votesNeeded - 1 } : undefined
}

export function readScores({ encryption, result }: PhoenixDescription, slots: Float64Array): Scores {
  // Coefficients that wrapped leave slots some √N times this size, and no logit that fits comes near it.
  const modulus = encryption.primes.slice(0, result.primes).reduce((product, prime) => product * prime)
  if (!slots.every((slot) => Math.abs(slot) < modulus / result.scale)) {
    throw new VeilError(
      'OUT_OF_PLANNED_RANGE',
      'There are no scores: a value left the range that the model was compiled for, or the server did not run the ' +
        'circuit. The input may be unlike the calibration data.',
    )
  }
  const scores = result.slots.map((slot) => Math.round(slots[slot] * SCORE_STEPS) / SCORE_STEPS)
  return { class: classOf(scores), scores }
}

/** The argmax. A single logit means class 1 when it is positive. */
export function classOf(logits: ArrayLike<number>): number {
  if (logits.length === 1) return Number(logits[0] > 0)
  let best = 0
  for (let index = 1; index < logits.length; index++) if (logits[index] > logits[best]) best = index
  return best
}
