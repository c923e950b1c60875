// What a model's last steps mean, which of them the client takes, and why other models are refused.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { encodeRow } from '../../common/models/columns.js'
import { applyEnding } from '../../common/models/ending.js'
import { DataType, decodeFields, encodeModel } from '../../common/onnx/protobuf.js'
import { withOutputSettled } from '../../compiler/calibrate/output.js'
import { activationsOf } from '../../compiler/graph/graph.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { answerOf } from '../../compiler/import/compare.js'
import { importOnnx } from '../../compiler/import/import.js'
import { encode, inputsFor } from '../support/imports.js'
import { pipelineBytes } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const read = (bytes, options = {}) => importOnnx(write('model.onnx', bytes), options)
const sigmoid = (z) => 1 / (1 + Math.exp(-z))
const near = (values, digits = 5) => values.map((value) => expect.closeTo(value, digits))

/** The ending's argument is the input itself, so that a test can say what comes out. */
function ended(ending, width = 1) {
  const identity = Array.from({ length: width * width }, (_, at) => Number(at % (width + 1) === 0))
  return encode(['n', width], (g, x) => ending(g, g.op('MatMul', [x, g.floats([width, width], identity)])))
}

const scoresOf = ({ network, inputShape: shape, columns }, row) =>
  new PlainNetwork(network).logits(encodeRow({ shape, columns }, Float32Array.from(row)))
const answerTo = (model, row) => answerOf(model, scoresOf(model, row))

const handSigmoid = (g, z) =>
  g.op('Reciprocal', [g.op('Add', [g.op('Exp', [g.op('Neg', [z])]), g.scalar(1)])])
const cubic = (g, z) => {
  const terms = [
    g.op('Mul', [z, g.scalar(0.197)]),
    g.op('Mul', [g.op('Pow', [z, g.scalar(3)]), g.scalar(-0.004)]),
  ]
  return g.op('Sum', [...terms, g.scalar(0.5)])
}
const spread = (least, most, label = (_) => undefined) =>
  Array.from({ length: 101 }, (_, at) => least + ((most - least) * at) / 100).map((z) => ({
    input: Float32Array.of(z),
    label: label(z),
  }))
const settle = (model, calibration, goal = {}) =>
  withOutputSettled(
    { ...model, calibration },
    { input: { shape: model.inputShape }, isRegression: false, certifies: false, ...goal },
  )

describe('a regression', () => {
  test.each([
    ['Exp', (g, z) => g.op('Exp', [z]), Math.exp],
    ['expm1', (g, z) => g.op('Sub', [g.op('Exp', [z]), g.scalar(1)]), Math.expm1],
    ['Softplus', (g, z) => g.op('Softplus', [z]), (z) => Math.log1p(Math.exp(z))],
    ['Relu', (g, z) => g.op('Relu', [z]), (z) => Math.max(z, 0)],
    ['Round', (g, z) => g.op('Round', [z]), (z) => ({ '-7': -7, '-0.5': 0, 2.5: 2, 3.5: 4 })[z]],
    ['a scaled Sigmoid', (g, z) => g.op('Mul', [g.op('Sigmoid', [z]), g.scalar(5)]), (z) => 5 * sigmoid(z)],
  ])('leaves a last %s to the client', async (_, ending, expected) => {
    const model = await read(ended(ending), { reveal: 'values' })
    expect(activationsOf(model.network, 'formula')).toEqual([])
    const points = [-7, -0.5, 2.5, 3.5]
    expect(points.flatMap((z) => answerTo(model, [z]))).toEqual(near(points.map(expected)))
    expect(await checkAgainstRuntime(model, inputsFor(model))).toBeLessThan(1e-4)
  })

  test('keeps on the server a last step that is not monotone, and any that weights follow', async () => {
    const sine = await read(
      ended((g, z) => g.op('Sin', [z])),
      { reveal: 'values' },
    )
    const layer = await read(
      ended((g, z) => g.linear(g.op('Exp', [z]), 3, 1), 3),
      { reveal: 'values' },
    )
    for (const { ending, network } of [sine, layer])
      expect([ending, activationsOf(network, 'formula').length]).toEqual([undefined, 1])
  })

  test('has scores of one size, and the same values, whatever the scales and means of its targets', async () => {
    const target = fc.record({ power: fc.integer({ min: -6, max: 8 }), mean: fc.constantFrom(0, 3, -5000) })
    await fc.assert(
      fc.asyncProperty(fc.array(target, { minLength: 2, maxLength: 4 }), async (targets) => {
        const gains = targets.map(({ power }) => 10 ** power)
        const biases = targets.map(({ mean }, at) => mean * gains[at])
        const bytes = encode(['n', 1], (g, x) =>
          g.op('Gemm', [x, g.floats([1, gains.length], gains), g.floats([gains.length], biases)]),
        )
        const model = await read(bytes, { reveal: 'values' })
        const settled = await settle(model, spread(-2, 2), { isRegression: true })
        const [before, after, atZero] = [scoresOf(model, [1]), scoresOf(settled, [1]), scoresOf(settled, [0])]
        const slopes = after.map((score, at) => score - atZero[at])
        expect(Math.max(...slopes) / Math.min(...slopes)).toBeLessThan(10.01)
        expect(Math.max(...atZero.map((score, at) => Math.abs(score / slopes[at])))).toBeLessThan(4)
        const ratios = applyEnding(settled.ending, after).map((value, at) => value / before[at])
        expect([...ratios]).toEqual(
          near(
            gains.map(() => 1),
            9,
          ),
        )
      }),
      { numRuns: 20 },
    )
  })
})

