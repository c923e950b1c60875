// What the client computes from a column's number before it encrypts a row: the side of a bin's edge, or a power
// transform as scikit-learn defines it. Polynomials would follow neither well. Each is monotone.

import type { Transform } from './description.js'

/** Not finite for a number outside the transform's domain. */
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
