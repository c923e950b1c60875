// Polynomials of a value at the base scale. Each gives a product, relinearised.

import { divideSeries, type Series } from '../math/chebyshev.js'
import type { Constant } from '../program/program.js'
import type { Assembler, Value } from './assembler.js'

/** Levels spent by `oddPolynomial` on a degree that is 1 modulo 4, the rescaling of its result included. */
export function polynomialDepth(degree: number): number {
  return Math.ceil(Math.log2(degree + 1))
}

/**
 * Horner's rule, with coefficients of each slot's own, from the highest power down to the first. It spends a level for
 * each, but for a leading one that is undefined, which stands for 1.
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

/**
 * In the Chebyshev basis, on [−1, 1], by baby steps and giant steps with exact scales (Bossuat, Mouchet,
 * Troncoso-Pastoriza and Hubaux, EUROCRYPT 2021). Degree 13 takes four levels and six relinearisations.
 */
export function oddPolynomial(math: Assembler, x: Value, series: Series): Value {
  const twiceLessOne = (value: Value): Value => math.addNumber(math.multiplyNumber(value, 2, value.scale), -1)
  /** Tₖ, for k = 3 and the powers of two. */
  const basis = (k: number): Value => {
    if (k === 1) return x
    // T₃ = T₁ · (2·T₂ − 1)
    if (k === 3) return math.rescale(math.tensor(x, twiceLessOne(basis(2))))
    const half = basis(k / 2)
    return math.rescale(twiceLessOne(math.multiply(half, half)))
  }

  /** The part at exactly these primes and this scale, not yet relinearised. */
  const evaluate = (part: Series, primes: number, scale: number): Value => {
    if (part.length <= 4) {
      return [1, 3]
        .filter((k) => k < part.length)
        .map((k) => math.multiplyNumber(math.atMost(basis(k), primes), part[k], scale))
        .reduce((total, term) => math.add(total, term))
    }
    const degree = 2 ** Math.floor(Math.log2(part.length - 1))
    const giant = basis(degree)
    const { quotient, remainder } = divideSeries(part, degree)
    const quotientScale = (scale / giant.scale) * math.lastPrime(primes + 1)
    const high = math.tensor(math.rescale(evaluate(quotient, primes + 1, quotientScale)), giant)
    return math.add(high, evaluate(remainder, primes, scale))
  }

  const primes = x.primes - polynomialDepth(series.length - 1) + 1
  return math.relinearize(evaluate(series, primes, math.productScale(primes)))
}