describe('one output of a classifier', () => {
  const halved = (g, y) => g.op('Mul', [g.op('Add', [y, g.scalar(1)]), g.scalar(0.5)])

  test.each([
    ['1 / (1 + e⁻ᶻ)', handSigmoid, sigmoid],
    ['(1 + tanh z) / 2', (g, z) => halved(g, g.op('Tanh', [z])), (z) => sigmoid(2 * z)],
    ['1 − sigmoid', (g, z) => g.op('Sub', [g.scalar(1), g.op('Sigmoid', [z])]), (z) => sigmoid(-z)],
  ])('%s is a sigmoid', async (_, ending, expected) => {
    const model = await read(ended(ending))
    expect([model.link, model.ending]).toEqual(['sigmoid', undefined])
    expect(answerTo(model, [0.75])).toEqual(near([1 - expected(0.75), expected(0.75)]))
  })

  test.each([
    ['a clipped sigmoid', (g, z) => g.op('Clip', [g.op('Sigmoid', [z]), g.scalar(0.1), g.scalar(0.8)]), 0],
    ['a hard sigmoid', (g, z) => g.op('HardSigmoid', [z], { beta: { float: 0.3 } }), 1],
    ['a probit', (g, z) => halved(g, g.op('Erf', [z])), 0],
    ['a cubic', cubic, 0],
    ['a line', (g, z) => g.op('Add', [g.op('Mul', [z, g.scalar(0.1)]), g.scalar(0.4)]), 1],
  ])('%s within [0, 1] is cut at ½', async (_, ending, boundary) => {
    const calibration = spread(-3, 3)
    const verdict = await settle(await read(ended(ending), { reveal: 'verdict' }), calibration, {
      certifies: true,
    })
    const sides = [boundary - 0.01, boundary + 0.01]
    expect(sides.map((z) => Math.sign(scoresOf(verdict, [z])[0]))).toEqual([-1, 1])
    const scores = await settle(await read(ended(ending)), calibration)
    expect(answerTo(scores, [boundary])).toEqual(near([0.5, 0.5]))
  })

  test('a logit is cut at 0, even a small one where the labels say so', async () => {
    const model = await read(ended((_, z) => z))
    for (const calibration of [spread(-3, 3), spread(-0.1, 0.9, (z) => Number(z > 0))]) {
      const settled = await settle(model, calibration)
      expect([settled.link, scoresOf(settled, [0.25])[0]]).toEqual([undefined, 0.25])
    }
  })

  test('is refused where it may be either, or is neither', async () => {
    await expect(settle(await read(ended((_, z) => z)), spread(-0.15, 1))).rejects.toThrow(
      /may be a probability/,
    )
    const counts = await read(ended((g, z) => g.op('Exp', [z])))
    await expect(settle(counts, spread(-1, 3))).rejects.toThrow(/no logit.*no probability.*--reveal values/)
  })
})

