// Kernels that make a polynomial's coefficients: from a secret key, an encoded input, random bytes, or a decryption.

import { scale, subtract } from './rows'

/** SEAL's centred binomial errors are the difference of two counts of this many coin tosses. */
const TOSSES = 21

/** Sets the coefficients from signed bytes. */
export function widen(polynomial: u32, bytes: u32, terms: u32): void {
  for (let term: u32 = 0; term < terms; term++) store<i64>(polynomial + 8 * term, load<i8>(bytes + term))
}

/** Rounds doubles to the nearest integers, in place. */
export function round(polynomial: u32, terms: u32): void {
  for (let at = polynomial; at < polynomial + 8 * terms; at += 8) store<i64>(at, i64(nearest(load<f64>(at))))
}

/** Turns uniform 64-bit words into errors, in place. Each half of a word gives one count of tosses. */
export function drawErrors(polynomial: u32, terms: u32): void {
  const tosses = i32x4.splat((1 << TOSSES) - 1)
  for (let at = polynomial; at < polynomial + 8 * terms; at += 16) {
    const byteCounts = i8x16.popcnt(v128.and(v128.load(at), tosses))
    const counts = i32x4.extadd_pairwise_i16x8_u(i16x8.extadd_pairwise_i8x16_u(byteCounts))
    v128.store(at, i64x2.sub(v128.and(counts, i64x2.splat(0xffffffff)), i64x2.shr_u(counts, 32)))
  }
}

/** Substitutes X^gap for X, in place. */
export function spread(polynomial: u32, terms: u32, gap: u32): void {
  for (let term = terms * gap - 1; term > 0; term--) {
    store<i64>(polynomial + 8 * term, term % gap === 0 ? load<i64>(polynomial + 8 * (term / gap)) : 0)
  }
}

/**
 * Reconstructs coefficients from their residues modulo two primes with product Q. Each is taken in (−Q/2, Q/2], then
 * halved `halvings` times and rounded down. `overFirst` is the first prime's inverse modulo the second. Overwrites
 * `secondRow`.
 */
export function lift(
  polynomial: u32,
  firstRow: u32,
  secondRow: u32,
  terms: u32,
  first: u32,
  second: u32,
  overFirst: u32,
  halvings: u32,
): void {
  // Garner's digits: a coefficient is low + first · high, and the first row is low.
  for (let at: u32 = 0; at < 4 * terms; at += 16) v128.store(polynomial + at, v128.load(firstRow + at))
  scale(polynomial, overFirst, terms, second)
  scale(secondRow, overFirst, terms, second)
  subtract(secondRow, polynomial, terms, second)
  const modulus = i64(first) * i64(second)
  for (let at: u32 = 0; at < 4 * terms; at += 4) {
    const value = i64(load<u32>(firstRow + at)) + i64(first) * i64(load<u32>(secondRow + at))
    const isNegative = ((modulus >> 1) - value) >> 63
    store<i64>(polynomial + 2 * at, (value - (modulus & isNegative)) >> halvings)
  }
}
