// Compares Veil's answer for one input with ONNX Runtime's.

import { applyEnding } from '../../common/models/ending.js'
import { classOf, probabilitiesOf } from '../../common/models/verdict.js'
import { largest } from '../../engine/math/vectors.js'
import { classLogits, leadOf } from '../graph/exact.js'
import type { Meaning } from './ending/meaning.js'

/**
 * The allowed difference, as a share of the largest output: well above float32's rounding, and well below any
 * misreading.
 */
export const TOLERANCE = 1e-3

/** The class that these outputs give, unless it is too close a call for float32. */
export function clearClassOf(outputs: ArrayLike<number>): number | undefined {
  const winner = classOf(outputs)
  return leadOf(classLogits(Float64Array.from(outputs)), winner) > TOLERANCE ? winner : undefined
}

/** What a client would get: one probability for each class or tag if there is a link, and otherwise the outputs. */
export function answerOf({ ending, link }: Meaning, scores: Float64Array): number[] {
  const outputs = [...applyEnding(ending, scores)]
  if (link === 'identity' && outputs.length === 1) return [1 - outputs[0], outputs[0]]
  return link ? probabilitiesOf(link, outputs) : outputs
}

/**
 * The largest difference between the two answers. If only the order was kept, it is how far Veil's class is behind the
 * file's.
 */
export function gapBetween(meaning: Meaning, scores: Float64Array, theirs: readonly number[]): number {
  if (meaning.keepsOnlyOrder) return largest(theirs) - theirs[classOf(scores)]
  const own = answerOf(meaning, scores)
  // Of two classes, either side may give only the second.
  const shared = Math.min(own.length, theirs.length)
  const gapTo = (values: readonly number[]): number =>
    largest(own.slice(-shared).map((value, at) => Math.abs(value - values[values.length - shared + at])))
  const areLogarithms = meaning.link && theirs.every((value) => value <= 0)
  return areLogarithms ? Math.min(gapTo(theirs), gapTo(theirs.map(Math.exp))) : gapTo(theirs)
}
