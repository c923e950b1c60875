// A matrix times a vector by its diagonals (Halevi and Shoup, CRYPTO 2014), in baby steps and giant steps.
// The baby steps all rotate the operand, so they can be hoisted. The giant steps go by Horner's rule, so they are short.

import type { Constant } from '../../engine/program/program.js'
import type { Group } from '../layout/schedule.js'
import type { Assembler, Value } from './assembler.js'

/**
 * out[t] = Σ diagonal d at t × in[t + d], over one or more groups of diagonals. `diagonals` has a constant for each of
 * the operand's parts. Gives a product, for one level past the operand's own.
 */
export function multiplyMatrix(
  math: Assembler,
  operand: readonly Value[],
  diagonals: readonly Constant[],
  groups: readonly Group[],
  rotate: (value: Value, step: number) => Value,
): Value {
  const termOf = ({ first, source, offsets }: Group): Value => {
    const babies = offsets.map((step) => math.rescale(rotate(operand[source], step)))
    return math.multiplyDiagonals(babies, diagonals[source], first, offsets)
  }
  // All baby steps come first, so that those of one part are adjacent.
  for (const { source, offsets } of groups)
    for (const step of offsets) math.rescale(rotate(operand[source], step))
  let total = termOf(groups[groups.length - 1])
  for (let at = groups.length - 2; at >= 0; at--) {
    total = math.add(rotate(total, groups[at + 1].first - groups[at].first), termOf(groups[at]))
  }
  return rotate(total, groups[0].first)
}
