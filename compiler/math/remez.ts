// The Remez exchange, for the one case that a sign function needs.

import { tabulate } from '../../engine/math/vectors.js'
import { evaluateSeries, type Series } from './chebyshev.js'
import { solve } from './solve.js'

const GRID_POINTS = 1500
const MAX_EXCHANGES = 30

/** The odd polynomial that stays closest to 1 on [low, 1], and its largest distance from 1 there. */
export function minimaxSign(degree: number, low: number): { series: Series; error: number } {
  const terms = (degree + 1) / 2
  // An odd polynomial is x times a polynomial in x², whose extrema crowd like Chebyshev nodes in x².
  const node = (share: number): number =>
    Math.sqrt(low ** 2 + (1 - low ** 2) * Math.sin((share * Math.PI) / 2) ** 2)
  const grid = tabulate(GRID_POINTS + 1, (index) => node(index / GRID_POINTS))
  let reference = Array.from({ length: terms + 1 }, (_, index) => node(index / terms))

  for (let exchange = 1; ; exchange++) {
    const rows = reference.map((x, row) => [
      ...tabulate(terms, (term) => Math.cos((2 * term + 1) * Math.acos(Math.min(x, 1)))),
      (-1) ** row,
      1,
    ])
    const solution = solve(rows)
    const series = Array.from({ length: degree + 1 }, (_, k) => (k % 2 ? solution[k >> 1] : 0))
    const errors = grid.map((x) => evaluateSeries(series, x) - 1)
    const peaks = peakOfEachSign(errors)
    const error = Math.max(...peaks.map((peak) => Math.abs(errors[peak])))
    const level = error <= Math.abs(solution[terms]) * (1 + 1e-9)
    // Extra peaks mean that the error has reached the rounding of doubles.
    if (level || peaks.length !== terms + 1 || exchange === MAX_EXCHANGES) return { series, error }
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
