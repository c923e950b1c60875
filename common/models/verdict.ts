// Reads an answer from decrypted slots. Exact slots can reveal the secret key, so only rounded values leave this file,
// and errors quote none.

import { modulusAt } from '../ckks/parameters.js'
import { VeilError } from '../errors.js'
import { isRegression, type Link, type OutputTerms, type PhoenixDescription } from './description.js'
import { applyEnding } from './ending.js'
import { withinGuard } from './guard.js'

export interface VoteCount {
  readonly class: number
  /** A lower bound: approximation can lose a vote, but not invent one. */
  readonly votes: number
}

export interface ScoreReading {
  readonly class: number
  readonly scores: number[]
}

/** A score is rounded to about this many units of its scale, far coarser than the decryption noise, which depends on the key. */
const SCORE_STEP_UNITS = 2 ** 20

/** The limit on scores, as a share of the modulus, for a model that states none. It is a million times the scale or more. */
const UNSTATED_LIMIT_SHARE = 2 ** -8

/**
 * The significant digits that a score keeps: 15 removes binary rounding, as in 0.30000000000000004, and 7 suits an
 * ending, which the owner's model computed in 32-bit floats.
 */
const [DOUBLE_DIGITS, FLOAT_DIGITS] = [15, 7]

/**
 * The power of ten that scores are rounded to: 0.001 unless the model's scores are small, or a regression's values
 * large.
 */
export function scoreStep(description: Pick<PhoenixDescription, 'result' | 'labels'>): number {
  const exponent = Math.round(Math.log10(SCORE_STEP_UNITS / description.result.scale))
  return 10 ** (isRegression(description) ? exponent : Math.min(-3, exponent))
}

/**
 * The size from which a score is refused. A result that overflowed is spread evenly over the modulus, and it may have
 * as few coefficients as it has scores, so only a limit far under the modulus tells it from an answer.
 */
export function scoreLimitOf({ encryption, result }: PhoenixDescription): number {
  const room = modulusAt(encryption, result.primes) / result.scale
  return Math.min(room, result.limit ?? UNSTATED_LIMIT_SHARE * room)
}

/** The certified class, or undefined for an abstention. */
export function readVerdict(description: PhoenixDescription, decrypted: Float64Array): VoteCount | undefined {
  const { certificate, result } = description
  if (!certificate) throw new VeilError('FAILED_PRECONDITION', 'This model reveals scores, not a verdict.')
  const { samples, votesNeeded, argmax } = certificate
  const subtracted = result.version === 2 ? 0 : votesNeeded - 1
  // The paper's two-sided sign shares the mask between tied classes.
  const mostNonzero = argmax === 'cheon' ? result.slots.length : 1
  const counts = readCounts(description, decrypted, {
    least: -subtracted,
    most: samples - subtracted,
    mostNonzero,
  })
  const best = Math.max(...counts)
  const votes = best + subtracted
  return votes >= votesNeeded ? { class: counts.indexOf(best), votes } : undefined
}

/** For a model that reveals only its class: the class, or undefined if the top scores were too close to tell. */
export function readClass(description: PhoenixDescription, decrypted: Float64Array): number | undefined {
  const winner = readCounts(description, decrypted, { least: 0, most: 1, mostNonzero: 1 }).indexOf(1)
  return winner < 0 ? undefined : winner
}

/**
 * Rounds each class's slot to a whole number. Throws unless those are within the bounds and every other slot rounds to
 * 0.
 */
function readCounts(
  { result, upload }: PhoenixDescription,
  decrypted: Float64Array,
  { least, most, mostNonzero }: { least: number; most: number; mostNonzero: number },
): number[] {
  const slots = withinGuard(result, decrypted).subarray(0, result.period && result.period / upload.rows)
  const counts = result.slots.map((slot) => Math.round(slots[slot]))
  const nonzero = counts.filter((count) => count !== 0).length
  // A logit outside the range blows up and ruins every slot, so any of these checks notices it.
  const intact =
    slots.reduce((count, slot) => count + Number(Math.round(slot) !== 0), 0) === nonzero &&
    counts.every((count) => count >= least && count <= most) &&
    nonzero <= mostNonzero
  if (intact) return counts
  throw new VeilError(
    'OUT_OF_PLANNED_RANGE',
    'There is no verdict: a value left the range that the model was compiled for, or the server ' +
      'did not compute it properly. The input may be unlike the calibration data.',
  )
}

/** The model's outputs: its rounded scores, through its ending. */
export function readScores(description: PhoenixDescription, decrypted: Float64Array): ScoreReading {
  const { result, ending } = description
  const slots = withinGuard(result, decrypted)
  const limit = scoreLimitOf(description)
  const step = scoreStep(description)
  const rounded = result.slots.map((slot) => Math.round(slots[slot] / step) * step)
  const outputs = applyEnding(ending, rounded)
  if (!slots.every((slot) => Math.abs(slot) < limit) || !outputs.every(Number.isFinite)) {
    throw new VeilError(
      'OUT_OF_PLANNED_RANGE',
      'There are no scores: a value left the range that the model was compiled for, or the server did not compute ' +
        'them properly. The input may be unlike the calibration data.',
    )
  }
  const digits = ending?.formula.length ? FLOAT_DIGITS : DOUBLE_DIGITS
  const scores = Array.from(outputs, (output) => Number(output.toPrecision(digits)))
  return { class: classOf(scores), scores }
}

/** Each class's probability. Under `sigmoid`, several logits are independent and need not sum to 1. */
export function probabilitiesOf(link: Link, scores: readonly number[]): number[] {
  const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score))
  if (link === 'identity') return scores.map((score) => Math.min(1, Math.max(0, score)))
  if (scores.length === 1) return [sigmoid(-scores[0]), sigmoid(scores[0])]
  if (link === 'sigmoid') return scores.map(sigmoid)
  const top = scores[classOf(scores)]
  const weights = scores.map((score) => (link === 'softmax' ? Math.exp(score - top) : sigmoid(score)))
  const total = weights.reduce((sum, weight) => sum + weight)
  return weights.map((weight) => weight / total)
}

/** The positions of the tags that apply, given a multi-label model's outputs. */
export function tagsOf(link: Link | undefined, outputs: ArrayLike<number>): number[] {
  const boundary = link === 'identity' ? 0.5 : 0
  return Array.from(outputs).flatMap((output, tag) => (output > boundary ? [tag] : []))
}

/** A classifier's decision for these scores, as a string for comparing: its class, or its list of tags. */
export function decisionOf({ ending, link, multiLabel }: OutputTerms, scores: ArrayLike<number>): string {
  const outputs = applyEnding(ending, scores)
  return String(multiLabel ? tagsOf(link, outputs) : classOf(outputs))
}

/** The argmax. A single logit means class 1 when it is positive. */
export function classOf(logits: ArrayLike<number>): number {
  if (logits.length === 1) return Number(logits[0] > 0)
  let best = 0
  for (let index = 1; index < logits.length; index++) if (logits[index] > logits[best]) best = index
  return best
}
