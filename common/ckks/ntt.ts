// The negacyclic number-theoretic transform, with SEAL's roots and in SEAL's order.

import { VeilError } from '../errors.js'
import { bitReversal } from './galois.js'
import { addMod, inverseMod, multiplyMod, powerMod, subtractMod } from './modular.js'

/**
 * Both directions work in place, and branch on no residue. A row shorter than the ring degree stands for a polynomial
 * in X^gap, where gap is their ratio. Its full transform is the short one, with each residue repeated gap times.
 */
export class Ntt {
  private readonly root: number
  private twiddles: Uint32Array = new Uint32Array()

  constructor(
    private readonly ringDegree: number,
    readonly prime: number,
  ) {
    this.root = leastPrimitiveRoot(ringDegree, prime)
  }

  forward(row: Uint32Array): void {
    const { prime } = this
    const twiddles = this.twiddlesFor(row.length)
    for (let blocks = 1, half = row.length >> 1; half > 0; blocks *= 2, half >>= 1) {
      for (let block = 0; block < blocks; block++) {
        const twiddle = twiddles[blocks + block]
        for (let low = 2 * block * half, end = low + half; low < end; low++) {
          const product = multiplyMod(row[low + half], twiddle, prime)
          row[low + half] = subtractMod(row[low], product, prime)
          row[low] = addMod(row[low], product, prime)
        }
      }
    }
  }

  inverse(row: Uint32Array): void {
    const { prime } = this
    const twiddles = this.twiddlesFor(row.length)
    for (let blocks = row.length >> 1, half = 1; blocks > 0; blocks >>= 1, half *= 2) {
      for (let block = 0; block < blocks; block++) {
        // A layer's twiddles, read backwards, are the negatives of their inverses.
        const twiddle = twiddles[2 * blocks - 1 - block]
        for (let low = 2 * block * half, end = low + half; low < end; low++) {
          const difference = subtractMod(row[low + half], row[low], prime)
          row[low] = addMod(row[low], row[low + half], prime)
          row[low + half] = multiplyMod(difference, twiddle, prime)
        }
      }
    }
    const factor = inverseMod(row.length, prime)
    for (let term = 0; term < row.length; term++) row[term] = multiplyMod(row[term], factor, prime)
  }

  /** The root's powers in bit-reversed order, in which a shorter row's are the start of a longer one's. */
  private twiddlesFor(length: number): Uint32Array {
    if (this.twiddles.length >= length) return this.twiddles
    const step = powerMod(this.root, this.ringDegree / length, this.prime)
    const reversed = bitReversal(length)
    this.twiddles = new Uint32Array(length)
    for (let exponent = 0, power = 1; exponent < length; exponent++) {
      this.twiddles[reversed[exponent]] = power
      power = multiplyMod(power, step, this.prime)
    }
    return this.twiddles
  }
}

/** Every prime of 30 bits has a quadratic non-residue far below this. */
const MAX_BASE = 1000

/** Of the roots of order twice the ring degree, SEAL takes the least. They are the odd powers of any one. */
function leastPrimitiveRoot(ringDegree: number, prime: number): number {
  for (let base = 2; base < MAX_BASE; base++) {
    let root = powerMod(base, Math.floor(prime / (2 * ringDegree)), prime)
    if (powerMod(root, ringDegree, prime) !== prime - 1) continue
    const square = multiplyMod(root, root, prime)
    let least = root
    for (let count = 1; count < ringDegree; count++) {
      root = multiplyMod(root, square, prime)
      least = Math.min(least, root)
    }
    return least
  }
  throw new VeilError('INVALID_ARGUMENT', `${prime} is not an NTT prime for ring degree ${ringDegree}.`)
}