describe('several outputs', () => {
  test.each([
    ['Sigmoid', (g, z) => g.op('Sigmoid', [z])],
    ['hand-written sigmoids', handSigmoid],
    ['HardSigmoid', (g, z) => g.op('HardSigmoid', [z])],
  ])('after %s are tags, which take no certificate', async (_, ending) => {
    const model = await read(ended(ending, 3), { reveal: 'verdict' })
    expect(model.multiLabel).toBe(true)
    expect(answerTo(model, [1, -1, 2]).map(Math.round)).toEqual([1, 0, 1])
    await expect(settle(model, [], { certifies: true })).rejects.toThrow(/several tags.*--sigma/)
  })

  test('a probability and its complement are two classes', async () => {
    const model = await read(
      ended((g, z) => {
        const p = g.op('Sigmoid', [z])
        return g.op('Concat', [g.op('Sub', [g.scalar(1), p]), p], { axis: 1 })
      }),
    )
    expect([model.multiLabel, model.link, model.network.width]).toEqual([undefined, 'sigmoid', 1])
  })

  test("naive Bayes' exponential of a difference is a softmax", async () => {
    const model = await read(
      ended((g, z) => g.op('Exp', [g.op('Sub', [z, g.op('ReduceLogSumExp', [z, g.ints([1])])])]), 3),
    )
    expect(model.link).toBe('softmax')
    expect(answerTo(model, [1, 2, 5].map(Math.log))).toEqual(near([1 / 8, 2 / 8, 5 / 8]))
  })

  test('of a file are chosen by name', async () => {
    const fields = decodeFields(ended((g, z) => g.op('Softmax', [z]), 2))
    const [logits] = fields.graph.node[0].output
    fields.graph.output.push({ ...fields.graph.output[0], name: logits })
    const bytes = encodeModel(fields)
    await expect(read(bytes)).rejects.toThrow(/2 outputs, .*Softmax.*MatMul.*--model-output/)
    await expect(read(bytes, { output: 'other' })).rejects.toThrow(/no output "other"/)
    const model = await read(bytes, { output: logits })
    expect(answerTo(model, [3, -4])).toEqual([3, -4])
    expect(await checkAgainstRuntime(model, inputsFor(model))).toBeLessThan(1e-5)
  })
})

const CLASSES = ['no', 'yes']
const stump = (p, x, value) =>
  p.trees(x, [{ feature: 0, mode: 'LEQ', value, yes: [0.9, 0.1], no: [0.2, 0.8] }], { classes: CLASSES })
const isPicked = (p, shares) => p.op('Equal', [p.op('ArgMax', [shares], { axis: 1 }), p.ints([0, 1], [1, 2])])
const line = (p, x, weight) => p.ml('LinearRegressor', [x], { coefficients: { floats: [weight] } })

describe('a pipeline', () => {
  const paired = (p, share) => p.decided(p.concat(p.op('Sub', [p.scalar(1), share]), share), CLASSES)
  async function probabilities(build, points) {
    const model = await read(pipelineBytes(build))
    const rows = points.map((x) => Float32Array.of(x))
    expect(await checkAgainstRuntime(model, rows)).toBeLessThan(1e-5)
    expect([model.labels, activationsOf(model.network, 'formula')]).toEqual([CLASSES, []])
    return rows.map((row) => answerTo(model, row)[1])
  }

  test('that averages sigmoid calibrations leaves them to the client', async () => {
    const build = (p) => {
      const x = p.column('x')
      return paired(
        p,
        p.op(
          'Mean',
          [2, 0.5].map((weight) => p.op('Sigmoid', [line(p, x, weight)])),
        ),
      )
    }
    const points = [-3, 0.5, 4]
    expect(await probabilities(build, points)).toEqual(
      near(points.map((x) => (sigmoid(2 * x) + sigmoid(x / 2)) / 2)),
    )
  })

  function isotonic(p, score) {
    const nearest = p.op('ArgMin', [p.op('Abs', [p.op('Sub', [score, p.floats([3], [-2, 0, 4])])])], {
      axis: 1,
    })
    const level = p.ml('ArrayFeatureExtractor', [p.floats([3], [0.1, 0.4, 0.9]), nearest])
    return p.op('Reshape', [level, p.ints([-1, 1])])
  }

  test('with an isotonic calibration gives the level of the nearest knot', async () => {
    const build = (p) => paired(p, isotonic(p, line(p, p.column('x'), 2)))
    expect(await probabilities(build, [-5, -0.4, 0.9, 1.1])).toEqual(near([0.1, 0.4, 0.4, 0.9]))
    const model = await read(pipelineBytes(build), { reveal: 'verdict' })
    const settled = await settle(model, [], { certifies: true })
    expect([0.99, 1.01].map((x) => Math.sign(scoresOf(settled, [x])[0]))).toEqual([-1, 1])
  })

  test('with isotonic calibrations of several scores is refused a verdict', async () => {
    const bytes = pipelineBytes((p) => {
      const members = ['x', 'y'].map((name) => isotonic(p, line(p, p.column(name), 2)))
      return paired(p, p.op('Mean', members))
    })
    await expect(read(bytes, { reveal: 'verdict' })).rejects.toThrow(/several isotonic.*--reveal scores/)
  })

  test("of AdaBoost adds up its trees' weighted votes", async () => {
    const build = (p) => {
      const x = p.column('x')
      const votes = [1, 2].map((at) => {
        const ballot = p.op('Where', [isPicked(p, stump(p, x, at)[1]), p.scalar(1), p.scalar(-1)])
        return p.op('Mul', [ballot, p.scalar(at / 4)])
      })
      return p.decided(p.op('Softmax', [p.op('Sum', votes)]), CLASSES)
    }
    expect(await probabilities(build, [0, 1.5, 3])).toEqual(near([-1.5, -0.5, 1.5].map(sigmoid)))
  })

  test('of CategoricalNB looks each category up, and takes no other', async () => {
    const build = (p) => {
      const category = p.op('Cast', [p.column('x')], { to: DataType.int64 })
      const table = p.floats([2, 3], [0.5, 0.3, 0.2, 0.1, 0.1, 0.8].map(Math.log))
      const likelihoods = p.op('Transpose', [p.ml('ArrayFeatureExtractor', [table, category])])
      return p.decided(p.op('Softmax', [likelihoods]), CLASSES)
    }
    expect(await probabilities(build, [0, 1, 2])).toEqual(near([1 / 6, 1 / 4, 4 / 5]))
    expect((await read(pipelineBytes(build))).columns).toMatchObject([
      { categories: ['0', '1', '2'], takesOthers: false },
    ])
  })

  test('whose label has a threshold of its own is refused for that', async () => {
    const model = await read(
      pipelineBytes((p) => {
        const x = p.column('x')
        return [p.logistic(x, [1], -2, CLASSES)[0], p.logistic(x, [1], 0, CLASSES)[1]]
      }),
    )
    await expect(checkAgainstRuntime(model, [Float32Array.of(1)])).rejects.toThrow(
      /label is not the class with its highest/,
    )
  })
})

