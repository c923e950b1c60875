// Smoothing noise is added on the server, where it cannot reach what the client has computed. So under a certificate
// the edges of a noisy column's bins become steps in the network, as a tree's splits are.

import { extraWidth } from '../../../common/models/columns.js'
import { type Column, forFeature, type Noise } from '../../../common/models/description.js'
import { noiseSizes } from '../../../common/models/noise.js'
import { elementwise, type Graph, node, nodesOf, replaced } from '../../graph/graph.js'
import { fuse, withOneFirstLayer } from '../../passes/fuse.js'
import type { ImportedModel } from '../import.js'
import { type Cell, CellAlgebra, mapOf, shifted, unitOf } from './cell-expressions.js'
import { slackAt } from './splits.js'

/** A missing number must pass no edge, so it is placed this many times the noise's size below each. */
const MISSING_DISTANCE = 8

type Binned = Pick<ImportedModel, 'network' | 'within'> & { readonly columns?: readonly Column[] }

export function withSmoothedBins<Pipeline extends Binned>(pipeline: Pipeline, noise: Noise): Pipeline {
  const { columns = [], within } = pipeline
  const sizes = noiseSizes(noise)
  const isMoved = ({ transforms, categories }: Column, feature: number): boolean =>
    forFeature(sizes, feature) > 0 &&
    categories.length === 0 &&
    Boolean(transforms?.every(({ kind }) => kind === 'threshold'))
  if (!columns.some(isMoved)) return pipeline

  const kept = columns.map((column, feature) => {
    const { transforms: _, ...plain } = column
    return isMoved(column, feature) ? plain : column
  })
  const input = node({
    kind: 'input',
    shape: [kept.reduce((width, column) => width + 1 + extraWidth(column), 0)],
  })
  const algebra = new CellAlgebra()
  const margins: Cell[] = []
  // For each value of the row as it was encoded, its unit of the new input, or else its margin.
  const sources: ({ unit: number } | { margin: number })[] = columns.map((_, unit) => ({ unit }))
  let next = columns.length
  for (const [feature, column] of columns.entries()) {
    for (let left = extraWidth(kept[feature]); left > 0; left--) sources.push({ unit: next++ })
    for (const edge of (isMoved(column, feature) && column.transforms) || []) {
      if (edge.kind !== 'threshold') continue
      const units = [feature, ...(column.takesMissing ? [next - 1] : [])].map((unit) => unitOf(input, unit))
      const number = algebra.dot(units, [1, edge.at - MISSING_DISTANCE * forFeature(sizes, feature)])
      sources.push({ margin: margins.push(shifted(number, slackAt(edge.at) - edge.at)) - 1 })
    }
  }
  const steps = elementwise(mapOf(margins), { kind: 'step' })
  const row = mapOf(
    sources.map((source) => ('unit' in source ? unitOf(input, source.unit) : unitOf(steps, source.margin))),
  )
  const moved = (network: Graph): Graph =>
    withOneFirstLayer(fuse(replaced(network, nodesOf(network)[0], row)))
  return {
    ...pipeline,
    network: moved(pipeline.network),
    within: within && ((bounds) => moved(within(bounds))),
    columns: kept,
  }
}
