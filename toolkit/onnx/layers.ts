// From the expressions for the logits to dense layers.

import type { Layer } from '../../engine/graph/network.js'
import type { Algebra, Cell, Polynomial } from './algebra.js'
import { assertWithin, MAX_TENSOR_VALUES } from './limits.js'

export function denseLayers(algebra: Algebra, features: number, logits: readonly Cell[]): Layer[] {
  // A sum of one term puts an identity layer after a last activation, and changes nothing else.
  const outputs = logits.map((logit) => algebra.dot([logit], [1]))
  const depths = new Set(outputs.flatMap((cell) => (typeof cell === 'number' ? [] : cell.unit.sum.depth)))
  if (depths.size === 0) throw new Error('its output does not depend on its input')
  if (depths.size > 1) throw new Error('its logits pass through different numbers of activations')
  const [depth] = depths

  const network: Layer[] = []
  let inputs = features
  for (const layer of algebra.neurons.slice(0, depth)) {
    const neurons = [...layer.keys()]
    network.push({ ...affineMap(neurons, inputs), activation: activationOf(neurons) })
    inputs = neurons.length
  }
  network.push(affineMap(outputs, inputs))

  const numbers = network.flatMap(({ weights, bias, activation = [] }) => [weights, bias, ...activation])
  if (!numbers.every((values) => values.every(Number.isFinite)))
    throw new Error('its weights hold NaN or infinity, or it divides by zero')
  return network
}

function affineMap(rows: readonly Cell[], inputs: number): Layer {
  const outputs = rows.length
  assertWithin(
    `too many weights in a dense layer of ${outputs} × ${inputs}`,
    outputs * inputs,
    MAX_TENSOR_VALUES,
  )
  const weights = new Float64Array(outputs * inputs)
  const bias = Float64Array.from(rows, (row) => (typeof row === 'number' ? row : row.unit.bias))
  for (const [output, row] of rows.entries()) {
    if (typeof row === 'number') continue
    const { sum, scale } = row.unit
    for (const [k, source] of sum.sources.entries())
      weights[output * inputs + source] = scale * sum.weights[k]
  }
  return { inputs, outputs, weights, bias }
}

function activationOf(neurons: readonly Polynomial[]): Float64Array[] {
  const length = neurons.reduce((most, { coefficients }) => Math.max(most, coefficients.length), 0)
  return Array.from({ length }, (_, power) =>
    Float64Array.from(neurons, ({ coefficients }) => coefficients[power] ?? 0),
  )
}
