// Activations, graphs and the rarer affine operators, each against ONNX Runtime.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { type Build, importer, type Shape } from '../support/imports.js'
import { scratchFolder } from '../support/scratch.js'

const { read, checked } = importer(scratchFolder().write)
const opset = (version) => ({ opsetImport: [{ version }] })

describe('an activation is one function', () => {
  const hidden = (activation: Build, fields = {}) =>
    checked(['n', 3], (g, x) => g.linear(activation(g, g.linear(x, 3, 6)), 6, 2), fields)

  test.each(
    'Relu LeakyRelu Elu Selu Celu Gelu Tanh Sigmoid HardSigmoid HardSwish Softplus Softsign Mish Abs Erf Sin Atan ThresholdedRelu'.split(
      ' ',
    ),
  )('%s', async (name) => expect(await hidden((g, x) => g.op(name, [x]))).toBe('6f 2'))

  test.each<[string, Build]>([
    ['ReLU6', (g, x) => g.op('Clip', [x, g.scalar(0), g.scalar(6)])],
    ['a Clip with one bound', (g, x) => g.op('Clip', [x, '', g.scalar(0.5)])],
    ['a Clip up to infinity', (g, x) => g.op('Clip', [x, g.scalar(0), g.scalar(Number.POSITIVE_INFINITY)])],
    ['GELU by tanh', (g, x) => g.op('Gelu', [x], { approximate: 'tanh' })],
    [
      'GELU in five nodes',
      (g, x) => {
        const curve = g.op('Add', [g.op('Erf', [g.op('Div', [x, g.scalar(Math.SQRT2)])]), g.scalar(1)])
        return g.op('Mul', [g.op('Mul', [x, curve]), g.scalar(0.5)])
      },
    ],
    ['SiLU in two', (g, x) => g.op('Mul', [x, g.op('Sigmoid', [x])])],
    ['softplus in three', (g, x) => g.op('Log', [g.op('Add', [g.op('Exp', [x]), g.scalar(1)])])],
    [
      'a Where',
      (g, x) => g.op('Where', [g.op('Greater', [x, g.scalar(0)]), x, g.op('Mul', [x, g.scalar(0.1)])]),
    ],
    ['a Max with its own multiple', (g, x) => g.op('Max', [x, g.op('Mul', [x, g.scalar(0.2)])])],
    ['degree 8', (g, x) => g.square(g.square(g.square(g.op('Tanh', [x]))))],
    ['PReLU with a slope for each unit', (g, x) => g.op('PRelu', [x, g.floats([6])])],
    ['a Max with a constant for each unit', (g, x) => g.op('Max', [x, g.floats([6])])],
    [
      'one with a reshape inside',
      (g, x) => g.op('Mul', [x, g.op('Flatten', [g.op('Sigmoid', [g.op('Unsqueeze', [x, g.ints([2])])])])]),
    ],
  ])('%s', async (_, activation) => expect(await hidden(activation)).toBe('6f 2'))

  test('Clip by attributes, before opset 11', async () => {
    expect(
      await hidden((g, x) => g.op('Clip', [x], { min: { float: -0.5 }, max: { float: 1 } }), opset(10)),
    ).toBe('6f 2')
  })
})

const conv = (g, x, from, to, attributes = {}) =>
  g.op('Conv', [x, g.floats([to, from, 3, 3]), g.floats([to])], { pads: [1, 1, 1, 1], ...attributes })

