// A tree ensemble as a network (Nakandala et al., "A Tensor Compiler for Unified Machine Learning Prediction Serving",
// OSDI 2020). A step decides each distinct split. A linear map counts, for each path, the splits that go against it, and
// a polynomial that is 1 at 0 and 0 at every other count picks the paths that hold.
//
// A path here ends at a split and not at a leaf, and its weight is what taking that branch changes. So equal paths of
// different trees merge, and a split that is unsure costs no more than the jump across it.

import { largest } from '../../../engine/math/vectors.js'
import { elementwise } from '../../graph/graph.js'
import { chebyshevNodes, interpolate } from '../../math/chebyshev.js'
import { assertWithin, MAX_PATH_LENGTH, MAX_TREE_PATHS } from '../limits.js'
import type { Call } from '../operators/call.js'
import { type Cell, isSum, mapOf, scaled, shifted, unitOf } from './cell-expressions.js'
import { marginOf, type Split } from './splits.js'

/** A leaf has a weight for each target. */
export type Tree =
  | { readonly weights: readonly number[] }
  | { readonly split: Split; readonly holds: Tree; readonly fails: Tree }

interface Condition {
  readonly split: Split
  readonly holds: boolean
}

interface Path {
  readonly conditions: readonly Condition[]
  readonly weights: number[]
}

/** The sum of the trees, for each target. */
export function sumOfTrees(call: Call, features: readonly Cell[], trees: readonly Tree[]): Cell[] {
  const { algebra } = call.table
  // A column on which no tree splits may be missing too.
  for (const cell of features) call.table.imputed(cell, 0)
  const paths = pathsOf(trees)
  const splits = new Map(
    paths.flatMap(({ conditions }) => conditions.map(({ split }) => [keyOf(split), split])),
  )
  const margins = Array.from(splits.values(), (split) => marginOf(call, features, split))
  if (!margins.some(isSum)) throw new Error('its trees do not depend on their input')
  const steps = elementwise(mapOf(margins), { kind: 'step' })
  const units = new Map(Array.from(splits.keys(), (key, unit) => [key, unitOf(steps, unit)]))

  const longest = largest(paths.map(({ conditions }) => conditions.length))
  assertWithin('too many splits on the way to a leaf', longest, MAX_PATH_LENGTH)
  const misses = paths.map(({ conditions }) =>
    shifted(
      algebra.dot(
        conditions.map(({ split }) => units.get(keyOf(split)) as Cell),
        conditions.map(({ holds }) => (holds ? -1 : 1)),
      ),
      conditions.filter(({ holds }) => holds).length,
    ),
  )
  const taken =
    longest > 1 ? whereZero(misses, longest) : misses.map((count) => shifted(scaled(count, -1), 1))
  return baseOf(trees[0]).map((_, target) =>
    shifted(
      algebra.dot(
        taken,
        paths.map(({ weights }) => weights[target]),
      ),
      trees.reduce((total, tree) => total + baseOf(tree)[target], 0),
    ),
  )
}

/**
 * Gives 1 for a count of 0, and 0 for the counts from 1 to `most`. The polynomial is Π (1 − count / k), which stays
 * within ±1 in between.
 */
function whereZero(counts: readonly Cell[], most: number): Cell[] {
  const isZero = (x: number): number =>
    Array.from({ length: most }, (_, k) => 1 - (most * (1 - x)) / 2 / (k + 1)).reduce((a, b) => a * b)
  const series = interpolate(chebyshevNodes(most + 1).map(isZero))
  const centred = mapOf(counts.map((count) => shifted(scaled(count, -2 / most), 1)))
  const picked = elementwise(centred, { kind: 'chebyshev', series })
  return counts.map((_, unit) => unitOf(picked, unit))
}

/** What a tree gives when every split fails. */
function baseOf(tree: Tree): readonly number[] {
  return 'weights' in tree ? tree.weights : baseOf(tree.fails)
}

function pathsOf(trees: readonly Tree[]): Path[] {
  const paths = new Map<string, Path>()
  let visits = 0
  const visit = (tree: Tree, before: readonly Condition[]): void => {
    if ('weights' in tree) return
    assertWithin('too many splits in its trees', ++visits, MAX_TREE_PATHS)
    const conditions = narrowed(before, { split: tree.split, holds: true })
    const key = conditions
      .map(({ split, holds }) => `${keyOf(split)} ${holds}`)
      .sort()
      .join()
    const [to, from] = [baseOf(tree.holds), baseOf(tree.fails)]
    const earlier = paths.get(key)?.weights
    paths.set(key, {
      conditions,
      weights: to.map((weight, target) => weight - from[target] + (earlier?.[target] ?? 0)),
    })
    visit(tree.holds, conditions)
    visit(tree.fails, narrowed(before, { split: tree.split, holds: false }))
  }
  for (const tree of trees) visit(tree, [])
  return [...paths.values()].filter(({ weights }) => weights.some((weight) => weight !== 0))
}

function keyOf({ feature, test, values, holdsIfMissing }: Split): string {
  return [feature, test, values, holdsIfMissing].join(' ')
}

/** Adds a condition, and drops the earlier ones that it implies. */
function narrowed(conditions: readonly Condition[], next: Condition): Condition[] {
  return [...conditions.filter((earlier) => !implies(next, earlier)), next]
}

function implies({ split, holds }: Condition, other: Condition): boolean {
  const { feature, test, values, holdsIfMissing } = other.split
  if (test === 'among' || split.feature !== feature || split.test !== test || holds !== other.holds)
    return false
  const isFloor = (test === 'atLeast') === holds
  const isTighter = isFloor ? split.values[0] >= values[0] : split.values[0] <= values[0]
  return isTighter && (split.holdsIfMissing !== holds || holdsIfMissing === holds)
}
