// Ordinary networks, from ONNX to a program.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { packInput } from '../../common/models/packing.js'
import { classOf, readScores, readVerdict } from '../../common/models/verdict.js'
import { exactVote } from '../../compiler/graph/exact.js'
import { activationsOf } from '../../compiler/graph/graph.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { ciphertextsIn } from '../../compiler/layout/layout.js'
import { ciphertextCounts } from '../../compiler/passes/index.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { saveModel } from '../../compiler/store/save.js'
import { describePlans } from '../../compiler/summary/describe.js'
import { largest } from '../../engine/math/vectors.js'
import { seededDraws } from '../../engine/smoothing.js'
import { evaluatePhoenix } from '../../evaluation/phoenix.js'
import { runnerOn, simulatedRunner } from '../../evaluation/runners.js'
import { importer } from '../support/imports.js'
import { certificateOf, compileNetwork, randomInputs, randomNetwork } from '../support/networks.js'
import { scattered } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'
import { newFolder } from '../support/server.js'

const { read } = importer(scratchFolder().write)
const LIGHT = { plans: ['light'] }
const gap = (left, right) => largest(Array.from(left, (value, at) => Math.abs(value - right[at])))

/** Weights that keep the values about the same size from layer to layer. */
function weights(g, dims) {
  const size = dims.reduce((a, b) => a * b)
  return g.floats(
    dims,
    scattered(size, g.tensors.length).map((value) => (2 * value) / Math.sqrt(size / dims[0])),
  )
}

function conv(g, x, from, to, { group = 1, dilation = 1, stride = 1 } = {}) {
  const attributes = {
    group,
    pads: new Array(4).fill(dilation),
    dilations: [dilation, dilation],
    strides: [stride, stride],
  }
  return g.op('Conv', [x, weights(g, [to, from / group, 3, 3]), g.floats([to])], attributes)
}

const dense = (g, x, from, to) => g.op('Gemm', [g.op('Flatten', [x]), weights(g, [to, from])], { transB: 1 })

/** Each takes `c` channels, and gives its output with its number of channels. */
const BLOCKS = {
  plain: (g, x, c, f) => [g.op(f, [conv(g, x, c, 3)]), 3],
  strided: (g, x, c, f) => [g.op(f, [conv(g, x, c, 4, { stride: 2 })]), 4],
  depthwise: (g, x, c, f) => [g.op(f, [conv(g, x, c, c, { group: c, dilation: 2 })]), c],
  residual: (g, x, c, f) => [g.op('Add', [x, conv(g, g.op(f, [conv(g, x, c, 2)]), 2, c)]), c],
  joined: (g, x, c, f) => [g.op('Concat', [x, g.op(f, [conv(g, x, c, 2)])], { axis: 1 }), c + 2],
  excited: (g, x, c) => [g.op('Mul', [x, g.op('Sigmoid', [g.op('GlobalAveragePool', [x])])]), c],
  squared: (g, x, c) => [g.square(conv(g, x, c, 2)), 2],
  maxed: (g, x, c) => [
    g.op('MaxPool', [x], { kernel_shape: [2, 2], strides: [2, 2], auto_pad: 'SAME_UPPER' }),
    c,
  ],
  averaged: (g, x, c) => [g.op('AveragePool', [x], { kernel_shape: [3, 3], pads: [1, 1, 1, 1] }), c],
}

function network(shape, blocks) {
  return read(['n', ...shape], (g, input) => {
    const [maps, channels] = blocks.reduce(
      ([x, c], [block, f]) => BLOCKS[block](g, x, c, f),
      [input, shape[0]],
    )
    return dense(g, g.op('GlobalAveragePool', [maps]), channels, 3)
  })
}

test("any graph keeps ONNX Runtime's logits through each pass, and its program within what the plan states", async () => {
  const block = fc.tuple(
    fc.constantFrom(...Object.keys(BLOCKS)),
    fc.constantFrom('Relu', 'LeakyRelu', 'Gelu', 'Tanh', 'Elu'),
  )
  const shapes = fc.tuple(
    fc.constantFrom(1, 3),
    fc.integer({ min: 2, max: 7 }),
    fc.integer({ min: 4, max: 6 }),
  )
  const property = fc.asyncProperty(
    shapes,
    fc.array(block, { minLength: 1, maxLength: 4 }),
    async (shape, blocks) => {
      const imported = await network(shape, blocks)
      const { model, summary } = await compileNetwork(imported.network, undefined, { ...LIGHT, fidelity: 1 })
      const [{ config, lowered, resolution, plan }] = summary.planned
      const [{ input }] = randomInputs(shape[0] * shape[1] * shape[2], 1)
      await checkAgainstRuntime(imported, [input])

      const [original, compiled] = [model.original, model.network].map((graph) =>
        new PlainNetwork(graph).logits(input),
      )
      expect(gap(compiled, original)).toBeLessThanOrEqual(1e-9 + 3 * (summary.approximation?.logitError ?? 0))
      expect(gap(compiled, original)).toBeLessThan(0.1)
      const conditioned = new PlainNetwork(lowered.conditioned).logits(packInput(config.packing, input))
      expect(
        gap(
          compiled,
          conditioned.map((logit) => logit / config.resultGain),
        ),
      ).toBeLessThan(1e-9)
      const { scores } = readScores(plan.description, simulatedRunner(plan).slots(input))
      expect(gap(compiled, scores)).toBeLessThan(resolution)
      expect(resolution).toBeLessThan(0.02)
    },
  )
  await fc.assert(property, { numRuns: 16 })
})

