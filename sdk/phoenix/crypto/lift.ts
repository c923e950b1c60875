// From two primes to more. What passes through here was decrypted, so nothing branches on it or indexes by it.

import { addMod, inverseMod, multiplyMod } from '../../../common/ckks/modular.js'
import type { Ntt } from '../../../common/ckks/ntt.js'
import { rowOf } from '../../../common/ckks/residues.js'

/**
 * `rows` has room for a row in NTT form for each transform's prime, and the first two are filled. Fills the others
 * with the same polynomial, taking each coefficient from (−Q/2, Q/2], where Q is the product of those two primes.
 */
export function lift(rows: Uint32Array, transforms: readonly Ntt[]): void {
  const ringDegree = rows.length / transforms.length
  const [{ prime: first }, { prime: second }] = transforms
  // A coefficient is low + first · high, less Q where `negative` has every bit set.
  const low = rowOf(rows, ringDegree, 0).slice()
  const high = rowOf(rows, ringDegree, 1).slice()
  const negative = new Int32Array(ringDegree)
  transforms[0].inverse(low)
  transforms[1].inverse(high)

  const overFirst = inverseMod(first % second, second)
  for (let term = 0; term < ringDegree; term++) {
    const share = multiplyMod(high[term], overFirst, second)
    high[term] = addMod(share, multiplyMod(low[term], second - overFirst, second), second)
    // ⌊Q/2⌋ has the digits ⌊first/2⌋ and ⌊second/2⌋, so this is the sign of a subtraction with its borrow.
    negative[term] = ((second >> 1) - high[term] + (((first >> 1) - low[term]) >> 31)) >> 31
  }

  for (let index = 2; index < transforms.length; index++) {
    const { prime } = transforms[index]
    const row = rowOf(rows, ringDegree, index)
    const radix = first % prime
    const minusQ = prime - multiplyMod(second, radix, prime)
    for (let term = 0; term < ringDegree; term++) {
      const residue = addMod(multiplyMod(low[term], 1, prime), multiplyMod(high[term], radix, prime), prime)
      row[term] = addMod(residue, negative[term] & minusQ, prime)
    }
    transforms[index].forward(row)
  }
  for (const copy of [low, high, negative]) copy.fill(0)
}
