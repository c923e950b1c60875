// The byte size of everything that travels. A row is one polynomial's residues for one prime, in NTT form and
// SEAL's order, packed to the prime's bit length, least significant bit first.

import { digitCount, type KeyLevel, type KeySpec, keyPrimes } from './keys.js'
import { bitLength, type CkksParameters } from './parameters.js'

/** The seed from which SEAL's Blake2xb generator expands the uniform half of a ciphertext. */
export const SEED_BYTES = 64

export function rowBytes(ringDegree: number, prime: number): number {
  return (ringDegree * bitLength(prime)) / 8
}

export function rowsBytes(ringDegree: number, primes: readonly number[]): number {
  return primes.reduce((bytes, prime) => bytes + rowBytes(ringDegree, prime), 0)
}

/** How a client sends what it has just encrypted: the seed of c₁, then the rows of c₀. */
export interface FreshShape {
  readonly primes: number
  /** The seed expands over this many primes, of which the first `primes` rows are kept. */
  readonly seedPrimes: number
  /**
   * Each row travels as 2 · period residues, which are c₀'s projection on the subring of slots that repeat with this
   * period (see subring.ts). If that is fewer than all slots, the rest decrypts to noise, which the server removes with
   * a trace.
   */
  readonly period: number
  /**
   * Halves each row again, by projecting c₀ on the subring of real slots: each residue is averaged with its mirror
   * image in the row. The imaginary parts decrypt to noise, which the server removes with a conjugation.
   */
  readonly real?: boolean
}

/** The sizes of a refresh: the masked ciphertext that the server sends, and the fresh one that the client returns. */
export interface RefreshShape extends FreshShape {
  /** The masked c₀ is projected on this period's subring. It divides `period`. */
  readonly maskedPeriod: number
  /** The client halves each coefficient this many times, since each step of the server's trace doubles it. */
  readonly halvings: number
}

/** The residues in each row that travels. */
export function rowLength({ period, real }: FreshShape): number {
  return real ? period : 2 * period
}

export function freshBytes({ primes }: CkksParameters, shape: FreshShape): number {
  return SEED_BYTES + rowsBytes(rowLength(shape), primes.slice(0, shape.primes))
}

/**
 * The size of a ciphertext that the server sends: the rows of c₀, projected on the subring of `period`, then the whole
 * rows of c₁.
 */
export function ciphertextBytes(
  { ringDegree, primes }: CkksParameters,
  primeCount: number,
  period = ringDegree / 2,
): number {
  return rowsBytes(2 * period + ringDegree, primes.slice(0, primeCount))
}

/** The size of one digit of a key: the seed of c₁, then the rows of c₀. */
export function digitBytes(parameters: CkksParameters, key: KeyLevel): number {
  return SEED_BYTES + rowsBytes(parameters.ringDegree, keyPrimes(parameters, key))
}

/** A key set is its keys in order, and a key is its digits in order. */
export function keySetBytes(parameters: CkksParameters, keys: readonly KeySpec[]): number {
  return keys.reduce((bytes, key) => bytes + digitCount(key) * digitBytes(parameters, key), 0)
}
