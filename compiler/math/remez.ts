// The Remez algorithm, which finds minimax polynomials for a sign and for a threshold.

import { largest, tabulate } from '../../engine/math/vectors.js'
import { applySeries, type Series } from './chebyshev.js'
import { solve } from './solve.js'

const GRID_POINTS = 1500
const MAX_EXCHANGES = 30

export interface Fit {
  readonly series: Series
  readonly error: number
}

/** An interval on which a polynomial should have one value. Its error there is measured in units of `tolerance`. */
export interface Band {
  readonly low: number
  readonly high: number
  readonly value: number
  readonly tolerance: number
}

type Point = Pick<Band, 'value' | 'tolerance'> & { readonly x: number }

/** The odd polynomial that stays closest to 1 on [low, 1], and its largest distance from 1 there. */
export function minimaxSign(degree: number, low: number): Fit {
  const terms = Array.from({ length: (degree + 1) / 2 }, (_, term) => 2 * term + 1)
  // An odd polynomial is x times a polynomial in x², whose extrema crowd like Chebyshev nodes in x².
  const points = (steps: number): Point[] =>
    Array.from(crowded(low ** 2, 1, steps), (square) => ({ x: Math.sqrt(square), value: 1, tolerance: 1 }))
  return exchange(terms, points(GRID_POINTS), points(terms.length))
}

/** The polynomial that is closest on two bands, a narrow one at −1 and a wide one up to 1. */
export function minimaxThreshold(degree: number, narrow: Band, wide: Band): Fit {
  const points = ({ low, high, ...wanted }: Band, steps: number): Point[] =>
    Array.from(crowded(low, high, steps), (x) => ({ x, ...wanted }))
  // Extrema are about evenly spaced in angle, and each band takes those on its side of the gap.
  const share = (Math.acos(-narrow.high) + Math.acos(-wide.low)) / (2 * Math.PI)
  const steps = Math.max(1, Math.round((share * degree) / 1.2))
  return exchange(
    Array.from({ length: degree + 1 }, (_, term) => term),
    [...points(narrow, GRID_POINTS / 10), ...points(wide, GRID_POINTS)],
    [...points(narrow, steps), ...points(wide, degree - steps)],
  )
}

/** Points from `low` to `high` that lie closer together at both ends. */
function crowded(low: number, high: number, steps: number): Float64Array {
  return tabulate(steps + 1, (step) => low + (high - low) * Math.sin(((step / steps) * Math.PI) / 2) ** 2)
}

/** `reference` is the first guess at where the error peaks: one point more than there are Chebyshev `terms`. */
function exchange(terms: readonly number[], grid: readonly Point[], reference: readonly Point[]): Fit {
  const places = Float64Array.from(grid, ({ x }) => x)
  for (let round = 1; ; round++) {
    const solution = solve(
      reference.map(({ x, value, tolerance }, row) => [
        ...terms.map((term) => Math.cos(term * Math.acos(Math.min(x, 1)))),
        (-1) ** row * tolerance,
        value,
      ]),
    )
    const series = new Array<number>(largest(terms) + 1).fill(0)
    for (const [at, term] of terms.entries()) series[term] = solution[at]
    const errors = applySeries(series, places).map((y, at) => (y - grid[at].value) / grid[at].tolerance)
    const peaks = peakOfEachSign(errors)
    const sizeOf = (peak: number): number => Math.abs(errors[peak])
    const error = largest(peaks.map(sizeOf))
    // Dropping an end keeps the signs alternating.
    while (peaks.length > reference.length)
      peaks.splice(sizeOf(peaks[0]) < sizeOf(peaks[peaks.length - 1]) ? 0 : -1, 1)
    const level = error <= Math.abs(solution[terms.length]) * (1 + 1e-9)
    // Too few peaks mean that the error has reached the rounding of doubles.
    if (level || peaks.length < reference.length || round === MAX_EXCHANGES) return { series, error }
    reference = peaks.map((peak) => grid[peak])
  }
}

/** The index of the largest magnitude in each run of one sign. */
function peakOfEachSign(values: Float64Array): number[] {
  const peaks = [0]
  values.forEach((value, index) => {
    const peak = values[peaks[peaks.length - 1]]
    if (value < 0 !== peak < 0) peaks.push(index)
    else if (Math.abs(value) > Math.abs(peak)) peaks[peaks.length - 1] = index
  })
  return peaks
}
