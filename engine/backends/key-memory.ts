import { digitCount, type KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { EncryptedEvaluator } from '../evaluator.js'

/** SEAL keeps every residue in 64 bits. */
const RESIDUE_BYTES = { native: 4, reference: 4, wasm: 8 }

/** The memory that a loaded key takes: both polynomials of each digit, with the seeded one expanded. */
export function loadedKeyBytes(
  name: EncryptedEvaluator['name'],
  { ringDegree }: CkksParameters,
  spec: KeySpec,
): number {
  return 2 * digitCount(spec) * (spec.primes + spec.specialPrimes) * ringDegree * RESIDUE_BYTES[name]
}