test.each<[string, Shape, string, Build]>([
  [
    'a skip from the input',
    ['n', 4],
    '4 4f 4',
    (g, x) => g.op('Add', [x, g.op('Relu', [g.linear(x, 4, 4)])]),
  ],
  [
    'a residual block',
    ['n', 1, 4, 4],
    '32f 32f 32',
    (g, x) => {
      const skip = g.op('Relu', [conv(g, x, 1, 2)])
      return g.op('Relu', [g.op('Add', [conv(g, g.op('Relu', [conv(g, skip, 2, 2)]), 2, 2), skip])])
    },
  ],
  [
    'a gate',
    ['n', 4],
    '4 3 3f 3* 3',
    (g, x) => g.op('Mul', [g.linear(x, 4, 3), g.op('Sigmoid', [g.linear(x, 4, 3)])]),
  ],
  [
    'squeeze and excite',
    ['n', 1, 3, 3],
    '18f 18 2f 18* 18',
    (g, x) => {
      const maps = g.op('Relu', [conv(g, x, 1, 2)])
      return g.op('Mul', [
        maps,
        g.op('Sigmoid', [g.op('Conv', [g.op('GlobalAveragePool', [maps]), g.floats([2, 2, 1, 1])])]),
      ])
    },
  ],
  [
    'concatenated branches',
    ['n', 3],
    '3 4^2 6',
    (g, x) => g.op('Concat', [g.op('Tanh', [g.linear(x, 3, 2)]), g.square(g.linear(x, 3, 4))], { axis: 1 }),
  ],
  [
    'a depthwise 1D convolution',
    ['n', 2, 8],
    '6',
    (g, x) => g.op('Conv', [x, g.floats([2, 1, 3])], { group: 2, strides: [2] }),
  ],
  ['global max pooling', ['n', 2, 1, 3], '6 2f 2f 2 2', (g, x) => g.op('GlobalMaxPool', [x])],
  ['a product of two matrices', ['n', 2, 2], '4 8 8* 4', (g, x) => g.op('MatMul', [x, x])],
  ['Sum', ['n', 3], '3', (g, x) => g.op('Sum', [x, g.linear(x, 3, 3), g.floats([3])])],
  ['Mean', ['n', 3], '3', (g, x) => g.op('Mean', [x, g.linear(x, 3, 3)])],
  ['Tile', ['n', 2, 2], '24', (g, x) => g.op('Tile', [x, g.ints([1, 2, 3])])],
  ['CumSum', ['n', 4], '4', (g, x) => g.op('CumSum', [x, g.ints([1], [])], { reverse: 1, exclusive: 1 })],
  ['Trilu', ['n', 3, 3], '9', (g, x) => g.op('Trilu', [x, g.ints([1], [])])],
  [
    'GatherElements',
    [1, 3],
    '2',
    (g, x) => g.op('GatherElements', [x, g.ints([-1, 0], [1, 2])], { axis: 1 }),
  ],
  ['SpaceToDepth', ['n', 2, 4, 2], '16', (g, x) => g.op('SpaceToDepth', [x], { blocksize: 2 })],
  ['DepthToSpace', ['n', 8, 2, 2], '32', (g, x) => g.op('DepthToSpace', [x], { blocksize: 2 })],
  [
    'a pixel shuffle',
    ['n', 8, 2, 2],
    '32',
    (g, x) => g.op('DepthToSpace', [x], { blocksize: 2, mode: 'CRD' }),
  ],
  [
    'Einsum',
    ['n', 2, 3],
    '8',
    (g, x) => g.op('Einsum', [x, g.floats([4, 3])], { equation: 'bij, kj -> bki' }),
  ],
  [
    'Einsum with no output',
    ['n', 2, 3],
    '8',
    (g, x) => g.op('Einsum', [x, g.floats([3, 4])], { equation: '...j,jk' }),
  ],
  ['an Einsum trace', ['n', 3, 3], '1', (g, x) => g.op('Einsum', [x], { equation: 'bii->b' })],
  [
    'Einsum of three',
    ['n', 3],
    '2',
    (g, x) => g.op('Einsum', [g.floats([4, 2]), x, g.floats([3, 4])], { equation: 'jk,bi,ij->bk' }),
  ],
])('reads %s', async (_, shape, outline, build) => {
  expect(await checked(shape, build)).toBe(outline)
})

test('any transposed convolution agrees with ONNX Runtime', async () => {
  const pair = (min, max) => fc.array(fc.integer({ min, max }), { minLength: 2, maxLength: 2 })
  const padding = fc.oneof(
    fc.record({ pads: fc.tuple(pair(0, 1), pair(0, 1)).map((ends) => ends.flat()), dilations: pair(1, 2) }),
    fc.record({ auto_pad: fc.constantFrom('SAME_UPPER', 'SAME_LOWER', 'VALID') }),
    fc.constant({ strides: [2, 2], output_padding: [1, 0] }),
  )
  const property = fc.asyncProperty(
    pair(2, 3),
    pair(1, 2),
    padding,
    fc.constantFrom(1, 2),
    async (kernel, strides, pads, group) => {
      await checked(['n', 2, 3, 4], (g, x) =>
        g.op('ConvTranspose', [x, g.floats([2, 3, ...kernel]), g.floats([3 * group])], {
          strides,
          group,
          ...pads,
        }),
      )
    },
  )
  await fc.assert(property, { numRuns: 25 })
})

