// Gives every tensor its slots. A ciphertext is cut into blocks of `stride` slots, one for each sample.

import { runLengths } from '../../engine/math/vectors.js'
import type { Pattern } from '../../engine/program/program.js'
import type { Graph, Node, Samples } from '../graph/graph.js'
import type { Recipe } from './recipe.js'
import { tilesOf } from './tiles.js'
import { windowsOf } from './windows.js'

export interface Layout {
  readonly slots: number
  readonly stride: number
  readonly tiled: boolean
  /** One for each of a tensor's parts, up to the comparisons. After them, class c is at `classSlots[c]` of its block. */
  readonly patterns: ReadonlyMap<Node, readonly Pattern[]>
}

/** The samples that share one ciphertext. */
export interface Batch {
  readonly first: number
  readonly count: number
  /** The mean's row takes block 0, and the samples follow it. */
  readonly afterMean: boolean
}

export function layOut(
  graph: Graph,
  slots: number,
  { stride, tiled = false }: Pick<Recipe, 'stride' | 'tiled'>,
): Layout {
  return { slots, stride, tiled, patterns: tiled ? tilesOf(graph, slots, stride) : windowsOf(graph, stride) }
}

/** The slot of each class within a block: the first of its differences. */
export function classSlots(classes: number): number[] {
  return Array.from({ length: classes }, (_, index) => index * (classes - 1))
}

/** As few ciphertexts as hold the samples, filled alike, so that they can be added up before they are counted. */
export function batchesOf(
  { count, afterMean }: Samples,
  { slots, stride }: Pick<Layout, 'slots' | 'stride'>,
): Batch[] {
  const capacity = Math.floor(slots / stride)
  const size = Math.ceil(count / Math.ceil((count + Number(afterMean)) / capacity))
  const leading = Math.min(size, capacity - Number(afterMean))
  return [
    { first: 0, count: leading, afterMean },
    ...runLengths(count - leading, size).map((length, run) => ({
      first: leading + run * size,
      count: length,
      afterMean: false,
    })),
  ]
}
