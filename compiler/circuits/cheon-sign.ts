// The composite sign of Cheon, Kim and Kim (ASIACRYPT 2020): g spreads small values towards ±1, and f then settles them
// there.

import { evaluateComposite, scaleSeries, seriesOfPowers } from '../math/chebyshev.js'

/** g peaks just under 1, and repeating it blows up from just over 1. This leaves room for the noise of 30-bit primes. */
const G_SHRINK = 0.99

const F = oddSeries([315, -420, 378, -180, 35], 1 / 128)
const G = oddSeries([5850, -34974, 97015, -113492, 46623], G_SHRINK / 1024)

export function cheonSign(timesG: number, timesF: number): number[][] {
  return [...new Array(timesG).fill(G), ...new Array(timesF).fill(F)]
}

/** The least x from which a sign stays within `tolerance` of 1. */
export function settledFrom(stages: readonly number[][], tolerance: number): number {
  let x = 1
  while (Math.abs(evaluateComposite(stages, x * 0.99) - 1) <= tolerance) x *= 0.99
  return x
}

function oddSeries(coefficients: readonly number[], factor: number): number[] {
  return [...scaleSeries(seriesOfPowers(coefficients.flatMap((coefficient) => [0, coefficient])), factor)]
}
