// The negacyclic number-theoretic transform, with SEAL's roots and in SEAL's order. Each pass does two layers,
// on signed values that are reduced only where they would pass twice the prime.

import { bitReversal } from '../../../common/ckks/galois.js'
import { inverseMod, multiplyMod, powerMod, raised } from '../../../common/ckks/modular.js'
import { leastPrimitiveRoot } from '../../../common/ckks/roots.js'

/** A polynomial's residues for one prime. A new array may become either form, but neither may be taken for the other. */
export type CoefficientRow = Uint32Array & { readonly form?: 'coefficients' }
export type NttRow = Uint32Array & { readonly form?: 'ntt' }

/**
 * Both directions work in place, and return the row in its new form. A row shorter than the ring degree stands for a
 * polynomial in X^gap, where gap is their ratio. Its full transform is the short one, with each residue repeated gap
 * times.
 */
export class Ntt {
  private readonly root: number
  private twiddles: Int32Array = new Int32Array()

  constructor(
    private readonly ringDegree: number,
    readonly prime: number,
  ) {
    this.root = leastPrimitiveRoot(ringDegree, prime)
  }

  forward(row: CoefficientRow): NttRow {
    const { prime } = this
    const values = new Int32Array(row.buffer, row.byteOffset, row.length)
    const twiddles = this.twiddlesFor(row.length)
    const isOdd = hasOddLayers(row.length)
    if (isOdd) splitOnce(values, twiddles[1], prime)
    for (let blocks = isOdd ? 2 : 1; blocks < row.length; blocks *= 4)
      splitTwice(values, twiddles, blocks, prime)
    multiplyAll(values, 1, prime)
    raiseAll(values, prime)
    return row as Uint32Array
  }

  inverse(row: NttRow): CoefficientRow {
    const { prime } = this
    const values = new Int32Array(row.buffer, row.byteOffset, row.length)
    const twiddles = this.twiddlesFor(row.length)
    multiplyAll(values, inverseMod(row.length, prime), prime)
    for (let blocks = row.length >> 2; blocks > 0; blocks >>= 2) joinTwice(values, twiddles, blocks, prime)
    if (hasOddLayers(row.length)) joinOnce(values, twiddles[1], prime)
    raiseAll(values, prime)
    return row as Uint32Array
  }

  /** The root's powers in bit-reversed order. In that order a shorter row's table is the start of a longer one's. */
  private twiddlesFor(length: number): Int32Array {
    if (this.twiddles.length >= length) return this.twiddles
    const step = powerMod(this.root, this.ringDegree / length, this.prime)
    const reversed = bitReversal(length)
    this.twiddles = new Int32Array(length)
    for (let exponent = 0, power = 1; exponent < length; exponent++) {
      this.twiddles[reversed[exponent]] = power
      power = multiplyMod(power, step, this.prime)
    }
    return this.twiddles
  }
}

/**
 * Added to a quotient before its fraction is cut off. The half rounds it. 2³² keeps it positive, and changes none of
 * its low 32 bits.
 */
const ROUNDING = 2 ** 32 + 0.5

/**
 * Returns a number congruent to value · factor, and within half the prime of 0, or at worst 2⁻¹⁸ of the prime more.
 * `value` is between ±2³², and `ratio` is factor / prime.
 */
function centredProduct(value: number, factor: number, ratio: number, prime: number): number {
  return (Math.imul(value, factor) - Math.imul((value * ratio + ROUNDING) | 0, prime)) | 0
}

/** Passes do two layers each. With an odd number of layers, the one that has a single block is done alone. */
function hasOddLayers(length: number): boolean {
  return Math.log2(length) % 2 === 1
}

function splitOnce(values: Int32Array, twiddle: number, prime: number): void {
  for (let half = values.length >> 1, low = 0; low < half; low++) {
    const product = centredProduct(values[low + half], twiddle, twiddle / prime, prime)
    values[low + half] = values[low] - product
    values[low] += product
  }
}

function joinOnce(values: Int32Array, twiddle: number, prime: number): void {
  for (let half = values.length >> 1, low = 0; low < half; low++) {
    const difference = values[low + half] - values[low]
    values[low] = centredProduct(values[low] + values[low + half], 1, 1 / prime, prime)
    values[low + half] = centredProduct(difference, twiddle, twiddle / prime, prime)
  }
}

/** Two Cooley–Tukey layers, from `blocks` blocks to four times as many. Values stay within 1½ primes of 0. */
function splitTwice(values: Int32Array, twiddles: Int32Array, blocks: number, prime: number): void {
  const quarter = (values.length / blocks) >> 2
  const unit = 1 / prime
  for (let node = blocks, i = 0; node < 2 * blocks; node++, i += 3 * quarter) {
    const whole = twiddles[node]
    const left = twiddles[2 * node]
    const right = twiddles[2 * node + 1]
    for (const end = i + quarter; i < end; i++) {
      const a = centredProduct(values[i], 1, unit, prime)
      const b = values[i + quarter]
      const c = centredProduct(values[i + 2 * quarter], whole, whole * unit, prime)
      const d = centredProduct(values[i + 3 * quarter], whole, whole * unit, prime)
      const sum = centredProduct(b + d, left, left * unit, prime)
      const difference = centredProduct(b - d, right, right * unit, prime)
      values[i] = a + c + sum
      values[i + quarter] = a + c - sum
      values[i + 2 * quarter] = a - c + difference
      values[i + 3 * quarter] = a - c - difference
    }
  }
}

/** Two Gentleman–Sande layers that undo `splitTwice`, but for a factor of 4. Values are centred, before and after. */
function joinTwice(values: Int32Array, twiddles: Int32Array, blocks: number, prime: number): void {
  const quarter = (values.length / blocks) >> 2
  const unit = 1 / prime
  // A layer's twiddles, read backwards, are the negatives of their inverses.
  for (let node = 2 * blocks - 1, i = 0; node >= blocks; node--, i += 3 * quarter) {
    const whole = twiddles[node]
    const left = twiddles[2 * node + 1]
    const right = twiddles[2 * node]
    for (const end = i + quarter; i < end; i++) {
      const a = values[i]
      const b = values[i + quarter]
      const c = values[i + 2 * quarter]
      const d = values[i + 3 * quarter]
      const low = centredProduct(b - a, left, left * unit, prime)
      const high = centredProduct(d - c, right, right * unit, prime)
      values[i] = centredProduct(a + b + c + d, 1, unit, prime)
      values[i + quarter] = centredProduct(low + high, 1, unit, prime)
      values[i + 2 * quarter] = centredProduct(c + d - a - b, whole, whole * unit, prime)
      values[i + 3 * quarter] = centredProduct(high - low, whole, whole * unit, prime)
    }
  }
}

function multiplyAll(values: Int32Array, factor: number, prime: number): void {
  for (let i = 0; i < values.length; i++) values[i] = centredProduct(values[i], factor, factor / prime, prime)
}

function raiseAll(values: Int32Array, prime: number): void {
  for (let i = 0; i < values.length; i++) values[i] = raised(values[i], prime)
}
