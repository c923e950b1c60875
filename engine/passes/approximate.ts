// From the owner's network to a graph that fixed-point arithmetic can run. Every constant that can be folded into
// the weights is, since each one left outside would cost a level: the client's packing, each unit's gain, and an
// activation's constant and leading terms.

import { forFeature, type Packing } from '../../common/models/description.js'
import {
  type Affine,
  elementwise,
  type Graph,
  linear,
  mapOutputs,
  type Node,
  node,
  type Powers,
} from '../graph/graph.js'
import { applyAffine, layersOf } from '../graph/network.js'
import { sum, tabulate } from '../math/vectors.js'
import type { Conditioning } from './recipe.js'

/** The owner's value of each unit is `offset + factor × this graph's`. */
interface Units {
  readonly offset: Float64Array
  readonly factor: Float64Array
}

/** The result takes the packed input and gives the same logits. Its activations have no constant term. */
export function approximate(network: Graph, packing: Packing, hidden: readonly Conditioning[]): Graph {
  const layers = layersOf(network)
  const { inputs: width } = layers[0]
  let graph: Node = node({ kind: 'input', width })
  let units: Units = {
    offset: tabulate(width, (feature) => forFeature(packing.offset, feature)),
    factor: tabulate(width, (feature) => 1 / forFeature(packing.gain, feature)),
  }
  for (const [index, { activation, ...layer }] of layers.entries()) {
    const map = readingUnits(layer, units)
    if (!activation) return linear(graph, map)
    const { gains } = hidden[index]
    const scaled = mapOutputs(map, (values) => values.map((value, unit) => value * gains[unit]))
    const folded = foldActivation(activation, hidden[index])
    graph = elementwise(linear(graph, scaled), folded.powers)
    units = folded.units
  }
  throw new Error('A network ends in a linear map.')
}

function readingUnits(map: Affine, { offset, factor }: Units): Affine {
  const weights = map.weights.map((weight, at) => weight * factor[at % map.inputs])
  return { ...map, weights, bias: applyAffine(map, offset) }
}

function foldActivation(
  original: readonly Float64Array[],
  { gains, monic }: Conditioning,
): { powers: Powers; units: Units } {
  const scaled = original.map((terms, power) =>
    terms.map((term, unit) => (power ? term / gains[unit] ** power : 0)),
  )
  const factor = monic
    ? scaled[scaled.length - 1]
    : tabulate(gains.length, (unit) => sum(scaled.map((terms) => Math.abs(terms[unit]))))
  // A factor of 0 marks a constant unit, which the next layer then ignores.
  const coefficients = scaled.map((terms) =>
    terms.map((term, unit) => (factor[unit] ? term / factor[unit] : 0)),
  )
  return { powers: { kind: 'powers', coefficients, monic }, units: { offset: original[0], factor } }
}
