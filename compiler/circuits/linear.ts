// A matrix times a vector by its diagonals (Halevi and Shoup, CRYPTO 2014), in baby steps and giant steps. The baby
// steps all rotate the operand, so they can be hoisted. The giant steps rotate sums, each by a short way.

import type { Constant } from '../../engine/program/program.js'
import { parentsOf } from '../layout/giant-steps.js'
import type { Group } from '../layout/schedule.js'
import type { Assembler, Value } from './assembler.js'

export type Rotate = (value: Value, step: number) => Value

/** A product that is still to be rotated by `first`. It is written only when its sum is, so that few are held at once. */
export interface GiantStep {
  readonly first: number
  readonly write: () => Value
}

/**
 * The terms of out[t] = Σ diagonal d at t × in[t + d], for `sumRotated` to add up with its giant steps. `diagonalsOf`
 * gives the constant that holds a group's diagonals, and `babyOf` its operand, rotated by one of its offsets. Each term
 * is a product, for one level past the operand's own.
 */
export function diagonalTerms(
  math: Assembler,
  groups: readonly Group[],
  diagonalsOf: (group: Group) => Constant,
  babyOf: (group: Group, step: number) => Value,
): GiantStep[] {
  // All baby steps come first, so that those of one part are adjacent.
  const babies = new Map(
    groups.map((group) => [group, group.offsets.map((step) => math.rescale(babyOf(group, step)))]),
  )
  return runsOf(groups).map((run) => {
    const [group] = run
    const values = run.flatMap((each) => babies.get(each) as Value[])
    const rows = run.flatMap((each) => each.rows ?? each.offsets)
    const write = (): Value =>
      math.multiplyDiagonals(values, diagonalsOf(group), group.rows ? 0 : group.first, rows)
    return { first: group.first, write }
  })
}

/** The sum of one or more terms, each rotated by its `first`. */
export function sumRotated(math: Assembler, terms: readonly GiantStep[], rotate: Rotate): Value {
  const own = listsBy(terms.map((term) => [term.first, term]))
  const parents = parentsOf(
    [...own.keys()].sort((a, b) => a - b),
    math.keyedSteps,
  )
  const children = listsBy(Array.from(parents, ([child, parent]) => [parent, child]))
  const sumAt = (first: number): Value => {
    const parts = [
      ...(children.get(first) ?? []).map((child) => () => rotate(sumAt(child), child - first)),
      ...(own.get(first) ?? []).toReversed().map(({ write }) => write),
    ]
    return parts.slice(1).reduce((total, part) => math.add(total, part()), parts[0]())
  }
  return sumAt(0)
}

function listsBy<Item>(entries: readonly (readonly [number, Item])[]): Map<number, Item[]> {
  const lists = new Map<number, Item[]>()
  for (const [key, item] of entries) if (!lists.get(key)?.push(item)) lists.set(key, [item])
  return lists
}

/**
 * Joins the groups that share a table and a giant step, since a table holds the diagonals of all the operand's parts
 * and they can be one sum.
 */
function runsOf(groups: readonly Group[]): Group[][] {
  const runs: Group[][] = []
  for (const [at, group] of groups.entries()) {
    if (group.rows && group.first === groups[at - 1]?.first) runs[runs.length - 1].push(group)
    else runs.push([group])
  }
  return runs
}
