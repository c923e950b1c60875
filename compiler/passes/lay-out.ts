// Gives every tensor its layout.

import { usedSlots } from '../../engine/program/program.js'
import { classSlots } from '../circuits/phoenix.js'
import { type Graph, type Node, nodesOf } from '../graph/graph.js'
import { BulkLayout } from '../layout/bulk.js'
import type { Layout } from '../layout/layout.js'
import { SampleLayout } from '../layout/samples.js'
import { TileLayout } from '../layout/tile.js'
import type { PassConfig } from './config.js'

/** Noise has none: the server holds it in the clear, and it takes the slots of what it is added to. */
export type Layouts = ReadonlyMap<Node, Layout>

export function layOut(graph: Graph, config: PassConfig): Layouts {
  const { parameters, family, stride, babySteps, rows = 1 } = config
  const blocks = { slots: usedSlots(parameters, rows), stride }
  const choose = family.layoutsOf(graph, blocks, babySteps)
  const ofOneCopy = new Map<Node, Layout>()
  const layouts = new Map<Node, Layout>()
  for (const node of nodesOf(graph).filter(({ kind }) => kind !== 'noise' && kind !== 'variance')) {
    // Only a linear map moves units. A comparison's result stays where each class's first difference was.
    let one = ofOneCopy.get(node.operands[0]) as Layout
    if (node.kind === 'input' || node.kind === 'linear') one = choose(node)
    else if (['winner', 'score', 'mask'].includes(node.kind))
      one = new TileLayout(Int32Array.from(classSlots(node.width)), stride)
    ofOneCopy.set(node, one)
    const sampled = node.samples ? new SampleLayout(one, node.samples, blocks) : one
    layouts.set(node, rows > 1 ? new BulkLayout(sampled, rows) : sampled)
  }
  return layouts
}
