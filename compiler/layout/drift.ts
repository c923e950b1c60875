// A convolution also reads pixels before its own, so putting its result back in place would take a rotation to the right,
// in several hops. So the result stays where the first giant step finds it, and each image of a network lies a little
// further round its ciphertext than the one before.

import { leastBy } from '../../engine/math/vectors.js'
import { type Graph, type Node, nodesOf, originOf } from '../graph/graph.js'
import type { Layout } from './layout.js'
import type { TileLayout } from './tile.js'

/** `inPlace` gives each tensor's tiles before they drift. Nodes are asked for in order. */
export function withDrift(graph: Graph, inPlace: (node: Node) => TileLayout): (node: Node) => Layout {
  // The result is read in place, and so are tensors that meet slot by slot.
  const meeting = nodesOf(graph)
    .filter(({ kind }) => kind !== 'linear')
    .map(({ operands }) => new Set(operands.map(originOf)))
  const fixed = new Set([
    originOf(graph),
    ...meeting.flatMap((origins) => (origins.size > 1 ? [...origins] : [])),
  ])
  const layouts = new Map<Node, TileLayout>()
  return (node) => {
    let layout = inPlace(node)
    if (node.kind === 'linear' && node.map.grid && !fixed.has(node)) {
      const { matrices } = node.map
      const widest = leastBy([...matrices.keys()], (operand) => -matrices[operand].weights.length)
      const from = layouts.get(originOf(node.operands[widest]))
      const first = from && layout.productFrom(from, matrices[widest]).schedule[0].at(0)?.first
      if (first) layout = layout.turnedBy(first)
    }
    layouts.set(node, layout)
    return layout
  }
}
