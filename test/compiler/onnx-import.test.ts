import { symlinkSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { VeilError } from '../../common/errors.js'
import { activationsOf } from '../../compiler/graph/graph.js'
import { firstLayerOf, layersOf, PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { importOnnx } from '../../compiler/import/import.js'
import { weightAt } from '../../engine/math/matrix.js'
import { type Build, encode, importer, inputsFor, type Shape } from '../support/imports.js'
import type { OnnxGraph } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'

const { path, write } = scratchFolder()
const { read, checked } = importer(write)

const batchNorm = (g: OnnxGraph, x: string, n: number) =>
  g.op('BatchNormalization', [
    x,
    g.floats([n]),
    g.floats([n]),
    g.floats([n]),
    g.floats([n], Array(n).fill(0.7)),
  ])

describe('layers', () => {
  test.each<[string, Shape, string, Build]>([
    ['consecutive affine maps', ['n', 5], '2', (g, x) => g.linear(batchNorm(g, g.linear(x, 5, 4), 4), 4, 2)],
    ['a last activation', ['n', 5], '3^2 3', (g, x) => g.square(g.linear(x, 5, 3))],
    ['an activation on the input', ['n', 5], '5^2 2', (g, x) => g.linear(g.square(x), 5, 2)],
    ['a fixed batch', [3, 2, 3], '2', (g, x) => g.linear(g.op('Reshape', [x, g.ints([3, 6])]), 6, 2)],
    ['no batch', [4], '2', (g, x) => g.op('MatMul', [g.floats([2, 4]), x])],
    ['a linear skip', ['n', 3], '3', (g, x) => g.op('Sub', [x, g.linear(x, 3, 3)])],
    ['stacked matrices', ['n', 2, 3], '8', (g, x) => g.op('MatMul', [x, g.floats([3, 4])])],
    [
      'a scaled Gemm',
      ['n', 3],
      '2',
      (g, x) =>
        g.op('Gemm', [x, g.floats([3, 2]), g.floats([2])], { alpha: { float: 0.5 }, beta: { float: -2 } }),
    ],
    [
      'standardising',
      ['n', 2],
      '2',
      (g, x) => g.op('Div', [g.op('Sub', [x, g.floats([2])]), g.op('Sqrt', [g.floats([2], [4, 9])])]),
    ],
    [
      'a mean of squares',
      ['n', 2, 3],
      '6^2 2',
      (g, x) => g.op('ReduceMean', [g.square(x), g.ints([-1])], { keepdims: 0 }),
    ],
    ['global pooling', ['n', 2, 3, 3], '2', (g, x) => g.op('GlobalAveragePool', [x])],
    ['channels last', ['n', 2, 3, 4], '24', (g, x) => g.op('Transpose', [x], { perm: [0, 2, 3, 1] })],
    [
      'a reversed slice',
      ['n', 7],
      '3',
      (g, x) => g.op('Slice', [x, g.ints([-2]), g.ints([-99]), g.ints([1]), g.ints([-2])]),
    ],
    ['picked columns', ['n', 4], '2', (g, x) => g.op('Gather', [x, g.ints([-1, 1])], { axis: 1 })],
    ['picked rows', [4], '2', (g, x) => g.op('GatherND', [x, g.ints([2, -1], [2, 1])])],
    [
      'swapped halves',
      ['n', 5],
      '5',
      (g, x) =>
        g.op('Concat', g.opWithOutputs(2, 'Split', [x], { axis: 1, num_outputs: 2 }).reverse(), { axis: 1 }),
    ],
    [
      'x.view(x.size(0), -1)',
      ['n', 2, 3],
      '2',
      (g, x) => {
        const batch = g.op('Unsqueeze', [g.op('Gather', [g.op('Shape', [x]), g.ints([0], [])]), g.ints([0])])
        const rest = g.op('Div', [g.ints([13]), g.ints([2])])
        return g.linear(g.op('Reshape', [x, g.op('Concat', [batch, rest], { axis: 0 })]), 6, 2)
      },
    ],
  ])('reads %s', async (_, shape, layers, build) => {
    expect(await checked(shape, build)).toBe(layers)
  })

  test.each(['constant', 'reflect', 'edge', 'wrap'])('reads %s padding', async (mode) => {
    const pad: Build = (g, x) => g.op('Pad', [x, g.ints([0, 2, 1, 0, 1, 2]), g.scalar(0.5)], { mode })
    expect(await checked(['n', 3, 4], pad)).toBe('42')
  })

  test.each(['Softmax', 'LogSoftmax', 'Sigmoid'])('drops a last %s', async (last) => {
    const plain = await read(['n', 4], (g, x) => g.linear(x, 4, 3))
    const build: Build = (g, x) => g.op('Flatten', [g.op(last, [g.linear(x, 4, 3)])])
    expect(await checked(['n', 4], build)).toBe('3')
    expect(await read(['n', 4], build)).toMatchObject({
      network: plain.network,
      link: last === 'Sigmoid' ? 'sigmoid' : 'softmax',
    })
  })

  test('any convolution and pooling agree with ONNX Runtime', async () => {
    const pair = (min, max) => fc.array(fc.integer({ min, max }), { minLength: 2, maxLength: 2 })
    const padding = fc.oneof(
      fc.record({ pads: fc.tuple(pair(0, 2), pair(0, 2)).map((ends) => ends.flat()), dilations: pair(1, 2) }),
      fc.record({ auto_pad: fc.constantFrom('SAME_UPPER', 'SAME_LOWER', 'VALID') }),
    )
    const pool = fc.record({
      kernel_shape: pair(2, 3),
      strides: pair(1, 3),
      pads: pair(0, 1).map((pads) => [...pads, ...pads]),
      ceil_mode: fc.nat(1),
      count_include_pad: fc.nat(1),
    })
    const groups = fc.integer({ min: 1, max: 2 })
    const property = fc.asyncProperty(
      pair(2, 3),
      pair(1, 2),
      padding,
      groups,
      pool,
      fc.boolean(),
      async (kernel, strides, pads, group, { count_include_pad, ...pooling }, takesMax) => {
        await checked(['n', 2, 9, 10], (g, x) => {
          const weights = g.floats([4, 2 / group, ...kernel])
          const features = g.op('Conv', [x, weights, g.floats([4])], { strides, group, ...pads })
          return takesMax
            ? g.op('MaxPool', [features], pooling)
            : g.op('AveragePool', [g.square(features)], { ...pooling, count_include_pad })
        })
      },
    )
    await fc.assert(property, { numRuns: 25 })
  })
})

describe('activations', () => {
  const hidden = (activation: Build) =>
    read(['n', 1], (g, x) => {
      const affine = g.op('Add', [g.op('MatMul', [x, g.floats([1, 1], [5])]), g.scalar(7)])
      return g.op('Gemm', [activation(g, affine), g.floats([1, 1], [1])])
    })

  test.each<[string, number[], Build]>([
    ['x * x', [0, 0, 1], (g, x) => g.square(x)],
    ['x ** 3', [0, 0, 0, 1], (g, x) => g.op('Pow', [x, g.scalar(3)])],
    ['(x * x) ** 2', [0, 0, 0, 0, 1], (g, x) => g.op('Pow', [g.square(x), g.ints([2], [])])],
    [
      '2 * x * x + 3 * x',
      [0, 3, 2],
      (g, x) => g.op('Add', [g.op('Mul', [g.op('Mul', [g.scalar(2), x]), x]), g.op('Mul', [g.scalar(3), x])]),
    ],
    ['0 * x * x + x', [0, 1, 0], (g, x) => g.op('Add', [g.op('Mul', [g.op('Mul', [g.scalar(0), x]), x]), x])],
    [
      '(x + 1) * (2 - x)',
      [2, 1, -1],
      (g, x) => g.op('Mul', [g.op('Add', [x, g.scalar(1)]), g.op('Sub', [g.scalar(2), x])]),
    ],
    [
      'x * x / 4 + 1',
      [1, 0, 0.25],
      (g, x) => g.op('Add', [g.op('Div', [g.square(x), g.scalar(4)]), g.scalar(1)]),
    ],
  ])('%s keeps the bias before it in the affine map', async (_, coefficients, activation) => {
    const { network } = await hidden(activation)
    const { matrices, bias } = firstLayerOf(network).map
    const [powers] = activationsOf(network, 'powers')
    expect([weightAt(matrices[0], 0, 0), ...bias]).toEqual([5, 7])
    expect(powers.function.coefficients.map(([coefficient]) => coefficient)).toEqual(coefficients)
  })

  test('any polynomial of degree 4 or less agrees with ONNX Runtime, however it is bracketed', async () => {
    const { expression } = fc.letrec<{ expression: unknown }>((tie) => ({
      expression: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom('x', 'x', 'constant'),
        fc.tuple(fc.constantFrom('Add', 'Sub', 'Mul'), tie('expression'), tie('expression')),
      ),
    }))
    const degree = (e) => {
      if (typeof e === 'string') return Number(e === 'x')
      return e[0] === 'Mul' ? degree(e[1]) + degree(e[2]) : Math.max(degree(e[1]), degree(e[2]))
    }
    const nonlinear = expression.filter((e) => degree(e) >= 2 && degree(e) <= 4)
    const property = fc.asyncProperty(nonlinear, async (polynomial) => {
      const layers = await checked(['n', 2], (g, input) => {
        const x = batchNorm(g, g.linear(input, 2, 3), 3)
        const emit = (e) =>
          typeof e === 'string' ? (e === 'x' ? x : g.floats([3])) : g.op(e[0], [emit(e[1]), emit(e[2])])
        return g.linear(emit(polynomial), 3, 2)
      })
      expect(layers).toBe(`3^${degree(polynomial)} 2`)
    })
    await fc.assert(property, { numRuns: 40 })
  })
})

describe('refusals', () => {
  test.each<[string, Shape, RegExp, Build]>([
    [
      'an inner softmax',
      ['n', 4],
      /"\/0\/Softmax".*only as the last step/,
      (g, x) => g.linear(g.op('Softmax', [x]), 4, 2),
    ],
    ['a softmax over the batch', ['n', 4], /axis 0/, (g, x) => g.op('Softmax', [x], { axis: 0 })],
    [
      'layer normalisation',
      ['n', 4],
      /LayerNormalization.*BatchNorm/,
      (g, x) => g.op('LayerNormalization', [x, g.floats([4])]),
    ],
    ['an unknown operator', ['n', 4], /"\/0\/Det".*does not know/, (g, x) => g.op('Det', [x])],
    [
      'a power of two values, by its own node',
      ['n', 4],
      /"\/1\/Pow".*no function of one value/,
      (g, x) => g.linear(g.op('Pow', [x, g.linear(x, 4, 4)]), 4, 2),
    ],
    [
      'an input past the limit',
      ['n', 3, 512, 512],
      /786432 values.*limit is 262144/,
      (g, x) => g.op('Flatten', [x]),
    ],
    [
      'a convolution past the limit',
      ['n', 4, 256, 256],
      /too many multiplies.*13,317,120,000.*limit is 8,589,934,592/,
      (g, x) => g.op('Conv', [x, g.floats([200, 4, 17, 17])]),
    ],
    [
      'an output past the limit',
      ['n', 1, 256, 256],
      /too many outputs.*13,107,200.*limit is 65,536/,
      (g, x) => g.op('Conv', [x, g.floats([200, 1, 1, 1])]),
    ],
    ['NaN weights', ['n', 1], /NaN/, (g, x) => g.op('Mul', [x, g.scalar(Number.NaN)])],
    ['an open image size', ['n', 1, 'h', 'w'], /\[\?,1,\?,\?\]/, (g, x) => g.op('Flatten', [x])],
    ['mismatched weights', ['n', 4], /gets 4 values.*take 5/, (g, x) => g.linear(x, 5, 2)],
    [
      'a tensor past the limit',
      ['n', 4],
      /4,000,000,000.*limit is 16,777,216/,
      (g, x) => g.op('MatMul', [x, g.tensor({ dims: [4, 1e9] })]),
    ],
    [
      'a short tensor',
      ['n', 4],
      /damaged.*3 of 16 bytes/,
      (g, x) => g.op('Add', [x, g.tensor({ dims: [4], rawData: Buffer.alloc(3) })]),
    ],
  ])('%s', async (_, shape, message, build) => {
    await expect(read(shape, build)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringMatching(message),
    })
  })

  const small = encode(['n', 3], (g, x) => g.linear(g.square(g.linear(x, 3, 2)), 2, 2))

  test('a file cut anywhere is called damaged', async () => {
    const property = fc.asyncProperty(fc.nat(small.length - 1), async (length) => {
      await expect(importOnnx(write('cut.onnx', small.subarray(0, length)))).rejects.toThrow(
        /cut\.onnx is damaged/,
      )
    })
    await fc.assert(property, { numRuns: 50 })
  })

  test('a changed byte gives a network or a refusal that names the file', async () => {
    const property = fc.asyncProperty(fc.nat(small.length - 1), fc.nat(255), async (position, byte) => {
      const result = await importOnnx(
        write('changed.onnx', Uint8Array.from(small).with(position, byte)),
      ).catch((error) => error)
      if (result instanceof VeilError) expect(result.message).toContain('changed.onnx')
      else expect(layersOf(result.network).length).toBeGreaterThan(0)
    })
    await fc.assert(property, { numRuns: 200 })
  })

  test('the check notices a wrong weight behind a saturated softmax', async () => {
    const model = await read(['n', 1], (g, x) =>
      g.op('Softmax', [g.op('MatMul', [x, g.floats([1, 2], [900, -900])])]),
    )
    firstLayerOf(model.network).map.matrices[0].weights[0] *= 1.01
    await expect(checkAgainstRuntime(model, inputsFor(model))).rejects.toThrow(/differs from ONNX Runtime/)
  })

  test('the check notices a model that mixes its batch', async () => {
    const model = await read([2, 3], (g, x) => g.op('Sub', [x, g.op('ReduceMean', [x, g.ints([0])])]))
    await expect(checkAgainstRuntime(model, inputsFor(model))).rejects.toThrow(/mix the samples/)
  })
})