test('Mod is computed on shapes and constants, with either sign', async () => {
  for (const [fmod, expected] of [
    [0, [2, -2]],
    [1, [-1, 1]],
  ]) {
    const model = await read(
      ended((g, z) => {
        const remainders = g.op('Mod', [g.ints([-7, 7]), g.ints([3, -3])], { fmod })
        return g.op('Add', [z, g.op('Cast', [remainders], { to: DataType.float32 })])
      }, 2),
    )
    expect(answerTo(model, [0, 0])).toEqual(expected)
  }
})

test.each([
  [
    'attention',
    encode(['n', 3, 2], (g, x) => {
      const normed = g.op('LayerNormalization', [x, g.floats([2])])
      const weights = g.op('Softmax', [
        g.op('MatMul', [normed, g.op('Transpose', [normed], { perm: [0, 2, 1] })]),
      ])
      return g.op('MatMul', [g.op('Identity', [weights]), normed])
    }),
    /Softmax.*the model has attention/,
  ],
  ['an inner softmax', ended((g, z) => g.linear(g.op('Softmax', [z]), 3, 2), 3), /only as the last step/],
  ['a last ArgMax', ended((g, z) => g.op('ArgMax', [z], { axis: 1 }), 3), /up to its logits/],
  [
    'an inner ArgMax',
    ended((g, z) => g.op('Gather', [g.floats([3, 2]), g.op('ArgMax', [z], { axis: 1 })]), 3),
    /goes on computing with the winners/,
  ],
  [
    'a hard vote',
    pipelineBytes((p) => {
      const x = p.column('x')
      const votes = [1, 2, 3].map((at) =>
        p.op('Cast', [isPicked(p, stump(p, x, at)[1])], { to: DataType.float32 }),
      )
      return p.decided(p.op('Sum', votes), CLASSES)
    }),
    /each pick a class and then vote/,
  ],
  [
    'a weighted median',
    pipelineBytes((p) => {
      const x = p.column('x')
      const [sorted] = p.opWithOutputs(2, 'TopK', [p.concat(line(p, x, 1), line(p, x, 2)), p.ints([2])])
      return p.op('CumSum', [sorted, p.ints([1], [])])
    }),
    /median.*AdaBoostRegressor/,
  ],
])('the refusal of %s says so', async (_, bytes, reason) => {
  await expect(read(bytes)).rejects.toThrow(reason)
})
