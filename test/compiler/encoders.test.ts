// What `encoder.veil` is made from, and what it holds.

import { describe, expect, test } from 'vitest'
import { Encoder } from '../../common/encoder/encoder.js'
import { DataType } from '../../common/onnx/protobuf.js'
import { openSession } from '../../common/onnx/runtime.js'
import { buildEncoder, cutModel } from '../../compiler/encoder/build.js'
import { splitModel } from '../../compiler/encoder/split.js'
import { describeEncoder } from '../../compiler/summary/encoder.js'
import * as tiny from '../support/encoders.js'
import { OnnxGraph, scattered } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const tokenizer = write('tokenizer.json', tiny.tokenizerJson())
const photographs = write('photographs.onnx', tiny.photographModel())
const near = (values) => Array.from(values, (value) => expect.closeTo(value, 4))

async function run(bytes, data, shape) {
  const session = await openSession({ bytes })
  return (await session.run({ data, shape }).finally(session.close)).data
}

async function encode({ bytes }, input) {
  const encoder = await Encoder.open(bytes)
  return (await encoder.encode(input).finally(() => encoder.close())).values
}

describe('a cut model', async () => {
  const split = await splitModel(photographs, { until: tiny.FEATURES })

  test('publishes no private weight, and says how many there are of each', () => {
    const file = Buffer.from(split.encoder.bytes)
    const isInFile = (weight) => file.includes(Buffer.from(Float32Array.of(weight).buffer))
    expect([...tiny.headWeights()].filter(isInFile)).toEqual([])
    expect(scattered(216, 0).every(isInFile)).toBe(true)
    expect(describeEncoder(split).join('\n')).toMatch(
      /Public: 216 weights, in "tensor0".*\nPrivate: 24 weights/,
    )
  })

  test('keeps its file when the head is trained again', async () => {
    const retrained = write('retrained.onnx', tiny.photographModel({ seed: 3 }))
    expect((await cutModel(retrained, tiny.FEATURES)).encoder.bytes).toEqual(split.encoder.bytes)
  })

  test('lists the places to cut for a wrong name', async () => {
    const error = await cutModel(photographs, 'features').catch((thrown) => thrown)
    expect(error.message).toMatch(/has no tensor "features"/)
    expect(error.items).toHaveLength(4)
    expect(error.items.at(-1)).toBe(`${tiny.FEATURES}  (1 × 8, 24 weights after it)`)
  })
})

test('takes only its own weights from a weight file that holds the private ones too', async () => {
  const [own, secret] = [scattered(16, 5), scattered(8, 6)]
  write('weights.data', new Uint8Array(Float32Array.of(...own, ...secret).buffer))
  const graph = new OnnxGraph([1, 4])
  const stored = (dims, offset) => {
    const fields = { location: 'weights.data', offset, length: 4 * dims[0] * dims[1] }
    const externalData = Object.entries(fields).map(([key, value]) => ({ key, value: `${value}` }))
    return graph.tensor({ dims, dataLocation: 1, externalData })
  }
  const middle = graph.op('MatMul', [graph.input, stored([4, 4], 0)])
  const path = write('external.onnx', graph.encode(graph.op('MatMul', [middle, stored([4, 2], 64)])))
  const { encoder } = await cutModel(path, middle)
  expect(Buffer.from(encoder.bytes).includes(Buffer.from(secret.buffer, 0, 4))).toBe(false)
  expect([...(await encode(encoder, Float32Array.of(1, 0, 0, 0)))]).toEqual([...own.slice(0, 4)])
})

test('says so when the head reads a public weight, and refuses a cut that a skip passes', async () => {
  const graph = new OnnxGraph([1, 4])
  const shared = graph.floats([4, 4])
  const first = graph.op('MatMul', [graph.input, shared])
  const second = graph.op('MatMul', [first, shared])
  const path = write('tied.onnx', graph.encode(graph.linear(graph.op('Add', [first, second]), 4, 2)))
  expect(describeEncoder(await splitModel(path, { until: first })).join('\n')).toMatch(
    /reads "tensor0" too, and they are public.*\nPrivate: 10 weights/,
  )
  await expect(cutModel(path, second)).rejects.toThrow(/cannot be cut at/)
})

