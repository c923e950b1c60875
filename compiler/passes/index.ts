// The passes in their order, from a compiled network and a recipe to a draft. `assignKeys` makes that a program.

import { sum } from '../../engine/math/vectors.js'
import { usedSlots } from '../../engine/program/program.js'
import type { Draft } from '../circuits/assembler.js'
import type { Graph, Node } from '../graph/graph.js'
import { certify } from './certify.js'
import { condition } from './condition.js'
import { emit } from './emit.js'
import { interleave } from './interleave.js'
import { batchesOf, type Layout, layOut } from './lay-out.js'
import { depthOf, type Levels, placeLevels } from './place-levels.js'
import type { Recipe } from './recipe.js'

/** Where each tensor lies and at which level. It is quick to make, whatever the program will cost. */
export interface Placement {
  readonly conditioned: Graph
  readonly certified: Graph
  readonly layout: Layout
  readonly levels: Levels
}

/** What each pass made. */
export interface Lowering extends Placement {
  readonly draft: Draft
}

export function lower(network: Graph, recipe: Recipe, placement = place(network, recipe)): Lowering {
  return { ...placement, draft: draftOf(placement.certified, recipe, placement) }
}

export function place(network: Graph, recipe: Recipe): Placement {
  const { smoothing } = recipe
  const conditioned = condition(network, recipe)
  const certified = smoothing
    ? certify(conditioned, smoothing.certificate, smoothing.comparison)
    : conditioned
  return { conditioned, certified, ...slotsAndLevels(certified, recipe) }
}

export function draftOf(
  graph: Graph,
  recipe: Recipe,
  { layout, levels } = slotsAndLevels(graph, recipe),
): Draft {
  return interleave(emit(graph, layout, levels, recipe))
}

export function ciphertextsOf(node: Node, { layout }: Placement): number {
  return (
    (layout.patterns.get(node)?.length ?? 1) * (node.samples ? batchesOf(node.samples, layout).length : 1)
  )
}

/** The ciphertexts that are refreshed, and those that go through a polynomial. */
export function ciphertextCounts(placement: Placement): { refreshes: number; polynomials: number } {
  const { levels } = placement
  const count = (applies: (node: Node) => unknown): number =>
    sum([...levels.keys()].filter(applies).map((node) => ciphertextsOf(node, placement)))
  return {
    refreshes: count((node) => levels.get(node)?.refreshTo),
    polynomials: count((node) => node.kind === 'elementwise' && depthOf(node) > 0),
  }
}

function slotsAndLevels(graph: Graph, recipe: Recipe): Pick<Placement, 'layout' | 'levels'> {
  return {
    layout: layOut(graph, usedSlots(recipe.parameters, recipe.rows), recipe),
    levels: placeLevels(graph, recipe.resultPrimes, recipe.mostPrimes),
  }
}
