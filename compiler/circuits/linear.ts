// A matrix times a vector by its diagonals (Halevi and Shoup, CRYPTO 2014), in baby steps and giant steps.
// The baby steps all rotate the operand, so they can be hoisted. The giant steps go by Horner's rule, so they are short.

import type { Constant } from '../../engine/program/program.js'
import type { Group } from '../layout/schedule.js'
import type { Assembler, Value } from './assembler.js'

/**
 * out[t] = Σ diagonal d at t × in[t + d], over one or more groups of diagonals. `diagonalsOf` gives the constant that
 * holds a group's. Gives a product, for one level past the operand's own.
 */
export function multiplyMatrix(
  math: Assembler,
  operand: readonly Value[],
  diagonalsOf: (group: Group) => Constant,
  groups: readonly Group[],
  rotate: (value: Value, step: number) => Value,
): Value {
  // All baby steps come first, so that those of one part are adjacent.
  const babies = new Map(
    groups.map((group) => [
      group,
      group.offsets.map((step) => math.rescale(rotate(operand[group.source], step))),
    ]),
  )
  const termOf = (run: readonly Group[]): Value => {
    const [group] = run
    const values = run.flatMap((each) => babies.get(each) as Value[])
    const rows = run.flatMap((each) => each.rows ?? each.offsets)
    return math.multiplyDiagonals(values, diagonalsOf(group), group.rows ? 0 : group.first, rows)
  }
  const runs = runsOf(groups)
  let total = termOf(runs[runs.length - 1])
  for (let at = runs.length - 2; at >= 0; at--) {
    total = math.add(rotate(total, runs[at + 1][0].first - runs[at][0].first), termOf(runs[at]))
  }
  return rotate(total, groups[0].first)
}

/** One table holds the diagonals from all of the operand's parts, so its groups with one giant step are one sum. */
function runsOf(groups: readonly Group[]): Group[][] {
  const runs: Group[][] = []
  for (const [at, group] of groups.entries()) {
    if (group.rows && group.first === groups[at - 1]?.first) runs[runs.length - 1].push(group)
    else runs.push([group])
  }
  return runs
}
