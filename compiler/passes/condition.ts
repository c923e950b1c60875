// Turns the compiled network into a graph that fixed-point arithmetic can run. Every constant that can be folded into
// the weights is, since each one left outside would cost a level: the client's packing, each unit's gain, and a low
// polynomial's constant and leading terms.

import { forFeature, type Packing } from '../../common/models/description.js'
import { multiplyVector } from '../../engine/math/matrix.js'
import { sum, tabulate } from '../../engine/math/vectors.js'
import { activationsOf, elementwise, type Graph, type Node, nodesOf, type Powers } from '../graph/graph.js'
import { applyAffine, copiesInput, firstLayerOf } from '../graph/network.js'
import { inUnits, type Replacement, type Units, uniformUnits } from '../graph/units.js'
import type { Conditioning, PassConfig } from './config.js'

/** The result takes the packed input and gives `resultGain` times the logits. Its powers have no constant term. */
export function condition(
  network: Graph,
  { packing, hidden, resultGain = 1 }: Pick<PassConfig, 'packing' | 'hidden' | 'resultGain'>,
): Graph {
  const [input] = nodesOf(network)
  const units = new Map<Node, Units>([
    [input, packedUnits(input.width, packing)],
    [network, uniformUnits(network.width, 1 / resultGain)],
  ])
  if (copiesInput(network)) units.set(firstLayerOf(network), copiedUnits(network, packing))
  const replacements = new Map<Node, Replacement>()
  for (const [layer, activation] of activationsOf(network, 'powers').entries()) {
    const { gains } = hidden[layer]
    const folded = foldActivation(activation.function.coefficients, hidden[layer])
    const factor = Float64Array.from(gains, (gain) => 1 / gain)
    units.set(activation.operands[0], { offset: new Float64Array(gains.length), factor })
    units.set(activation, folded.units)
    replacements.set(activation, (operand) => elementwise(operand, folded.powers))
  }
  return inUnits(network, units, replacements)
}

function packedUnits(width: number, { offset, gain }: Packing): Units {
  return {
    offset: tabulate(width, (feature) => forFeature(offset, feature)),
    factor: tabulate(width, (feature) => 1 / forFeature(gain, feature)),
  }
}

/**
 * The units of a first layer that only copies the input. It stays as it is packed: on one scale for all features, the
 * small ones would be lost in the noise.
 */
function copiedUnits(network: Graph, packing: Packing): Units {
  const { map, width } = firstLayerOf(network)
  const { offset, factor } = packedUnits(width, packing)
  return {
    offset: applyAffine(map, [offset]),
    factor: multiplyVector(map.matrices[0], factor).map((span) => span || 1),
  }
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
