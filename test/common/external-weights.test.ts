// An encoder's large weights reach ONNX Runtime as external data, which must change none of its values.

import fc from 'fast-check'
import { expect, test } from 'vitest'
import { withExternalWeights } from '../../common/onnx/external-weights.js'
import { decodeModel, recordOf } from '../../common/onnx/protobuf.js'
import { openSession } from '../../common/onnx/runtime.js'
import { OnnxGraph, scattered } from '../support/onnx.js'

const WIDTH = 160
const input = { data: scattered(WIDTH, 0), shape: [1, WIDTH] }

/** Two layers, each with a large matrix and a small bias. `fields` are added to every tensor. */
function network(seed, fields = {}) {
  const graph = new OnnxGraph([1, WIDTH])
  const layer = (x, at) =>
    graph.op('Gemm', [x, graph.floats([WIDTH, WIDTH], scattered(WIDTH ** 2, at)), graph.floats([WIDTH])])
  const output = layer(layer(graph.input, seed), seed + 0.5)
  for (const tensor of graph.tensors) Object.assign(tensor, fields)
  return graph.encode(output)
}

async function outputOf(source) {
  const session = await openSession(source)
  return (await session.run(input).finally(session.close)).data
}

const external = (file) => withExternalWeights(file, 'The encoder')

test.each([
  ['no location', {}],
  ['the default location, as onnx.load leaves it', { dataLocation: 0 }],
])('large weights that state %s are not copied, and give the same values', async (_, fields) => {
  const file = network(1, fields)
  const source = external(file)
  expect(source.bytes.length).toBeLessThan(file.length / 50)
  expect(await outputOf(source)).toEqual(await outputOf({ bytes: file }))
})

test('models that open at once keep their own weights', async () => {
  const files = [network(1), network(2), network(3)]
  const expected = []
  for (const bytes of files) expected.push(await outputOf({ bytes }))
  expect(await Promise.all(files.map(external).map(outputOf))).toEqual(expected)
})

test('each tensor keeps its bytes, wherever the file lies in its buffer', () => {
  const size = fc.oneof(fc.nat(200), fc.integer({ min: 2 ** 16 - 2, max: 2 ** 16 + 2 }))
  fc.assert(
    fc.property(fc.array(size, { maxLength: 5 }), fc.nat(9), (sizes, shift) => {
      const graph = new OnnxGraph([1])
      const contents = sizes.map((length, at) => Buffer.alloc(length, `tensor ${at}`))
      for (const rawData of contents) graph.tensor({ dims: [rawData.length], rawData })
      const file = Buffer.concat([Buffer.alloc(shift), graph.encode(graph.input)]).subarray(shift)
      const { bytes, externalData } = external(file)
      const found = decodeModel(bytes, 'model').graph.initializer.map((tensor) => {
        const { location, offset, length } = recordOf(tensor.externalData)
        return location ? externalData.get(location).subarray(+offset, +offset + +length) : tensor.rawData
      })
      expect(found.map((data, at) => contents[at].equals(Buffer.from(data)))).toEqual(sizes.map(() => true))
    }),
  )
})

test('a file that ends within its weights is refused by name', () => {
  expect(() => external(network(1).subarray(0, 100_000))).toThrow('The encoder is damaged or cut short.')
})
