// `weights.bin`, the same in both formats: each layer's weights, bias and activation, as little-endian float32.

import { z } from 'zod'
import type { Graph } from '../graph/graph.js'
import { layersOf, networkOf } from '../graph/network.js'

export const WEIGHTS_FILE = 'weights.bin'

const size = z.int().positive()
export const layerShapes = z
  .array(z.object({ inputs: size, outputs: size, activationTerms: z.int().min(0) }))
  .min(1)

type LayerShapes = z.infer<typeof layerShapes>

export function encodeWeights(network: Graph): { shapes: LayerShapes; bytes: Uint8Array } {
  const layers = layersOf(network)
  const arrays = layers.flatMap(({ weights, bias, activation = [] }) => [weights, bias, ...activation])
  return {
    shapes: layers.map(({ inputs, outputs, activation = [] }) => ({
      inputs,
      outputs,
      activationTerms: activation.length,
    })),
    bytes: Buffer.concat(arrays.map((values) => new Uint8Array(new Float32Array(values).buffer))),
  }
}

export function decodeWeights(shapes: LayerShapes, bytes: Uint8Array): Graph {
  let rest = new Float32Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 2)
  const take = (count: number): Float64Array => {
    if (count > rest.length) throw new Error(`${WEIGHTS_FILE} is cut short`)
    const values = new Float64Array(rest.subarray(0, count))
    rest = rest.subarray(count)
    return values
  }
  return networkOf(
    shapes.map(({ inputs, outputs, activationTerms }) => ({
      inputs,
      outputs,
      weights: take(inputs * outputs),
      bias: take(outputs),
      ...(activationTerms > 0 && {
        activation: Array.from({ length: activationTerms }, () => take(outputs)),
      }),
    })),
  )
}
