import { sum } from '../../engine/math/vectors.js'
import type { Series } from './chebyshev.js'
import { solve } from './solve.js'

/** Points in [−1, 1], each with the value wanted there and its weight. */
export interface WeightedPoints {
  readonly x: Float64Array
  readonly y: Float64Array
  readonly weights: Float64Array
}

/**
 * The series of least weighted squared error that has only these terms, given in ascending order. It solves the normal
 * equations, which are well conditioned as long as some of the weight is spread over Chebyshev nodes.
 */
export function fitSeries(terms: readonly number[], { x, y, weights }: WeightedPoints): Series {
  const degree = terms[terms.length - 1]
  // Tⱼ·Tₖ = (Tⱼ₊ₖ + T|ⱼ₋ₖ|) / 2, so the weighted sums of single terms give the whole Gram matrix.
  const moments = weightedSums(x, weights, 2 * degree)
  const weighted = weights.map((weight, at) => weight * y[at])
  const targets = weightedSums(x, weighted, degree)
  const solution = solve(
    terms.map((j) => [...terms.map((k) => (moments[j + k] + moments[Math.abs(j - k)]) / 2), targets[j]]),
  )
  return Array.from({ length: degree + 1 }, (_, k) => solution[terms.indexOf(k)] ?? 0)
}

/** Σ weights × Tₖ(x), for each k up to the degree. */
function weightedSums(x: Float64Array, weights: Float64Array, degree: number): number[] {
  let [current, before] = [weights.slice(), weights.map((weight, at) => weight * x[at])]
  return Array.from({ length: degree + 1 }, () => {
    const total = sum(current)
    for (let at = 0; at < x.length; at++) before[at] = 2 * x[at] * current[at] - before[at]
    ;[current, before] = [before, current]
    return total
  })
}
