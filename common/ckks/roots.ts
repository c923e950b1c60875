import { VeilError } from '../errors.js'
import { multiplyMod, powerMod } from './modular.js'

/** Every prime of 30 bits has a quadratic non-residue far below this. */
const MAX_BASE = 1000

/**
 * The least primitive root of order 2 · ringDegree, which is the one that SEAL uses. It searches the odd powers of any
 * such root.
 */
export function leastPrimitiveRoot(ringDegree: number, prime: number): number {
  for (let base = 2; base < MAX_BASE; base++) {
    let root = powerMod(base, Math.floor(prime / (2 * ringDegree)), prime)
    if (powerMod(root, ringDegree, prime) !== prime - 1) continue
    const square = multiplyMod(root, root, prime)
    let least = root
    for (let count = 1; count < ringDegree; count++) {
      root = multiplyMod(root, square, prime)
      least = Math.min(least, root)
    }
    return least
  }
  throw new VeilError('INVALID_ARGUMENT', `${prime} is not an NTT prime for ring degree ${ringDegree}.`)
}
