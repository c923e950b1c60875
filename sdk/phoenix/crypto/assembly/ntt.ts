// The negacyclic number-theoretic transform, in place and in SEAL's order. A row shorter than the ring degree stands
// for a polynomial in X^gap, where gap is their ratio, and its twiddles are the start of the whole table.

import { asFactor, difference, evens, odds, product, reversed, sum, wordInverse } from './lanes'
import { scale } from './rows'

/** The powers of a root of order twice the ring degree, as factors, in bit-reversed order. */
export function fillTwiddles(twiddles: u32, root: u32, ringDegree: u32, prime: u32): void {
  store<u32>(twiddles, asFactor(1, prime))
  for (let known: u32 = 1; known < ringDegree; known *= 2) {
    let step = u64(root)
    for (let power: u32 = 2 * known; power < ringDegree; power *= 2) step = (step * step) % prime
    for (let at = twiddles; at < twiddles + 4 * known; at += 4) {
      store<u32>(at + 4 * known, u32((step * load<u32>(at)) % prime))
    }
  }
}

export function forward(row: u32, twiddles: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  const overP = wordInverse(prime)
  for (let blocks: u32 = 1; blocks <= length / 8; blocks *= 2) {
    const half: u32 = (2 * length) / blocks
    for (let block: u32 = 0; block < blocks; block++) {
      const twiddle = v128.load32_splat(twiddles + 4 * (blocks + block))
      const start = row + 2 * half * block
      for (let at = start; at < start + half; at += 16) {
        const low = v128.load(at)
        const high = product(v128.load(at + half), twiddle, p, overP)
        v128.store(at, sum(low, high, p))
        v128.store(at + half, difference(low, high, p))
      }
    }
  }
  // In the last two layers a butterfly's ends lie in one vector, so two vectors trade lanes first.
  for (let at: u32 = 0; at < 4 * length; at += 32) {
    const first = v128.load(row + at)
    const second = v128.load(row + at, 16)
    const pair = v128.load64_zero(twiddles + length + at / 4)
    const low = v128.shuffle<u64>(first, second, 0, 2)
    const high = product(v128.shuffle<u64>(first, second, 1, 3), doubled(pair), p, overP)
    storeZipped(row + at, sum(low, high, p), difference(low, high, p))
  }
  for (let at: u32 = 0; at < 4 * length; at += 32) {
    const first = v128.load(row + at)
    const second = v128.load(row + at, 16)
    const low = v128.shuffle<u64>(first, second, 0, 2)
    const twiddle = v128.load(twiddles + 2 * length + at / 2)
    const high = product(v128.shuffle<u64>(first, second, 1, 3), twiddle, p, overP)
    storeZipped(row + at, sum(low, high, p), difference(low, high, p))
  }
}

/**
 * The inverse transform: undoes `forward`'s layers from last to first. A layer's twiddles, read backwards, are minus
 * their inverses.
 */
export function inverse(row: u32, twiddles: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  const overP = wordInverse(prime)
  for (let at: u32 = 0; at < 4 * length; at += 32) {
    const first = v128.load(row + at)
    const second = v128.load(row + at, 16)
    const low = evens(first, second)
    const high = odds(first, second)
    const twiddle = reversed(v128.load(twiddles + 4 * length - 16 - at / 2))
    storeZipped(row + at, sum(low, high, p), product(difference(high, low, p), twiddle, p, overP))
  }
  for (let at: u32 = 0; at < 4 * length; at += 32) {
    const first = v128.load(row + at)
    const second = v128.load(row + at, 16)
    const low = v128.shuffle<u64>(first, second, 0, 2)
    const high = v128.shuffle<u64>(first, second, 1, 3)
    const pair = v128.load64_zero(twiddles + 2 * length - 8 - at / 4)
    const sums = sum(low, high, p)
    const differences = product(difference(high, low, p), reversed(doubled(pair)), p, overP)
    v128.store(row + at, v128.shuffle<u64>(sums, differences, 0, 2))
    v128.store(row + at, v128.shuffle<u64>(sums, differences, 1, 3), 16)
  }
  for (let blocks = length / 8; blocks > 0; blocks /= 2) {
    const half: u32 = (2 * length) / blocks
    for (let block: u32 = 0; block < blocks; block++) {
      const twiddle = v128.load32_splat(twiddles + 4 * (2 * blocks - 1 - block))
      const start = row + 2 * half * block
      for (let at = start; at < start + half; at += 16) {
        const low = v128.load(at)
        const high = v128.load(at + half)
        v128.store(at, sum(low, high, p))
        v128.store(at + half, product(difference(high, low, p), twiddle, p, overP))
      }
    }
  }
  // Divides by the length. It divides prime − 1, so this factor is its inverse.
  scale(row, prime - (prime - 1) / u32(length), length, prime)
}

/** Each of the first two lanes, twice. */
function doubled(pair: v128): v128 {
  return v128.shuffle<u32>(pair, pair, 0, 0, 1, 1)
}

/** Stores two vectors' eight residues, interleaved. */
function storeZipped(at: u32, first: v128, second: v128): void {
  v128.store(at, v128.shuffle<u32>(first, second, 0, 4, 1, 5))
  v128.store(at, v128.shuffle<u32>(first, second, 2, 6, 3, 7), 16)
}
