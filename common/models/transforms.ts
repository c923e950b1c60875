// The functions that the client computes from a column's number before it encrypts a row: a comparison with a bin's
// edge, or a power transform as scikit-learn defines it. Polynomials would approximate both badly. Each is monotone.

import type { Transform } from './description.js'

/** Applies a transform. The result is not finite for a number outside its domain. */
export function transformed(transform: Transform, value: number): number {
  if (transform.kind === 'threshold') return Number(value >= transform.at)
  const { kind, lambda, offset, scale } = transform
  const x = (value - offset) * scale
  if (kind === 'box-cox') return x > 0 ? boxCox(Math.log(x), lambda) : Number.NaN
  return x >= 0 ? boxCox(Math.log1p(x), lambda) : -boxCox(Math.log1p(-x), 2 - lambda)
}

/** (x^λ − 1) / λ from log x, which keeps its digits as λ nears 0. */
function boxCox(logarithm: number, lambda: number): number {
  return lambda === 0 ? logarithm : Math.expm1(lambda * logarithm) / lambda
}
