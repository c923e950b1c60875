// A composite minimax approximation of the sign (Lee, Lee, No and Kim, IEEE TDSC 2022), made to bear CKKS's noise.
// Every degree is 1 modulo 4, so that an input outside [−1, 1] blows up. Other degrees turn back and flip its sign.

import { evaluateSeries, type Series, scaleSeries } from '../math/chebyshev.js'
import { minimaxSign } from '../math/remez.js'

export interface Sign {
  readonly stages: Series[]
  /** The composite is within its error of the sign wherever |x| is at least this. */
  readonly resolution: number
  /** The largest |x| that is safe. Some 10⁻⁴ beyond it, the composite blows up. */
  readonly edge: number
}

interface Caution {
  /** The stage peaks this far under 1, away from the next one's steepest part. */
  readonly shrink: number
  /** A minimax polynomial dips back to its value at the low end of its fit, so this keeps the dips above the noise. */
  readonly lowestFit: number
}

const STEEP: Caution = { shrink: 0.02, lowestFit: 0.004 }
/** Noise in the imaginary parts grows with every stage's slope. Past four stages it would reach the result. */
const GENTLE: Caution = { shrink: 0.06, lowestFit: 0.05 }
const MOST_STEEP_STAGES = 4
/** The share of a dip that is left for noise. */
const DIP_ROOM = 0.02
/** The first stage's value at the edge. */
const EDGE_VALUE = 0.996

/** The finest sign of these degrees whose error is at most `tolerance`. */
export function designSign(degrees: readonly number[], tolerance: number): Sign {
  // The search starts low: across a wide gap, a high degree's error is under the rounding of doubles.
  let coarse = Math.min(0.05, 8 / degrees.reduce((product, degree) => product * degree))
  while (compose(degrees, coarse).error > tolerance) coarse *= 2
  for (let fine = 1e-7; coarse / fine > 1.005; ) {
    const middle = Math.sqrt(coarse * fine)
    if (compose(degrees, middle).error <= tolerance) coarse = middle
    else fine = middle
  }
  const { stages } = compose(degrees, coarse)
  return { stages, resolution: coarse, edge: edgeOf(stages[0]) }
}

function compose(degrees: readonly number[], resolution: number): { stages: Series[]; error: number } {
  const stages: Series[] = []
  let low = resolution
  for (const degree of degrees.slice(0, -1)) {
    const { shrink, lowestFit } = stages.length === 0 || degrees.length <= MOST_STEEP_STAGES ? STEEP : GENTLE
    const { series, error } = minimaxSign(degree, Math.max(low, lowestFit))
    const factor = (1 - shrink) / (1 + error)
    stages.push(scaleSeries(series, factor))
    low = factor * Math.min(evaluateSeries(series, low), (1 - error) * (1 - DIP_ROOM))
  }
  const { series, error } = minimaxSign(degrees[degrees.length - 1], low)
  return { stages: [...stages, series], error }
}

/** The x at which a stage reaches `EDGE_VALUE`. The stage rises from 1 on, so bisection finds it. */
function edgeOf(stage: Series): number {
  let inside = 1
  for (let step = 2 ** -4; step > 1e-9; step /= 2) {
    if (evaluateSeries(stage, inside + step) <= EDGE_VALUE) inside += step
  }
  return inside
}