test('a tensor that spans several ciphertexts is right under real encryption, after it is stored', async () => {
  const imported = await network(
    [1, 64, 64],
    [
      ['plain', 'Relu'],
      ['strided', 'Relu'],
      ['residual', 'Gelu'],
    ],
  )
  const calibration = randomInputs(4096, 8)
  const { model, summary } = await compileNetwork(imported.network, undefined, { ...LIGHT, calibration })
  expect(
    model.description.refreshes[0].length + model.description.refreshes[1].length,
  ).toBeGreaterThanOrEqual(2)
  expect(largest([...summary.planned[0].lowered.layouts.values()].map(ciphertextsIn))).toBe(2)
  const loaded = await loadCompiledModel(await saveModel(model, newFolder()))
  const { figures } = await evaluatePhoenix(loaded, randomInputs(4096, 2, 'other'), { backend: 'encrypted' })
  expect(figures).toMatchObject({ fidelity: 1, outOfRange: 0 })
  expect(figures.maxScoreError).toBeLessThan(summary.planned[0].resolution)
})

test('a convolutional network certifies under real encryption, and never counts a vote too many', async () => {
  const imported = await read(['n', 1, 6, 6], (g, x) => {
    const pooled = BLOCKS.maxed(g, g.op('Relu', [conv(g, x, 1, 3)]), 3)[0]
    return dense(g, pooled, 27, 3)
  })
  const { model, summary } = await compileNetwork(imported.network, certificateOf({ samples: 100 }), LIGHT)
  const refreshed = model.description.refreshCuts.reduce((count, { real }) => count + (real ? 1 : 2), 0)
  expect(ciphertextCounts(summary.planned[0].lowered).refreshes).toBe(refreshed)
  expect(describePlans(summary)).toContain('A certificate is for this compiled network')
  const [plan] = model.plans
  const runner = await runnerOn('native', plan)
  const draws = seededDraws(plan.description.certificate, 36, 'graphs')
  const verdicts = randomInputs(36, 3).map(({ input }) => {
    const exact = exactVote(new PlainNetwork(model.network), input, draws)
    const verdict = readVerdict(plan.description, runner.slots(input, draws))
    if (verdict)
      expect([verdict.class, Math.max(verdict.votes, exact.votes)]).toEqual([exact.class, exact.votes])
    return verdict
  })
  runner.close()
  expect(verdicts.filter(Boolean).length).toBeGreaterThan(0)
})

/** Calibration keeps feature 0 under 1 / gain, and it drives one unit of the first or the last activation alone. */
async function compileDriven(layer, gain, certificate) {
  const [first, last] = {
    first: [
      [gain, 0, 0, 1],
      [1 / gain, 0.5, 0, 1],
    ],
    last: [
      [1, 0.5, 0, 1],
      [gain, -gain / 2, 0, 1],
    ],
  }[layer]
  // An image, of which it reads one row, since a table would have its ranges proven.
  const imported = await read(['n', 2, 2], (g, image) => {
    const x = g.op('Gather', [image, g.ints([0], [])], { axis: 1 })
    const layerOf = (from, values) => g.op('Gemm', [from, g.floats([2, 2], values)], { transB: 1 })
    return layerOf(g.op('Relu', [layerOf(g.op('Relu', [layerOf(x, first)]), last)]), [1, -1, -1, 1])
  })
  const calibration = randomInputs(4, 400).map(({ input }) => ({ input: input.with(0, input[0] / gain) }))
  return compileNetwork(imported.network, certificate, {
    ...LIGHT,
    inputShape: imported.inputShape,
    calibration,
    fidelity: gain > 5 ? 1 : 0.98,
  })
}

const QUIET = certificateOf({ noise: { guarantee: 'l2', sigma: 1e-4 } })

