import { digitCount, type KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'

/** The memory that a loaded key takes: both polynomials of each digit, with the seeded one expanded. */
export function keyMemoryBytes(parameters: CkksParameters, spec: KeySpec): number {
  const rows = 2 * digitCount(spec) * (spec.primes + spec.specialPrimes)
  return rows * parameters.ringDegree * Uint32Array.BYTES_PER_ELEMENT
}
