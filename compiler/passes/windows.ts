// The layout of a chain of dense layers, each in one ciphertext. It has the fewest diagonals, and needs no rotation
// to the right.
//
// The input and the first layer's outputs are the same for all samples, and repeat across the whole ciphertext with a
// power-of-two period. A later layer's output reads the run of slots that starts at its own and holds each input once.
// So each layer fills a shorter stretch of the block than the one before, and none reads past the block's end.

import { nextPowerOfTwo } from '../../engine/math/vectors.js'
import type { Window } from '../../engine/program/program.js'
import { type Graph, type Node, nodesOf, readersOf } from '../graph/graph.js'
import { firstLayerOf } from '../graph/network.js'

export function windowsOf(graph: Graph, stride: number): Map<Node, Window[]> {
  const reaches = reachesOf(graph)
  const windows = new Map<Node, Window[]>()
  for (const node of nodesOf(graph)) {
    const cycle = cycleOf(node)
    const inherited = windows.get(node.operands[0])
    if (isShared(node)) windows.set(node, [{ units: node.width, cycle, stride: cycle, reach: cycle }])
    else if (node.kind === 'linear') {
      windows.set(node, [{ units: node.width, cycle, stride, reach: reaches.get(node) as number }])
    } else if (inherited?.[0].units === node.width) {
      // What is added to a tensor, such as noise, takes its slots too.
      for (const alike of [node, ...node.operands.filter((from) => !windows.has(from))])
        windows.set(alike, inherited)
    }
  }
  return windows
}

/** The slots that one sample needs. */
export function leastStride(graph: Graph): number {
  return reachesOf(graph).get(firstLayerOf(graph)) as number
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
