// Operations on whole rows. Each leaves its result in its first operand.

import { asFactor, difference, evens, odds, product, reversed, sum, wordInverse } from './lanes'

export function add(row: u32, other: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  for (let at: u32 = 0; at < 4 * length; at += 16) {
    v128.store(row + at, sum(v128.load(row + at), v128.load(other + at), p))
  }
}

export function subtract(row: u32, other: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  for (let at: u32 = 0; at < 4 * length; at += 16) {
    v128.store(row + at, difference(v128.load(row + at), v128.load(other + at), p))
  }
}

export function multiply(row: u32, other: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  const overP = wordInverse(prime)
  for (let at: u32 = 0; at < 4 * length; at += 16) {
    v128.store(row + at, product(v128.load(row + at), v128.load(other + at), p, overP))
  }
  scale(row, asFactor(1, prime), length, prime)
}

/** Multiplies by a public factor. The row may hold any 32-bit words. */
export function scale(row: u32, factor: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  const overP = wordInverse(prime)
  const factors = i32x4.splat(asFactor(factor, prime))
  for (let at = row; at < row + 4 * length; at += 16)
    v128.store(at, product(v128.load(at), factors, p, overP))
}

/** Reduces signed or unsigned 64-bit words to residues. */
export function reduce(row: u32, words: u32, isSigned: bool, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  const overP = wordInverse(prime)
  const twoTo32 = i32x4.splat(asFactor(1, prime))
  const twoTo64 = i32x4.splat(asFactor(asFactor(1, prime), prime))
  const signWeight = v128.and(twoTo64, i32x4.splat(-i32(isSigned)))
  for (let at: u32 = 0; at < 4 * length; at += 16) {
    const first = v128.load(words + 2 * at)
    const second = v128.load(words + 2 * at, 16)
    const upper = odds(first, second)
    const unsigned = sum(
      product(evens(first, second), twoTo32, p, overP),
      product(upper, twoTo64, p, overP),
      p,
    )
    v128.store(row + at, difference(unsigned, v128.and(i32x4.shr_s(upper, 31), signWeight), p))
  }
}

/** Cuts the row into `runs` runs, and writes their sums at its start. */
export function sumRuns(row: u32, runs: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  for (let sums = length / 2; sums >= runs; sums /= 2) {
    for (let at: u32 = 0; at < 4 * sums; at += 16) {
      const first = v128.load(row + 2 * at)
      const second = v128.load(row + 2 * at, 16)
      v128.store(row + at, sum(evens(first, second), odds(first, second), p))
    }
  }
}

/** Replaces each residue of the first half by its mean with its mirror image. */
export function fold(row: u32, length: u32, prime: u32): void {
  const p = i32x4.splat(prime)
  const last = row + 4 * length - 16
  for (let at: u32 = 0; at < 2 * length; at += 16) {
    v128.store(row + at, sum(v128.load(row + at), reversed(v128.load(last - at)), p))
  }
  scale(row, (prime + 1) / 2, length / 2, prime)
}

/** Permutes `source` into `row`, which must hold the public permutation on entry. */
export function gather(row: u32, source: u32, length: u32): void {
  for (let at = row; at < row + 4 * length; at += 4) store<u32>(at, load<u32>(source + 4 * load<u32>(at)))
}