test.each([
  [
    'recurrent',
    (g) =>
      g.opWithOutputs(
        2,
        'GRU',
        [g.op('Transpose', [g.input], { perm: [1, 0, 2] }), g.floats([1, 12, 4]), g.floats([1, 12, 4])],
        { hidden_size: 4 },
      )[1],
  ],
  [
    'quantised',
    (g) => {
      const [levels, scale, zero] = g.opWithOutputs(3, 'DynamicQuantizeLinear', [g.input])
      const weights = g.tensor({ dims: [4, 2], dataType: 3, int32Data: [3, -7, 50, 1, -90, 4, 0, 12] })
      const product = g.op('Cast', [g.op('MatMulInteger', [levels, weights, zero])], { to: DataType.float32 })
      return g.op('Mul', [product, scale])
    },
  ],
  [
    'attention',
    (g) => {
      const scores = g.op('MatMul', [g.input, g.op('Transpose', [g.input], { perm: [0, 2, 1] })])
      return g.op('LayerNormalization', [g.op('MatMul', [g.op('Softmax', [scores]), g.input]), g.floats([4])])
    },
  ],
])('the two parts of a model with %s operators give what the whole does', async (name, build) => {
  const graph = new OnnxGraph([1, 5, 4])
  const middle = build(graph)
  const width = { recurrent: 4, quantised: 10, attention: 20 }[name]
  // The head reads a shape from before the cut, as `x.view(batch, -1)` does.
  const batch = graph.op('Shape', [graph.input], { end: 1 })
  const flat = graph.op('Reshape', [middle, graph.op('Concat', [batch, graph.ints([-1])], { axis: 0 })])
  const whole = graph.encode(graph.linear(flat, width, 3))
  const { encoder, head } = await cutModel(write(`${name}.onnx`, whole), middle)
  const signal = scattered(20, 9)
  const parts = await run(head.bytes, await encode(encoder, signal), [1, ...encoder.terms.outputShape])
  expect([...parts]).toEqual(near(await run(whole, signal, [1, 5, 4])))
})

test.each([
  ['If', /control flow \(If\)/],
  ['Loop', /control flow \(Loop\)/],
  ['Scan', /control flow \(Scan\)/],
])('refuses %s', async (opType, message) => {
  const graph = new OnnxGraph([1, 4])
  graph.nodes.push({ opType, input: [graph.input], output: ['out'], attribute: [{ name: 'body', type: 5 }] })
  await expect(buildEncoder(write('flow.onnx', graph.encode('out')))).rejects.toThrow(message)
})

test('refuses an output whose size depends on the values', async () => {
  const graph = new OnnxGraph([1, 4])
  const found = graph.op('Cast', [graph.op('NonZero', [graph.input])], { to: DataType.float32 })
  await expect(buildEncoder(write('varying.onnx', graph.encode(found)))).rejects.toThrow(
    /depends on its input's values/,
  )
})

describe('an encoder of text', () => {
  const [encoder, head] = [write('text.onnx', tiny.textEncoder()), write('head.onnx', tiny.linearHead())]
  const options = { encoder, tokenizer, maxTokens: 8, pooling: 'mean', normalize: true }

  test('pools its tokens, and not the padding', async () => {
    const split = await splitModel(head, options)
    expect([...(await encode(split.encoder, 'My card'))]).toEqual(near(tiny.embeddingOf('my', 'card')))
    const first = await splitModel(head, { ...options, pooling: 'first' })
    expect(await encode(first.encoder, 'My card')).toEqual(await encode(first.encoder, 'Lost'))
  })

  const changed = (name, changes) => ({ tokenizer: write(name, tiny.tokenizerJson(changes)) })
  const larger = { added_tokens: [{ id: 500, content: '[NEW]', special: true }] }
  test.each([
    [{ pooling: undefined }, /Give --pooling mean or --pooling first/],
    [{ tokenizer: undefined, maxTokens: undefined }, /give its tokenizer\.json with --tokenizer/],
    [{ maxTokens: 2 }, /--max-tokens must be from 3/],
    [{ tokenizer: head }, /not a tokenizer\.json/],
    [changed('newer.json', { version: '2.0' }), /has version "2.0"/],
    [changed('left.json', { padding: { direction: 'Left' } }), /on the left/],
    [changed('larger.json', larger), /does not run: check the --tokenizer/],
  ])('names the mistake in %j', async (changes, message) => {
    await expect(splitModel(head, { ...options, ...changes })).rejects.toThrow(message)
  })
})
