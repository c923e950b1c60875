// Designs the signs that count a class's losses, and the thresholds that test for none.

import { designSign, type Sign } from '../circuits/sign.js'
import {
  applyThreshold,
  designThreshold,
  type Threshold,
  type ThresholdLimits,
  type ThresholdShape,
} from '../circuits/threshold.js'
import { evaluateComposite, type Series } from '../math/chebyshev.js'

/** Shapes by rising cost. One is taken if its threshold is still above ½ at `bearing` losses. */
type Shapes = readonly (ThresholdShape & { readonly bearing: number })[]
const DEEP_SHAPES: Shapes = [2, 3, 4, 5, 6].map((folds) => ({ folds, degree: 31, bearing: 0.15 }))
export const MASK_SHAPES: Shapes = [{ folds: 1, degree: 15, bearing: 0.15 }, ...DEEP_SHAPES]
export const VOTE_SHAPES: Shapes = [{ folds: 2, degree: 15, bearing: 0.38 }, ...DEEP_SHAPES]

/** The most that the signs' errors add to a class's losses, or take from them. A coarse sign gains more from room. */
export const LOSS_ERROR = { pairs: 0.03, leads: 0.015 }
/** What noise adds to that, and more for each class, since the losses go through a refresh as a share of their range. */
const LOSS_NOISE = { fixed: 0.002, forEachClass: 1e-4 }

export function lossAt(stages: readonly Series[], lead: number): number {
  return (1 - evaluateComposite(stages, lead)) / 2
}

/** The least x that passes, to within 1%, or else 1. */
export function firstWhere(passes: (x: number) => boolean): number {
  let x = 1e-6
  while (x < 1 && !passes(x)) x *= 1.01
  return x
}

/** Caches designs: a model is planned several times over, and a design takes up to a second. */
const designs = new Map<string, unknown>()

function remembered<Design>(terms: unknown, design: () => Design): Design {
  const name = JSON.stringify(terms)
  if (!designs.has(name)) designs.set(name, design())
  return designs.get(name) as Design
}

export function signFor(classes: number, degrees: readonly number[], lossError: number): Sign {
  // A loss is half a sign.
  return remembered([classes, degrees, lossError], () => designSign(degrees, (2 * lossError) / (classes - 1)))
}

export function thresholdFor(
  classes: number,
  shapes: Shapes,
  lossError: number,
  errors: Pick<ThresholdLimits, 'leak' | 'droop'>,
): Threshold | undefined {
  const room = lossError + LOSS_NOISE.fixed + LOSS_NOISE.forEachClass * classes
  // The mask's odd cells have one loss more than there are rivals.
  const limits = { ...errors, least: -room, stop: 0.5 - room, most: classes + 2 * room }
  return remembered(limits, () => {
    for (const { bearing, ...shape } of shapes) {
      const threshold = designThreshold(shape, limits)
      if (threshold && applyThreshold(threshold, bearing) > 0.5) return threshold
    }
    return undefined
  })
}
