// Loops over complex slots, held as real and imaginary parts in turn. Their lengths are powers of two. The busiest take
// two slots at a time, since V8 checks every array again at each turn of a loop.

import { fourDots } from '../../math/dot.js'
import { largest } from '../../math/vectors.js'

/** The slots are `factor · parts + offset`, so multiplying by an integer or adding one needs no pass over them. */
export interface Slots {
  readonly parts: Float64Array
  readonly factor: number
  readonly offset: number
}

/** The loops that a simulation spends its time in. The native add-on has them too. */
export const plainLoops = { addParts, sumProducts, multiplySlots, moveWithNoise, fourDots }
export type Loops = typeof plainLoops

/** Adds two sets of slots, but for their offsets, which the caller adds. */
function addParts(target: Float64Array, left: Slots, right: Slots): void {
  const { parts: a, factor: aFactor } = left
  const { parts: b, factor: bFactor } = right
  for (let i = 0; i < target.length; i += 4) {
    target[i] = a[i] * aFactor + b[i] * bFactor
    target[i + 1] = a[i + 1] * aFactor + b[i + 1] * bFactor
    target[i + 2] = a[i + 2] * aFactor + b[i + 2] * bFactor
    target[i + 3] = a[i + 3] * aFactor + b[i + 3] * bFactor
  }
}

export function addRepeating(
  target: Float64Array,
  { parts, factor, offset }: Slots,
  period: Float64Array,
): void {
  const wrap = period.length - 1
  for (let i = 0; i < target.length; i += 2) {
    target[i] = parts[i] * factor + offset + period[(i >> 1) & wrap]
    target[i + 1] = parts[i + 1] * factor
  }
}

export function isBare({ factor, offset }: Slots): boolean {
  return factor === 1 && offset === 0
}

/** Splits a table of weights into its `count` periods, one for each term of a sum. */
export function periodsIn(table: Float64Array, count: number): Float64Array[] {
  const length = table.length / count
  return Array.from({ length: count }, (_, term) => table.subarray(term * length, (term + 1) * length))
}

/** Lays periods end to end in one table, each repeated to the length of the longest. `write` fills the first repeat. */
export function tableFor(
  periods: readonly Float64Array[],
  write: (into: Float64Array, period: Float64Array) => void,
): Float64Array {
  const table = new Float64Array(periods.length * largest(periods.map(({ length }) => length)))
  for (const [at, place] of periodsIn(table, periods.length).entries()) {
    write(place, periods[at])
    for (let filled = periods[at].length; filled < place.length; filled *= 2)
      place.copyWithin(filled, 0, filled)
  }
  return table
}

/** Each target becomes the sum of the same terms, times the weights in its own table. */
function sumProducts(
  targets: readonly Float64Array[],
  terms: readonly Slots[],
  tables: readonly Float64Array[],
): void {
  for (const [at, target] of targets.entries()) sumAlone(target, terms, periodsIn(tables[at], terms.length))
}

function sumAlone(target: Float64Array, terms: readonly Slots[], periods: readonly Float64Array[]): void {
  const parts = terms.map((term) => term.parts)
  const alike = terms.every(isBare)
  target.fill(0)
  let term = 0
  for (; alike && term + 4 <= terms.length; term += 4)
    addFourProducts(target, parts.slice(term), periods.slice(term))
  for (; term < terms.length; term++) addProduct(target, terms[term], periods[term])
}

/** Adds four products in one pass. Most of a wide layer's time goes here. The four periods have one length. */
function addFourProducts(
  target: Float64Array,
  [a, b, c, d]: readonly Float64Array[],
  [aWeights, bWeights, cWeights, dWeights]: readonly Float64Array[],
): void {
  const wrap = aWeights.length - 1
  for (let i = 0; i < target.length; i += 2) {
    const at = (i >> 1) & wrap
    const w = aWeights[at]
    const x = bWeights[at]
    const y = cWeights[at]
    const z = dWeights[at]
    target[i] += a[i] * w + b[i] * x + c[i] * y + d[i] * z
    target[i + 1] += a[i + 1] * w + b[i + 1] * x + c[i + 1] * y + d[i + 1] * z
  }
}

function addProduct(target: Float64Array, { parts, factor, offset }: Slots, period: Float64Array): void {
  const wrap = period.length - 1
  for (let i = 0; i < target.length; i += 2) {
    const weight = period[(i >> 1) & wrap]
    target[i] += (parts[i] * factor + offset) * weight
    target[i + 1] += parts[i + 1] * factor * weight
  }
}

function multiplySlots(target: Float64Array, left: Slots, right: Slots): void {
  const { parts: a, factor: aFactor, offset: aOffset } = left
  const { parts: b, factor: bFactor, offset: bOffset } = right
  for (let i = 0; i < target.length; i += 2) {
    const aReal = a[i] * aFactor + aOffset
    const bReal = b[i] * bFactor + bOffset
    const aImaginary = a[i + 1] * aFactor
    const bImaginary = b[i + 1] * bFactor
    target[i] = aReal * bReal - aImaginary * bImaginary
    target[i + 1] = aReal * bImaginary + aImaginary * bReal
  }
}

export function norm(parts: Float64Array): number {
  let squares = 0
  for (let i = 0; i < parts.length; i++) squares += parts[i] * parts[i]
  return Math.sqrt(squares)
}

export interface SlotNoise {
  /** Standard normal, one for each part. */
  readonly draws: Float64Array
  /** One for each slot. */
  readonly deviations: Float64Array
  readonly gain: number
}

function moveWithNoise(target: Float64Array, source: Slots, step: number, noise: SlotNoise): void {
  const { parts, factor, offset } = source
  const { draws, deviations, gain } = noise
  const wrap = target.length - 1
  for (let i = 0; i < target.length; i += 4) {
    const from = (i + 2 * step) & wrap
    const next = (from + 2) & wrap
    const deviation = deviations[i >> 1] * gain
    const nextDeviation = deviations[(i >> 1) + 1] * gain
    target[i] = parts[from] * factor + offset + draws[i] * deviation
    target[i + 1] = parts[from + 1] * factor + draws[i + 1] * deviation
    target[i + 2] = parts[next] * factor + offset + draws[i + 2] * nextDeviation
    target[i + 3] = parts[next + 1] * factor + draws[i + 3] * nextDeviation
  }
}
