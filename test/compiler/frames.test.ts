// The layout of large image networks, on small ones that are told to take it.

import { expect, test } from 'vitest'
import { fromRuns, toIndexRuns } from '../../common/models/runs.js'
import { readScores } from '../../common/models/verdict.js'
import { Runner } from '../../compiler/calibrate/runner.js'
import { activationsOf } from '../../compiler/graph/graph.js'
import { compositesOf, layersOf, PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { multiplyUniform } from '../../compiler/math/blocks.js'
import { fuse, withOneFirstLayer } from '../../compiler/passes/fuse.js'
import { networkFromStored, networkToStored } from '../../compiler/store/stored-network.js'
import { multiplyVector } from '../../engine/math/matrix.js'
import { largest, tabulate } from '../../engine/math/vectors.js'
import { encryptedRunner, simulatedRunner } from '../../evaluation/runners.js'
import { importer } from '../support/imports.js'
import { certificateOf, compileNetwork, randomInputs } from '../support/networks.js'
import { scattered } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'

const { read } = importer(scratchFolder().write)
const gap = (left, right) => largest(Array.from(left, (value, at) => Math.abs(value - right[at])))

function conv(g, x, from, to, taps, attributes = {}) {
  const kernel = [to, from / (attributes.group ?? 1), taps, taps]
  const weights = scattered(to * kernel[1] * taps ** 2, g.tensors.length).map(
    (w) => w / taps / Math.sqrt(kernel[1]),
  )
  const pads = new Array(4).fill(taps >> 1)
  return g.op('Conv', [x, g.floats(kernel, weights), g.floats([to])], { pads, ...attributes })
}
const relu = (g, x) => g.op('Relu', [x])
const head = (g, x, channels) => g.linear(g.op('Flatten', [g.op('GlobalAveragePool', [x])]), channels, 4)
/** After a further layer, since the client would take a last ReLU. */
const asScores = (build) => (g, x) =>
  g.op('Conv', [
    g.op('Slice', [build(g, x), g.ints([0]), g.ints([2]), g.ints([1])]),
    g.floats([1, 2, 1, 1], [1, -0.5]),
  ])
const halving = { strides: [2, 2] }

async function framed(shape, build, options = {}, certificate = undefined) {
  const { graph } = await read(['n', ...shape], build)
  const size = shape.reduce((a, b) => a * b)
  const { model, summary } = await compileNetwork(withOneFirstLayer(fuse(graph, true)), certificate, {
    inputShape: shape,
    calibration: randomInputs(size, 9),
    fidelity: 0.5,
    ...options,
  })
  const [{ input }] = randomInputs(size, 1, 'other')
  const [plan] = model.plans
  const scoresOn = (runner, given = input) => readScores(plan.description, runner.rows([given])[0]).scores
  return { model, summary, plan, scoresOn, expected: new PlainNetwork(model.network).logits(input), size }
}

function residual(g, x) {
  const block = relu(g, g.op('Add', [x, conv(g, relu(g, conv(g, x, 6, 6, 3)), 6, 6, 3)]))
  const strided = g.op('Add', [conv(g, block, 6, 20, 3, halving), conv(g, block, 6, 20, 1, halving)])
  return head(g, relu(g, strided), 20)
}

test('a residual network runs under encryption, on weights that repeat with each pixel', async () => {
  const { plan, scoresOn, expected, summary } = await framed([6, 38, 27], residual)
  const runner = await encryptedRunner(plan)
  expect(gap(expected, scoresOn(runner))).toBeLessThan(5e-3)
  const tables = plan.program.constants.filter(({ kind }) => kind === 'table')
  expect(tables.filter(({ period }) => period <= 32)).toHaveLength(3)
  expect(summary.misfits.map(({ reason }) => reason).join()).toMatch(/fit only the light plan/)
})

// There is a score for each pixel, so an error at one border pixel shows.
test.each([
  [
    'no padding',
    [3, 19, 30],
    (g, x) => relu(g, conv(g, relu(g, conv(g, x, 3, 5, 3, { pads: [0, 0, 0, 0] })), 5, 2, 3)),
  ],
  [
    'sides that are powers of two, and a wide kernel',
    [2, 16, 32],
    (g, x) => relu(g, conv(g, relu(g, conv(g, x, 2, 3, 7, halving)), 3, 2, 5)),
  ],
  [
    'dilation, groups, and an activation that is not 0 at 0',
    [4, 13, 11],
    (g, x) => {
      const first = g.op('Sigmoid', [conv(g, x, 4, 8, 3, { dilations: [2, 2], pads: [2, 2, 2, 2] })])
      return relu(g, conv(g, first, 8, 8, 3, { group: 8 }))
    },
  ],
  [
    'a stride of 3, a square and a concatenation',
    [2, 20, 23],
    (g, x) => {
      const first = g.square(conv(g, x, 2, 3, 3, { strides: [3, 3] }))
      return relu(g, conv(g, g.op('Concat', [first, relu(g, conv(g, first, 3, 2, 1))], { axis: 1 }), 5, 2, 3))
    },
  ],
  [
    'weights that differ between pixels',
    [2, 9, 9],
    (g, x) => relu(g, g.op('Mul', [conv(g, x, 2, 3, 3), g.floats([9, 9])])),
  ],
])('frames keep every pixel right with %s', async (_, shape, build) => {
  const { plan, scoresOn, expected } = await framed(shape, asScores(build), { labels: [], fidelity: 0.01 })
  expect(gap(expected, scoresOn(simulatedRunner(plan)))).toBeLessThan(5e-3)
})

test('a large image is pooled by rows and then columns, before its ReLU', async () => {
  const pooled = asScores((g, x) =>
    g.op('MaxPool', [relu(g, conv(g, x, 1, 9, 3))], { kernel_shape: [3, 3], pads: [1, 1, 1, 1], ...halving }),
  )
  const imported = await read(['n', 1, 61, 62], pooled)
  await checkAgainstRuntime(imported, [scattered(61 * 62, 1)])
  const widths = activationsOf(imported.network, 'formula').map(({ width }) => width / 9 / 31)
  expect(widths).toEqual([62, 62, 31, 31, 31])

  const { plan, scoresOn, expected } = await framed([1, 61, 62], pooled, { labels: [], fidelity: 0.01 })
  expect(gap(expected, scoresOn(simulatedRunner(plan)))).toBeLessThan(0.01)
})

test('a composite is finer than one polynomial, and is guarded too', async () => {
  const build = (g, x) => conv(g, relu(g, conv(g, x, 2, 3, 3)), 3, 1, 1)
  const options = { labels: [], inputRange: [-20, 20] }
  const single = await framed([2, 12, 12], build, { ...options, fidelity: 0.9999 })
  const { model, summary, plan, scoresOn, expected, size } = await framed([2, 12, 12], build, {
    ...options,
    fidelity: 1,
  })
  expect([single.model, model].map(({ network }) => compositesOf(network).length)).toEqual([0, 1])
  expect(summary.approximation.logitError).toBeLessThan(single.summary.approximation.logitError / 2)
  const runner = simulatedRunner(plan)
  expect(gap(expected, scoresOn(runner))).toBeLessThan(0.01)
  expect(() => scoresOn(runner, new Float32Array(size).with(70, 20))).toThrow(/range/)
})

test('a certificate is refused before any calibration', async () => {
  const calibration = { [Symbol.iterator]: () => expect.unreachable() }
  await expect(framed([6, 8, 8], residual, { calibration }, certificateOf())).rejects.toThrow(
    /with no certificate/,
  )
})

test("a channel's offsets give the same product by blocks", async () => {
  const { network } = await read(['n', 3, 7, 9], (g, x) => conv(g, x, 3, 4, 3, halving))
  const [matrix] = layersOf(network)[0].map.matrices
  for (const run of [63, 5]) {
    const vector = tabulate(3 * 63, (unit) => Math.sin(Math.floor(unit / run)))
    const product = multiplyUniform(matrix, vector, new Float64Array(network.width))
    expect(gap(product, multiplyVector(matrix, vector))).toBeLessThan(1e-12)
  }
})

test('the packing of channels side by side is described in few runs', () => {
  const list = Array.from({ length: 2 ** 16 }, (_, slot) =>
    slot % 4 === 3 ? -1 : (slot % 4) * 2 ** 14 + (slot >> 2),
  )
  const runs = toIndexRuns(list)
  expect(runs.counts.length).toBeLessThan(5)
  expect(fromRuns(runs, list.length)).toEqual(list)
  expect(() => fromRuns({ ...runs, interleave: 7 }, list.length)).toThrow(/interleave/)
})

test('a large matrix gives the same by blocks in ONNX Runtime', async () => {
  const { network } = await read(['n', 16, 40, 41], (g, x) => conv(g, x, 16, 24, 3))
  const stored = networkFromStored(networkToStored(network))
  const [plain, input] = [new PlainNetwork(stored), scattered(16 * 40 * 41, 1)]
  const runner = await Runner.onBlocks(stored)
  const difference = gap(await runner.logits(plain, input), plain.logits(input))
  // Its floats round differently.
  expect(difference).toBeGreaterThan(0)
  expect(difference).toBeLessThan(1e-5)
  await runner.close()
})
