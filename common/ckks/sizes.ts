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
  /** The seed expands over this many primes, and the first rows are kept, so one SEAL context serves all levels. */
  readonly seedPrimes: number
  /**
   * Each row has 2 · period residues: the mean of each run of the whole row, which is c₀'s part in the subring of
   * slots that repeat with this period. Short of all the slots, the rest decrypts to noise until a trace removes it.
   */
  readonly period: number
  /**
   * Only the first half of those residues travel, each as its mean with its mirror image in the row. That is c₀'s part
   * in the subring of real slots, and the imaginary parts decrypt to noise until a conjugation removes them.
   */
  readonly real?: boolean
}

/** A refresh: the masked ciphertext that comes down, and the client's answer. */
export interface RefreshShape extends FreshShape {
  /** The masked c₀ is cut to this period's subring, which lies within the answer's. */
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

/** A computed ciphertext: the rows of c₀, cut as a fresh one's are if its slots repeat, then the whole rows of c₁. */
export function ciphertextBytes(
  { ringDegree, primes }: CkksParameters,
  primeCount: number,
  period = ringDegree / 2,
): number {
  return rowsBytes(2 * period + ringDegree, primes.slice(0, primeCount))
}

/** The seed of c₁, then the rows of c₀. */
export function digitBytes(parameters: CkksParameters, key: KeyLevel): number {
  return SEED_BYTES + rowsBytes(parameters.ringDegree, keyPrimes(parameters, key))
}

/** A key set is its keys in order, and a key is its digits in order. */
export function keySetBytes(parameters: CkksParameters, keys: readonly KeySpec[]): number {
  return keys.reduce((bytes, key) => bytes + digitCount(key) * digitBytes(parameters, key), 0)
}