describe('weights in another file', () => {
  const data = new Uint8Array(Float32Array.of(9, 2, 3).buffer)
  const from =
    (location: string): Build =>
    (g, x) => {
      const externalData = Object.entries({ location, offset: '4', length: '8' }).map(([key, value]) => ({
        key,
        value,
      }))
      return g.op('MatMul', [x, g.tensor({ dims: [1, 2], dataLocation: 1, externalData })])
    }

  test('are read from their offset, by Veil and by ONNX Runtime', async () => {
    write('model/net.onnx.data', data)
    const { network } = await read(['n', 1], from('net.onnx.data'))
    expect([...new PlainNetwork(network).logits([1])]).toEqual([2, 3])
    expect(await checked(['n', 1], from('net.onnx.data'))).toBe('2')
  })

  test("must lie inside the model's folder", async () => {
    const outside = write('model-other/weights', data)
    write('model/net.onnx', '')
    symlinkSync(outside, path('model/link'))
    symlinkSync(path('model-other'), path('model/linked-folder'))
    for (const location of ['../model-other/weights', outside, 'link', 'linked-folder/weights'])
      await expect(read(['n', 1], from(location))).rejects.toThrow(/outside the model's folder/)
  })

  test('are named when missing or short', async () => {
    await expect(read(['n', 1], from('absent.data'))).rejects.toThrow(/absent\.data/)
    write('model/short.data', data.subarray(0, 9))
    await expect(read(['n', 1], from('short.data'))).rejects.toThrow(/damaged.*5 of 8 bytes/)
  })
})