describe.each(['first', 'last'])('an input that leaves the range of the %s activation', (layer) => {
  test.each([
    ['scores', undefined],
    ['a verdict', QUIET],
  ])("gives an error or the compiled network's answer, for %s", async (_, certificate) => {
    const { model } = await compileDriven(layer, 5, certificate)
    const [plan] = model.plans
    const runner = await runnerOn('native', plan)
    // Scores are quick, so they try every size from just outside to far past the modulus.
    const drivers = certificate
      ? [0.1, 0.32, 0.35, 0.4, 0.5, 1]
      : Array.from({ length: 20 }, (_, step) => 0.1 * 1.128 ** step)
    const outcomes = drivers.map((driver) => {
      const input = [driver, 0.8, 0, 0]
      const expected = classOf(new PlainNetwork(model.network).logits(input))
      try {
        const answer = (certificate ? readVerdict : readScores)(plan.description, runner.slots(input))
        return (answer?.class ?? expected) === expected ? 'right' : `class ${answer.class} at ${driver}`
      } catch (error) {
        return error.code
      }
    })
    runner.close()
    expect(new Set(outcomes)).toEqual(new Set(['right', 'OUT_OF_PLANNED_RANGE']))
  })
})

test('a higher fidelity takes a higher degree, and every plan computes the same network', async () => {
  const { network: own, inputShape } = await read(['n', 2, 4], (g, x) =>
    dense(g, g.op('Relu', [dense(g, x, 8, 16)]), 16, 4),
  )
  const [coarse, fine] = [
    await compileNetwork(own, undefined, { inputShape, fidelity: 0.5 }),
    await compileNetwork(own, undefined, { inputShape, ...LIGHT }),
  ]
  const degreeOf = ({ model }) => activationsOf(model.network, 'chebyshev')[0].function.series.length - 1
  expect(degreeOf(coarse)).toBeLessThan(degreeOf(fine))
  expect(coarse.model.description.plans).toEqual(['light', 'one-round'])
  for (const { plan, resolution } of coarse.summary.planned) {
    const { figures } = await evaluatePhoenix(coarse.model, randomInputs(8, 3), {
      backend: 'encrypted',
      plan: plan.description.plan,
    })
    expect(figures.maxScoreError).toBeLessThan(resolution)
  }
})

test('small scores keep their digits and their class', async () => {
  const [hidden, last] = randomNetwork([3, 4, 3])
  const tiny = {
    ...last,
    weights: last.weights.map((weight) => weight * 1e-6),
    bias: last.bias.map((bias) => bias * 1e-6),
  }
  const { model, summary } = await compileNetwork([hidden, tiny], undefined, LIGHT)
  const { figures } = await evaluatePhoenix(model, randomInputs(3, 20), { backend: 'encrypted' })
  expect(figures.agreement).toBe(1)
  expect(figures.maxScoreError).toBeLessThan(summary.planned[0].resolution)
  expect(summary.planned[0].resolution).toBeLessThan(1e-8)
})

test('the stated error holds where a wide input range makes it large', async () => {
  const { model, summary } = await compileNetwork(randomNetwork([6, 8, 2]), undefined, {
    inputRange: [0, 3000],
  })
  for (const { plan, resolution } of summary.planned) {
    const { figures } = await evaluatePhoenix(model, randomInputs(6, 40), {
      backend: 'encrypted',
      plan: plan.description.plan,
    })
    expect(figures.maxScoreError).toBeLessThan(resolution)
  }
})

describe('refusals', () => {
  test('a network whose noise would ruin every verdict', async () => {
    await expect(compileDriven('last', 1000, QUIET)).rejects.toThrow(/too noisy.*lower --fidelity/)
  })

  test('too much work on every plan, before any data is read', async () => {
    const imported = await network(
      [1, 64, 64],
      [
        ['plain', 'Relu'],
        ['residual', 'Relu'],
        ['residual', 'Relu'],
      ],
    )
    const compiling = compileNetwork(imported.network, certificateOf({ samples: 2000 }), { calibration: [] })
    await expect(compiling).rejects.toThrow(
      /client: .* limit is 1024\. Use fewer --samples.* server: .* limit is 2048/,
    )
  })

  test('a function that is not finite on its range', async () => {
    const imported = await read(['n', 2], (g, x) =>
      g.linear(g.op('Sqrt', [g.op('Add', [x, g.scalar(0)])]), 2, 2),
    )
    const calibration = [0, 0.5, 1].map((value) => ({ input: Float32Array.of(value, value) }))
    await expect(compileNetwork(imported.network, undefined, { calibration })).rejects.toThrow(
      /"\/1\/Sqrt".*not finite/,
    )
  })
})
