import { digitCount, type KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import { ciphertextBytes } from '../../common/ckks/sizes.js'

/** Encryptions of zero that an encryption key holds ready: those of an MNIST verdict, in a megabyte. */
export const STOCKED_ZEROS = 4

/** The memory that a loaded key takes: both polynomials of each digit, with the seeded one expanded. */
export function keyMemoryBytes(parameters: CkksParameters, spec: KeySpec): number {
  const rows = 2 * digitCount(spec) * (spec.primes + spec.specialPrimes)
  const stock = spec.kind === 'encryption' ? STOCKED_ZEROS * ciphertextBytes(parameters, spec.primes) : 0
  return rows * parameters.ringDegree * Uint32Array.BYTES_PER_ELEMENT + stock
}