test('any resizing agrees with ONNX Runtime', async () => {
  const attributes = fc.record({
    mode: fc.constantFrom('nearest', 'linear'),
    coordinate_transformation_mode: fc.constantFrom(
      'half_pixel',
      'pytorch_half_pixel',
      'align_corners',
      'asymmetric',
    ),
    nearest_mode: fc.constantFrom('round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'),
  })
  const scale = fc.constantFrom(0.5, 1, 2, 4)
  const property = fc.asyncProperty(
    attributes,
    scale,
    scale,
    fc.boolean(),
    async (how, down, across, bySizes) => {
      await checked([1, 1, 4, 2], (g, x) =>
        g.op(
          'Resize',
          [
            x,
            '',
            ...(bySizes ? ['', g.ints([1, 1, 4 * down, 2 * across])] : [g.floats([4], [1, 1, down, across])]),
          ],
          how,
        ),
      )
    },
  )
  await fc.assert(property, { numRuns: 30 })
  expect(
    await checked([1, 1, 2, 2], (g, x) => g.op('Upsample', [x, g.floats([4], [1, 1, 2, 3])]), opset(9)),
  ).toBe('24')
})

describe('exports', () => {
  const logits: Build = (g, x) => g.linear(x, 4, 3)

  test("a model's own function takes its call's attributes", async () => {
    const leak = { name: 'alpha', type: 1, refAttrName: 'leak' }
    const node = [
      { opType: 'LeakyRelu', input: ['a'], output: ['b'], attribute: [leak] },
      { opType: 'MatMul', input: ['b', 'w'], output: ['c'] },
    ]
    const opsetImport = [{ version: 20 }, { domain: 'own', version: 1 }]
    const functions = [
      {
        name: 'Layer',
        domain: 'own',
        input: ['a', 'w'],
        output: ['c'],
        attribute: ['leak'],
        node,
        opsetImport,
      },
    ]
    const layer = (g, x, leak) => {
      const output = g.op('Layer', [x, g.floats([3, 3])], { leak: { float: leak } })
      g.nodes.at(-1).domain = 'own'
      return output
    }
    expect(
      await checked(['n', 3], (g, x) => layer(g, layer(g, x, 0.3), 0.6), { functions, opsetImport }),
    ).toBe('3f 3f 3')

    const endless = [
      { ...functions[0], node: [{ opType: 'Layer', domain: 'own', input: ['a'], output: ['c'] }] },
    ]
    await expect(read(['n', 3], (g, x) => layer(g, x, 1), { functions: endless })).rejects.toThrow(
      'nest deeper',
    )
  })

  test('a Cast may follow the last Softmax', async () => {
    const model = await read(['n', 4], (g, x) => g.op('Cast', [g.op('Softmax', [logits(g, x)])], { to: 1 }))
    expect(model.link).toBe('softmax')
  })

  test("Softmax's axis is read by opset", async () => {
    const build: Build = (g, x) => g.op('Softmax', [g.op('Reshape', [logits(g, x), g.ints([1, 3, 1])])])
    expect(await checked([1, 4], build, opset(11))).toBe('3')
    await expect(read([1, 4], build, opset(13))).rejects.toThrow('not over the classes')
  })

  test('an old opset is named, and a later IR version is read', async () => {
    await expect(read(['n', 4], logits, opset(6))).rejects.toThrow(/opset 6.*Export it again/)
    expect(await checked(['n', 4], logits, { irVersion: 99 })).toBe('3')
  })

  test('a channels-last model takes channels first', async () => {
    const build: Build = (g, x) => g.op('Flatten', [g.op('Transpose', [x], { perm: [0, 3, 1, 2] })])
    const { network, inputShape } = await read(['n', 2, 4, 3], build)
    const planes = Float64Array.from({ length: 24 }, (_, at) => at)
    expect(inputShape).toEqual([3, 2, 4])
    expect(new PlainNetwork(network).logits(planes)).toEqual(planes)
    expect(await checked(['n', 2, 4, 3], build)).toBe('24')
  })
})
