// The owner's network: a graph of linear maps, each but the last followed by a polynomial.

import { multiplyVector } from '../math/matrix.js'
import {
  type Affine,
  elementwise,
  type Graph,
  linear,
  type Node,
  type NodeOf,
  node,
  nodesOf,
} from './graph.js'

export interface Layer extends Affine {
  /** `activation[k][unit]` multiplies the unit's k-th power. The last layer has none. */
  readonly activation?: readonly Float64Array[]
}

/** Sees what goes into the activation of each hidden layer. */
export type Watch = (layer: number, values: Float64Array) => void

export function networkOf(layers: readonly Layer[]): Graph {
  return layers.reduce<Node>(
    (values, { activation, ...map }) => {
      const mapped = linear(values, map)
      return activation ? elementwise(mapped, { kind: 'powers', coefficients: activation }) : mapped
    },
    node({ kind: 'input', width: layers[0].inputs }),
  )
}

export function layersOf(network: Graph): Layer[] {
  const layers: Layer[] = []
  for (const each of nodesOf(network).slice(1)) {
    if (each.kind === 'linear') layers.push(each.map)
    else if (each.kind === 'elementwise' && each.function.kind === 'powers') {
      layers.push({ ...(layers.pop() as Layer), activation: each.function.coefficients })
    } else throw new Error(`A network has no ${each.kind} node.`)
  }
  return layers
}

/** The one linear map that reads the input. */
export function firstLayerOf(network: Graph): NodeOf<'linear'> {
  return nodesOf(network)[1] as NodeOf<'linear'>
}

/** A single logit means two classes: class 1 when it is positive. */
export function classCount(network: Graph): number {
  return Math.max(2, network.width)
}

export function applyAffine(map: Affine, input: ArrayLike<number>): Float64Array {
  const result = multiplyVector(map, input)
  for (let output = 0; output < map.outputs; output++) result[output] += map.bias[output]
  return result
}

function applyPowers(coefficients: readonly Float64Array[], values: Float64Array): Float64Array {
  const result = new Float64Array(values.length)
  for (let power = coefficients.length - 1; power >= 0; power--) {
    const terms = coefficients[power]
    for (let unit = 0; unit < values.length; unit++) result[unit] = result[unit] * values[unit] + terms[unit]
  }
  return result
}

/** A network in plain arithmetic. */
export class PlainNetwork {
  readonly layers: readonly Layer[]
  readonly first: Affine

  constructor(network: Graph) {
    this.layers = layersOf(network)
    this.first = this.layers[0]
  }

  logits(input: ArrayLike<number>): Float64Array {
    return this.logitsAfter(applyAffine(this.first, input))
  }

  /** Given what the first linear map gave, so that noisy copies of one input can share it. */
  logitsAfter(first: Float64Array, watch?: Watch): Float64Array {
    return this.layers.reduce((values, layer, index) => {
      const mapped = index === 0 ? values : applyAffine(layer, values)
      if (!layer.activation) return mapped
      watch?.(index, mapped)
      return applyPowers(layer.activation, mapped)
    }, first)
  }
}
