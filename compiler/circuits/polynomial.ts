// Polynomials of a value at the base scale. Each result is relinearised, and at a product's scale.

import type { Constant } from '../../engine/program/program.js'
import { divideSeries, type Series } from '../math/chebyshev.js'
import type { Assembler, Value } from './assembler.js'

/** Levels spent by `polynomial`, the rescaling of its result included. */
export function polynomialDepth(degree: number): number {
  return Math.ceil(Math.log2(degree + 1))
}

/**
 * Horner's rule, with a coefficient for each slot, from the highest power down to the first. It spends a level for each
 * coefficient. A `leading` one that is undefined stands for 1, and spends none.
 */
export function horner(
  math: Assembler,
  x: Value,
  leading: Constant | undefined,
  lower: readonly Constant[],
): Value {
  return lower.reduce(
    (higher, term) => math.multiply(math.addConstant(math.rescale(higher), term), x),
    leading ? math.multiplyConstant(x, leading) : x,
  )
}

/** Tₖ(x) = 2·Tₐ·Tₖ₋ₐ − T₂ₐ₋ₖ at the base scale, for ⌈log₂ k⌉ levels. */
export function chebyshevBasis(math: Assembler, x: Value, k: number): Value {
  if (k === 1) return x
  const a = 2 ** (Math.ceil(Math.log2(k)) - 1)
  const high = chebyshevBasis(math, x, a)
  const product = math.tensor(high, k === 2 * a ? high : chebyshevBasis(math, x, k - a))
  // An x at twice the base scale would square that at each step. Halving the scale doubles the value just as well.
  const isFine = product.scale > 3 * math.productScale(product.primes)
  const twice = math.multiplyNumber(product, 2, isFine ? product.scale / 2 : product.scale)
  if (k === 2 * a) return math.rescale(math.addNumber(twice, -1))
  const low = math.atMost(chebyshevBasis(math, x, 2 * a - k), twice.primes)
  return math.rescale(math.add(twice, math.multiplyNumber(low, -1, twice.scale)))
}

/**
 * Evaluates a series in the Chebyshev basis, on [−1, 1], by baby steps and giant steps with exact scales (Bossuat,
 * Mouchet, Troncoso-Pastoriza and Hubaux, EUROCRYPT 2021). Terms that are 0 cost nothing, so an odd degree 13 takes
 * four levels and six relinearisations. The series must not be a constant.
 */
export function polynomial(math: Assembler, x: Value, series: Series): Value {
  const depth = polynomialDepth(series.length - 1)
  const mostBabyDegree = 2 ** Math.ceil(depth / 2) - 1

  const basis = (k: number): Value => chebyshevBasis(math, x, k)
  const term = (k: number, coefficient: number, primes: number, scale: number): Value =>
    math.multiplyNumber(math.atMost(basis(k), primes), coefficient, scale)
  const plus = (value: Value, constant: number): Value =>
    constant === 0 ? value : math.addNumber(value, constant)

  /** Evaluates a part of the series at exactly these primes and this scale, not yet relinearised. */
  const evaluate = (part: Series, primes: number, scale: number): Value => {
    const degree = degreeOf(part)
    if (degree <= Math.min(mostBabyDegree, 2 ** (x.primes - primes))) {
      const terms = part.flatMap((coefficient, k) =>
        k > 0 && coefficient ? term(k, coefficient, primes, scale) : [],
      )
      return plus(
        terms.reduce((total, next) => math.add(total, next)),
        part[0],
      )
    }
    const n = 2 ** Math.floor(Math.log2(degree))
    const { quotient, remainder } = divideSeries(part.slice(0, degree + 1), n)
    const quotientScale = (scale / basis(n).scale) * math.lastPrime(primes + 1)
    const high =
      degree === n
        ? term(n, quotient[0], primes, scale)
        : math.tensor(math.rescale(evaluate(quotient, primes + 1, quotientScale)), basis(n))
    return degreeOf(remainder) > 0
      ? math.add(high, evaluate(remainder, primes, scale))
      : plus(high, remainder[0])
  }

  const primes = x.primes - depth + 1
  return math.relinearize(evaluate(series, primes, math.productScale(primes)))
}

function degreeOf(series: Series): number {
  return series.findLastIndex((coefficient) => coefficient !== 0)
}
