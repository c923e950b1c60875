// A tree's splits as polynomials: a composite sign, on each split's own range.

import { leastBy, sum, tabulate } from '../../engine/math/vectors.js'
import type { Elementwise } from '../graph/graph.js'
import type { Units } from '../graph/units.js'
import { designSign, type Sign } from './sign.js'

/** How near each split's margin came to 0 from either side, on inputs without noise. */
export interface Gaps {
  readonly below: Float64Array
  readonly above: Float64Array
}

/**
 * The numbers of stages to try. Each resolves some three bits more. A sixth would resolve the encryption's own noise,
 * and magnify it.
 */
export const STEP_STAGES = [2, 3, 4, 5, 5]
const STAGE_DEGREE = 13
/** The sign's error. A score moves by about this share of all the leaves that it adds up. */
const TOLERANCE = 5e-5
/** A split's range is exact over the input's, so this is only for smoothing's noise to reach further than it did. */
const MARGIN = 1.1
/** The lead that a vote needs for each unit of slope at a threshold: a rescale's noise, times the comparison's safety factor. */
const LEAD_FOR_NOISE = 3e-4

/** The moves of a threshold that are tried, as shares of the resolution. */
const SHIFTS = [0.25, -0.25, 0.5, -0.5, 0.75, -0.75]

const signs = new Map<number, Sign>()

function signOf(stages: number): Sign {
  if (!signs.has(stages)) signs.set(stages, designSign(new Array(stages).fill(STAGE_DEGREE), TOLERANCE))
  return signs.get(stages) as Sign
}

/** The share of a split's range within which a value near the threshold may get a mixture of both branches. */
export function stepResolution(stages: number): number {
  return 2 * MARGIN * signOf(stages).resolution
}

/** Roughly the lead that a vote needs beside a split that moves a logit by `jump`. The planner measures the true one. */
export function leadNearSplits(jump: number, resolution: number): number {
  return (LEAD_FOR_NOISE * jump) / resolution
}

/**
 * The polynomials and units for a layer of splits.
 *
 * A value on a threshold counts as above it, and XGBoost puts its thresholds on values of the data, where a polynomial
 * gives ½. So each threshold moves down by the resolution, unless that comes too near a value that calibration saw.
 * Between two values that it cannot both resolve, it lies midway, unless that would blur the `usual` rows' margins.
 */
export function approximateStep(
  magnitudes: Float64Array,
  { below, above }: Gaps,
  usual: readonly Float64Array[],
  stages: number,
): { functions: Elementwise[]; operand: Units; result: Units } {
  const sign = signOf(stages)
  const { length } = magnitudes
  const factor = magnitudes.map((magnitude) => MARGIN * (magnitude || 1))
  const half = new Float64Array(length).fill(0.5)
  const shiftOf = (unit: number, resolution = sign.resolution * factor[unit]): number => {
    if (below[unit] >= 2 * resolution) return resolution
    if (below[unit] + above[unit] >= 2 * resolution) return below[unit] - resolution
    const shifts = [(below[unit] - above[unit]) / 2, ...SHIFTS.map((share) => share * resolution)]
    const wrongIn = (margin: number, shift: number): number =>
      Math.min(1, Math.max(0, 0.5 - (Math.sign(margin) * (margin + shift)) / resolution))
    return leastBy(shifts, (shift) => sum(usual.map((margins) => wrongIn(margins[unit], shift))))
  }
  return {
    functions: sign.stages.map((series) => ({ kind: 'chebyshev', series })),
    operand: { factor, offset: tabulate(length, (unit) => -shiftOf(unit)) },
    result: { factor: half, offset: half },
  }
}
