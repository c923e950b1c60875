// Small ONNX graphs through the importer, with ONNX Runtime's second opinion.

import { expect } from 'vitest'
import { nodesOf } from '../../compiler/graph/graph.js'
import { inputWidth } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { importOnnx } from '../../compiler/import/import.js'
import { OnnxGraph, scattered } from './onnx.js'

export type Shape = (number | string)[]
export type Build = (g: OnnxGraph, x: string) => string

export function encode(shape: Shape, build: Build, fields = {}) {
  const graph = new OnnxGraph(shape)
  return graph.encode(build(graph, graph.input), fields)
}

export const inputsFor = ({ network }) =>
  [1, 2, 3, 4].map((seed) => scattered(inputWidth(network), seed).map((value) => 3 * value))

/** Each linear map's width, and after it `^2` for a square, `f` for any other function or `*` for a product. */
function outline(network) {
  const signOf = ({ kind, width, function: applied }) => {
    if (kind !== 'elementwise') return kind === 'linear' ? ` ${width}` : '*'
    return applied.kind === 'powers' ? `^${applied.coefficients.length - 1}` : 'f'
  }
  return nodesOf(network).slice(1).map(signOf).join('').trim()
}

export function importer(write) {
  const read = (shape: Shape, build: Build, fields = {}) =>
    importOnnx(write('model/net.onnx', encode(shape, build, fields)))
  return {
    read,
    /** The network's outline, once ONNX Runtime has agreed with it. */
    async checked(shape: Shape, build: Build, fields = {}) {
      const model = await read(shape, build, fields)
      expect(await checkAgainstRuntime(model, inputsFor(model))).toBeLessThan(1e-2)
      return outline(model.network)
    },
  }
}
