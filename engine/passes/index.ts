// The passes in their order, from a network and a recipe to a draft. `assignKeys` makes that a program.

import type { Draft } from '../circuits/assembler.js'
import type { Graph } from '../graph/graph.js'
import { usedSlots } from '../program/program.js'
import { approximate } from './approximate.js'
import { certify } from './certify.js'
import { emit } from './emit.js'
import { interleave } from './interleave.js'
import { type Layout, layOut } from './lay-out.js'
import { type Levels, placeLevels } from './place-levels.js'
import type { Recipe } from './recipe.js'

/** What each pass made. */
export interface Lowering {
  readonly approximated: Graph
  readonly certified: Graph
  readonly layout: Layout
  readonly levels: Levels
  readonly draft: Draft
}

export function lower(network: Graph, recipe: Recipe): Lowering {
  const { smoothing } = recipe
  const approximated = approximate(network, recipe.packing, recipe.hidden)
  const certified = smoothing
    ? certify(approximated, smoothing.certificate, smoothing.comparison)
    : approximated
  return { approximated, certified, ...toCiphertexts(certified, recipe) }
}

export function toCiphertexts(graph: Graph, recipe: Recipe): Pick<Lowering, 'layout' | 'levels' | 'draft'> {
  const layout = layOut(graph, usedSlots(recipe.parameters), recipe.stride)
  const levels = placeLevels(graph, recipe.resultPrimes, recipe.mostPrimes)
  return { layout, levels, draft: interleave(emit(graph, layout, levels, recipe)) }
}
