// The sum of each row, in every lane of its run, so that what a polynomial makes of it can scale the row with no rotation.

import { tabulate } from '../../engine/math/vectors.js'
import type { Runs } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'
import { addAll, inGroups, rotateBy } from './lanes.js'
import { repeating } from './repeating.js'
import { rotateAndSum } from './rotate-and-combine.js'

/**
 * Spends one level, and gives one ciphertext for each group. A run that holds no row gets 0, which is in every
 * polynomial's range.
 */
export function rowSums(
  math: Assembler,
  parts: readonly Value[],
  { lanes, depth, count }: Runs,
  block: number,
  { gain, offset }: { readonly gain: number; readonly offset: number },
): Value[] {
  return inGroups(parts, depth).map((own, group) => {
    const holdsRow = (slot: number): boolean => group * block + slot < count * lanes
    // Only a run's first lane has its sum: the others reach into the next run.
    const sums = rotateAndSum(math, addAll(math, own), lanes, 1)
    const firsts = repeating(tabulate(block, (slot) => (slot % lanes === 0 && holdsRow(slot) ? gain : 0)))
    const spread = rotateBy(
      math,
      rotateAndSum(math, math.multiplyConstant(sums, firsts), lanes, 1),
      1 - lanes,
    )
    return math.addConstant(
      math.rescale(spread),
      repeating(tabulate(block, (slot) => (holdsRow(slot) ? offset : 0))),
    )
  })
}
