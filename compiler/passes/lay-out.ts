// Gives every tensor its layout.

import { usedSlots } from '../../engine/program/program.js'
import { classSlots } from '../circuits/phoenix.js'
import { type Graph, type Node, nodesOf, type Samples } from '../graph/graph.js'
import { isTokenOperator } from '../graph/token-operators.js'
import { BulkLayout } from '../layout/bulk.js'
import { CellLayout, oneCell, pairLayout, periodOfSamples } from '../layout/cells.js'
import type { Blocks, Layout } from '../layout/layout.js'
import { SampleLayout } from '../layout/samples.js'
import { TileLayout } from '../layout/tile.js'
import { keyedStepsOf, type PassConfig } from './config.js'

/** Noise has no layout: the server holds it in the clear, and it takes the slots of what it is added to. */
export type Layouts = ReadonlyMap<Node, Layout>

export function layOut(graph: Graph, config: PassConfig): Layouts {
  const { family, stride, babySteps, rows = 1 } = config
  const blocks = blocksOf(config)
  const choose = family.layoutsOf(graph, blocks, babySteps)
  const ofOneCopy = new Map<Node, Layout>()
  const layouts = new Map<Node, Layout>()
  for (const node of nodesOf(graph).filter(({ kind }) => kind !== 'noise' && kind !== 'variance')) {
    // Only a linear map moves units. A comparison's result stays where each class's first difference was.
    let one = ofOneCopy.get(node.operands[0]) as Layout
    if (node.kind === 'linear' && node.classes) one = pairLayout(node.classes, blocks.slots)
    else if (node.kind === 'input' || node.kind === 'linear') one = choose(node)
    else if (isTokenOperator(node)) one = choose(node, one)
    else if (['winner', 'score', 'mask'].includes(node.kind))
      one = new TileLayout(Int32Array.from(classSlots(node.width)), stride)
    else if (node.kind === 'gather' || node.kind === 'alternate') one = cellsOf(node, config)
    else if (!node.samples && (one instanceof CellLayout || ['cellMean', 'pairLosses'].includes(node.kind)))
      one = oneCell(node.width)
    ofOneCopy.set(node, one)
    const period =
      graph.kind === 'pick' && node.samples ? periodOf(node.samples, graph.width, config) : undefined
    const sampled =
      node.samples && !(one instanceof CellLayout) ? new SampleLayout(one, node.samples, blocks, period) : one
    layouts.set(node, rows > 1 ? new BulkLayout(sampled, rows) : sampled)
  }
  return layouts
}

/** Where the samples of these logits lie, once they are in cells. */
export function cellsOf({ width, samples }: Pick<Node, 'width' | 'samples'>, config: PassConfig): CellLayout {
  return new CellLayout(
    width,
    samples as Samples,
    blocksOf(config),
    periodOf(samples as Samples, width, config),
  )
}

function blocksOf(config: PassConfig): Blocks {
  const { parameters, rows, stride } = config
  return { slots: usedSlots(parameters, rows), stride, keyedSteps: keyedStepsOf(config) }
}

/**
 * The period of these samples' ciphertexts. They are split into short batches only with a virtual sample, whose network
 * is shallow enough that further batches need no refreshes of their own.
 */
function periodOf(samples: Samples, classes: number, config: PassConfig): number {
  const { smoothing, refresh, rows = 1 } = config
  const blocks = blocksOf(config)
  const maySplit = refresh && smoothing?.comparison.preselection === 'virtual'
  return periodOfSamples(
    samples,
    classes,
    blocks,
    maySplit ? refresh.periodicTrace.leastPeriod / rows : blocks.slots,
  )
}
