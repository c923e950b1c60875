// A polynomial of a class's losses that is near 1 where it has none, and tightly 0 from half a loss up.
//
// A polynomial is steepest at the edge of its range, which is where no losses lie. Each squaring folds the other losses
// onto themselves and so doubles the degree, for one multiplication. A minimax polynomial follows them.

import { largest, tabulate } from '../../engine/math/vectors.js'
import { applySeries, evaluateSeries, type Series, scaleSeries } from '../math/chebyshev.js'
import { minimaxThreshold } from '../math/remez.js'

export interface Threshold {
  /** Losses L enter as offset − gain · L. */
  readonly offset: number
  readonly gain: number
  /** For each b in turn, x becomes x² − b. */
  readonly folds: readonly number[]
  readonly series: Series
}

export interface ThresholdShape {
  readonly folds: number
  readonly degree: number
}

export interface ThresholdLimits {
  /** The losses' range. Outside it the polynomial blows up. */
  readonly least: number
  readonly most: number
  /** From this many losses up, the polynomial is within `leak` of 0. */
  readonly stop: number
  readonly leak: number
  /** The polynomial never passes 1, and for few losses it is at most this far under. */
  readonly droop: number
}

const BISECTIONS = 6
const PEAK_POINTS = 2000

/**
 * The threshold of this shape that stays near 1 for the most losses, or undefined if none keeps the limits. The shape
 * has at least one fold.
 */
export function designThreshold(shape: ThresholdShape, limits: ThresholdLimits): Threshold | undefined {
  const { least, stop, leak, droop } = limits
  const folding = foldingOf(shape.folds, limits)
  const few = tabulate(PEAK_POINTS, (at) => folded(folding, least + ((stop - least) * at) / PEAK_POINTS))
  const fitUpTo = (pass: number): Series | undefined => {
    // The fit has few losses at −1, so it is made for the mirror image.
    const { series, error } = minimaxThreshold(
      shape.degree,
      { low: -1, high: -folded(folding, pass), value: 1 - droop / 2, tolerance: droop / 2 },
      { low: -folded(folding, stop), high: 1, value: 0, tolerance: leak },
    )
    if (!(error <= 1)) return undefined
    const mirrored = series.map((coefficient, k) => coefficient * (-1) ** k)
    // The fit sees only a grid, and nothing of the gap between its bands.
    const values = applySeries(mirrored, few)
    const isTame = values.every((value) => value > -2 * leak && value < 1 + droop / 10)
    return isTame ? scaleSeries(mirrored, 1 / largest(values)) : undefined
  }

  let series: Series | undefined
  for (let step = 0, pass = -least, tooFar = stop; step < BISECTIONS; step++) {
    const middle = (pass + tooFar) / 2
    const fit = fitUpTo(middle)
    if (fit) [pass, series] = [middle, fit]
    else tooFar = middle
  }
  return series && { ...folding, series }
}

export function applyThreshold(threshold: Threshold, losses: number): number {
  return evaluateSeries(threshold.series, folded(threshold, losses))
}

type Folding = Omit<Threshold, 'series'>

function folded({ offset, gain, folds }: Folding, losses: number): number {
  return folds.reduce((x, less) => x * x - less, offset - gain * losses)
}

/**
 * Tₙ of the losses, with [stop, most] as its [−1, 1], moved and scaled so that it spans [−1, 1] over all losses. Each
 * step of T₂ₖ = 2Tₖ² − 1 is held at such a gain that it is a bare square and a shift, and so takes one level.
 */
function foldingOf(count: number, { least, most, stop }: ThresholdLimits): Folding {
  const [centre, radius] = [(most + stop) / 2, (most - stop) / 2]
  const peak = Math.cosh(2 ** count * Math.acosh((centre - least) / radius))
  const folds = [1]
  let gain = 2 / Math.sqrt(peak + 1)
  for (; folds.length < count; gain = Math.sqrt(2 * gain)) folds.unshift(gain)
  return { offset: (gain * centre) / radius, gain: gain / radius, folds }
}
