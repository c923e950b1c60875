// The operations that a program is made of. An evaluator computes on integers and knows nothing of
// scales: the program holds those. No operation changes its operands, and the caller releases every result.

import type { SwitchingKeySpec } from '../common/ckks/keys.js'
import type { CkksParameters } from '../common/ckks/parameters.js'
import type { FreshShape } from '../common/ckks/sizes.js'

export interface Ciphertext {
  readonly primes: number
  /** Polynomials: 3 between a multiplication and its relinearisation, and otherwise 2. */
  readonly size: 2 | 3
  /** The special primes of a key switch, until the ciphertext is divided by them. */
  readonly specialPrimes?: number
}

export interface Plaintext {
  readonly primes: number
  /** The memory that it takes, in bytes. */
  readonly bytes: number
}

export interface EvaluationKey {
  readonly spec: SwitchingKeySpec
}

/** An integer times a ciphertext, or times the product of two. */
export interface Term {
  readonly factor: bigint
  readonly operands: readonly Ciphertext[]
}

/** Σ ciphertexts[t] · plaintexts[t]. */
export interface PlainProducts {
  readonly ciphertexts: readonly Ciphertext[]
  readonly plaintexts: readonly Plaintext[]
}

/** The total of the `real` products, plus i times that of the `imaginary` ones. Here i is the plaintext of `encodeI`. */
export interface PlainSum {
  readonly real: readonly PlainProducts[]
  readonly imaginary: readonly PlainProducts[]
}

/** The steps that an executor takes. An evaluator has those that it can do in less time than their parts. */
export interface FusedOperations {
  /**
   * The sum of the terms, plus `constant` in every slot. An undivided term has the factor 1, and leaves the sum
   * undivided.
   */
  sumTerms(terms: readonly Term[], constant: bigint): Ciphertext
  /** Computes each sum. Together they are faster, by the ciphertexts that they have in common. */
  multiplyPlainSums(sums: readonly PlainSum[]): Ciphertext[]
  /** `relinearize` or `rotate`, short of the division by the special primes. What is rotated may be undivided. */
  switchKeys(ciphertext: Ciphertext, keys: readonly EvaluationKey[]): Ciphertext[]
  /** Divides by the special primes if that is still to do, and then `rescale`s if asked. */
  divide(ciphertext: Ciphertext, rescales: boolean): Ciphertext
}

/** Operands of one operation are at the same number of primes. A key may have more. */
export interface Evaluator extends Partial<FusedOperations> {
  readonly parameters: CkksParameters

  /** `values` has a power-of-two length and repeats to fill the slots. Each |value| · scale is under 2⁶². */
  encode(values: Float64Array, scale: number, primes: number): Plaintext
  /**
   * Encodes several periods, as `encode` would each. Optional: an evaluator has it only if a batch saves work. A
   * `compact` plaintext may be held as its coefficients, which take less memory and are transformed at each use.
   */
  encodeAll?(periods: readonly Float64Array[], scale: number, primes: number, compact: boolean): Plaintext[]
  /** The monomial X^(N/2), which is i and −i in alternate slots. A product with it is exact, and spends no level. */
  encodeI(primes: number): Plaintext

  /** The operands may have different sizes. */
  add(left: Ciphertext, right: Ciphertext): Ciphertext
  addPlain(ciphertext: Ciphertext, plaintext: Plaintext): Ciphertext
  /** Adds an integer, which may be negative or past 2⁶⁴, to every slot. */
  addInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext
  multiplyInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext
  /** Σ ciphertexts[i] · plaintexts[i], over one or more ciphertexts of size 2. */
  multiplyPlainSum(ciphertexts: readonly Ciphertext[], plaintexts: readonly Plaintext[]): Ciphertext
  /** Takes two ciphertexts of size 2, which may be the same one, and gives one of size 3. */
  multiply(left: Ciphertext, right: Ciphertext): Ciphertext

  relinearize(ciphertext: Ciphertext, key: EvaluationKey): Ciphertext
  /**
   * Moves the slots of a ciphertext of size 2 to the left, once by each key's step, or conjugates them. The keys have
   * the same number of special primes, so that they can share one decomposition. Each result is as if asked alone.
   */
  rotate(ciphertext: Ciphertext, keys: readonly EvaluationKey[]): Ciphertext[]
  /** Divides by the last prime, rounding, and drops it. */
  rescale(ciphertext: Ciphertext): Ciphertext
  /** Keeps the first `primes` primes, which may be all of them, without dividing. */
  dropTo(ciphertext: Ciphertext, primes: number): Ciphertext

  release(value: Ciphertext | Plaintext | EvaluationKey): void
}

/**
 * An evaluator on real ciphertexts. Bytes are laid out as `common/ckks/sizes.ts` says, and come from a peer: a
 * wrong length or a residue past its prime is an `INVALID_ARGUMENT`, after which the evaluator still works.
 */
export interface EncryptedEvaluator extends Evaluator {
  readonly name: 'native' | 'reference'

  /** Where a sum is divided decides its last bits, so every encrypted evaluator has these. */
  switchKeys: FusedOperations['switchKeys']
  divide: FusedOperations['divide']

  /** Takes one digit at a time, and is done with each before it asks for the next. */
  importKey(spec: SwitchingKeySpec, digits: Iterable<Uint8Array>): EvaluationKey
  /**
   * Takes a seeded ciphertext from a client. If its period is short, each residue of c₀ stands for a run of equal ones.
   */
  importFresh(bytes: Uint8Array, shape: FreshShape): Ciphertext
  /** Takes what `exportCiphertext` gives for a ciphertext of size 2. */
  importCiphertext(bytes: Uint8Array, primes: number): Ciphertext
  /** Encodes a polynomial from its signed coefficients: one for each degree of the ring, each under 2⁶² in size. */
  encodeCoefficients(coefficients: BigInt64Array, primes: number): Plaintext
  /** Packs the residue rows of each polynomial in turn. */
  exportCiphertext(ciphertext: Ciphertext): Uint8Array
  /** An evaluator may queue its operations until a result is exported. This waits for them all. */
  finish?(): void
  /** Gives back to the system the memory that it keeps ready for ciphertexts. */
  trim?(): void
  /** Frees all that the evaluator holds, released or not. */
  close(): void
}

/** The coefficients of X^(N/2), which `encodeI` encodes. */
export function coefficientsOfI({ ringDegree }: CkksParameters): BigInt64Array {
  return new BigInt64Array(ringDegree).with(ringDegree / 2, 1n)
}
