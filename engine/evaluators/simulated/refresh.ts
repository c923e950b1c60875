// What a cut or paired refresh does to complex slots, held as real and imaginary parts in turn. Each works in place.

import type { RefreshCut } from '../../../common/models/description.js'

export function conjugate(parts: Float64Array): void {
  for (let i = 1; i < parts.length; i += 2) parts[i] = -parts[i]
}

export function multiplyByI(parts: Float64Array): void {
  for (let i = 0; i < parts.length; i += 2) {
    const real = parts[i]
    parts[i] = -parts[i + 1]
    parts[i + 1] = real
  }
}

/** Each slot becomes `gain` times the mean of those that are a multiple of `period` away. */
export function keepPeriodicPart(parts: Float64Array, period: number, gain: number): void {
  const length = 2 * period
  for (let i = length; i < parts.length; i++) parts[i & (length - 1)] += parts[i]
  const share = (gain * length) / parts.length
  for (let i = 0; i < length; i++) parts[i] *= share
  for (let filled = length; filled < parts.length; filled *= 2) parts.copyWithin(filled, 0, filled)
}

/**
 * Adds large values that stand for the coefficients that a cut refresh leaves out. They cancel in a sum over the period
 * and, for a real cut, with the conjugate.
 */
export function addUnsent(
  parts: Float64Array,
  { period, real }: RefreshCut,
  draws: Float64Array,
  size: number,
): void {
  const wrap = parts.length - 1
  for (let i = 0; i < parts.length; i += 2) {
    parts[i] += size * (draws[i] - draws[(i + 2 * period) & wrap])
    if (real) parts[i + 1] += size * draws[i + 1]
  }
}
