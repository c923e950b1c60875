// Gives every tensor its slots. A ciphertext is cut into blocks of `stride` slots, one for each sample.
//
// The input and the first layer's outputs are the same for all samples, and repeat across the whole ciphertext with a
// power-of-two period. A later layer's output reads the run of slots that starts at its own and holds each input once.
// So each layer fills a shorter stretch of the block than the one before, and none reads past the block's end.

import { type Graph, type Node, nodesOf, readersOf, type Samples } from '../graph/graph.js'
import { firstLayerOf } from '../graph/network.js'
import { nextPowerOfTwo, runLengths } from '../math/vectors.js'
import type { Pattern } from '../program/program.js'

export interface Layout {
  readonly slots: number
  readonly stride: number
  /** Up to the comparisons. After them, class c is at `classSlots[c]` of its block. */
  readonly patterns: ReadonlyMap<Node, Pattern>
}

/** The samples that share one ciphertext. */
export interface Batch {
  readonly first: number
  readonly count: number
  /** The mean's row takes block 0, and the samples follow it. */
  readonly afterMean: boolean
}

export function layOut(graph: Graph, slots: number, stride: number): Layout {
  const reaches = reachesOf(graph)
  const patterns = new Map<Node, Pattern>()
  for (const node of nodesOf(graph)) {
    const cycle = cycleOf(node)
    const inherited = patterns.get(node.operands[0])
    if (isShared(node)) patterns.set(node, { units: node.width, cycle, stride: cycle, reach: cycle })
    else if (node.kind === 'linear') {
      patterns.set(node, { units: node.width, cycle, stride, reach: reaches.get(node) as number })
    } else if (inherited?.units === node.width) {
      // What is added to a tensor, such as noise, takes its slots too.
      for (const alike of [node, ...node.operands.filter((from) => !patterns.has(from))])
        patterns.set(alike, inherited)
    }
  }
  return { slots, stride, patterns }
}

/** The slots that one sample needs. */
export function leastStride(graph: Graph): number {
  return reachesOf(graph).get(firstLayerOf(graph)) as number
}

/** The slot of each class within a block: the first of its differences. */
export function classSlots(classes: number): number[] {
  return Array.from({ length: classes }, (_, index) => index * (classes - 1))
}

/** As few ciphertexts as hold the samples, filled alike, so that they can be added up before they are counted. */
export function batchesOf(
  { count, afterMean }: Samples,
  { slots, stride }: Omit<Layout, 'patterns'>,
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

function isShared({ kind, operands }: Node): boolean {
  return kind === 'input' || (kind === 'linear' && operands[0].kind === 'input')
}

/** The slots in which a tensor's values come round once. */
function cycleOf(node: Node): number {
  if (isShared(node)) return nextPowerOfTwo(node.width)
  return node.kind === 'linear' || node.operands[0]?.width !== node.width
    ? node.width
    : cycleOf(node.operands[0])
}

/** The slots of a block that each tensor must fill for those that read it. */
function reachesOf(graph: Graph): Map<Node, number> {
  const reaches = new Map<Node, number>()
  for (const [node, readers] of [...readersOf(graph)].reverse()) {
    const cycle = cycleOf(node)
    const demands = readers.map(
      (reader) => (reaches.get(reader) as number) + (reader.kind === 'linear' ? cycle - 1 : 0),
    )
    reaches.set(node, Math.max(cycle, ...demands))
  }
  return reaches
}
