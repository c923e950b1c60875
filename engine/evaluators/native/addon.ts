// The add-on as `src/addon/addon.cpp` exports it. It checks every argument, and its errors have Veil's codes.

import { createRequire } from 'node:module'
import { isSystemError } from '../../../common/files.js'
import { cachePath } from '../../../common/paths.js'
import { findOrBuildAddon } from './compiler.js'

export type InstructionSet = 'avx512' | 'avx2' | 'portable'

/** The number of a ciphertext, plaintext or key that the add-on holds. */
export type Handle = number

export interface AddonEvaluator {
  /** Returns a handle for each plaintext. `values` has their periods end to end, and `periods` has their lengths. */
  encode(
    values: Float64Array,
    periods: Uint32Array,
    scale: number,
    primes: number,
    compact: 0 | 1,
  ): Float64Array
  plaintextBytes(plaintext: Handle): number
  encodeCoefficients(coefficients: BigInt64Array, primes: number): Handle
  /**
   * Each term is two handles in `terms`, of which the second is 0 unless the term is a product. `integers` has each
   * term's factor and then the constant, each as its residue for every prime.
   */
  sumTerms(terms: Float64Array, integers: Uint32Array): Handle
  addPlain(ciphertext: Handle, plaintext: Handle): Handle
  /**
   * Returns a handle for each sum. Sum k takes the next `lengths[k]` pairs of a ciphertext and a plaintext, and multiplies
   * the last `imaginary[k]` of them by i.
   */
  multiplyPlainSums(
    ciphertexts: Float64Array,
    plaintexts: Float64Array,
    lengths: Uint32Array,
    imaginary: Uint32Array,
  ): Float64Array
  switchKeys(ciphertext: Handle, keys: Float64Array): Float64Array
  divide(ciphertext: Handle, rescales: 0 | 1): Handle
  dropTo(ciphertext: Handle, primes: number): Handle
  importFresh(bytes: Uint8Array, primes: number, seedPrimes: number, period: number, real: 0 | 1): Handle
  importCiphertext(bytes: Uint8Array, primes: number): Handle
  emptyRelinearizationKey(primes: number, specialPrimes: number): Handle
  emptyRotationKey(primes: number, specialPrimes: number, step: number): Handle
  emptyConjugationKey(primes: number, specialPrimes: number): Handle
  importDigit(key: Handle, bytes: Uint8Array): void
  exportCiphertext(ciphertext: Handle, into: Uint8Array): void
  finish(): void
  trim(): void
  release(value: Handle): void
  close(): void
}

export type FlatSlots = [parts: Float64Array, factor: number, offset: number]
type FlatNoise = [draws: Float64Array, deviations: Float64Array, gain: number]

export interface Addon {
  /** The instruction sets that this processor runs, fastest first. */
  readonly instructionSets: readonly InstructionSet[]
  /** `chain` is the ciphertext primes and then the special one. */
  readonly Evaluator: new (
    ringDegree: number,
    chain: Uint32Array,
    instructions: InstructionSet,
    threads: number,
  ) => AddonEvaluator
  addParts(target: Float64Array, ...operands: [...FlatSlots, ...FlatSlots]): void
  addProduct(target: Float64Array, ...operands: [...FlatSlots, period: Float64Array]): void
  sumProducts(targets: number, targetsTablesAndTerms: readonly Float64Array[]): void
  multiplySlots(target: Float64Array, ...operands: [...FlatSlots, ...FlatSlots]): void
  moveWithNoise(target: Float64Array, ...operands: [...FlatSlots, step: number, ...FlatNoise]): void
  fourDots(totals: Float64Array, rows: Float64Array, vector: Float64Array): void
  /** Dot products of a matrix's blocks, as `src/products.h` describes them. */
  blockDots(
    dots: Float32Array,
    panels: Float32Array,
    vector: Float32Array,
    firsts: Uint32Array,
    offsets: Uint32Array,
  ): void
}

let loading: Promise<Addon> | undefined

/**
 * Loads the add-on, building it first if it must. A failure is remembered too, so that no caller waits for it twice.
 */
export function loadAddon(): Promise<Addon> {
  loading ??= findOrBuildAddon().then(loadOrRebuild)
  return loading
}

/** Builds the add-on here if a prebuilt one does not load, as when it needs a newer or another C library. */
async function loadOrRebuild(path: string): Promise<Addon> {
  const require = createRequire(import.meta.url)
  try {
    return require(path)
  } catch (error) {
    if (!isSystemError(error, 'ERR_DLOPEN_FAILED')) throw error
    return require(await findOrBuildAddon([cachePath()]))
  }
}
