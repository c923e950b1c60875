// The layouts of image networks: tiles that drift, and frames, on small networks that are told to take them.

import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { fromRuns, toIndexRuns } from '../../common/models/runs.js'
import { Runner } from '../../compiler/calibrate/runner.js'
import { activationsOf, elementwise } from '../../compiler/graph/graph.js'
import { inputWidth, layersOf, PlainNetwork } from '../../compiler/graph/network.js'
import { inUnits } from '../../compiler/graph/units.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { isFramed } from '../../compiler/layout/frame.js'
import { multiplyUniform } from '../../compiler/math/blocks.js'
import { fuse, withOneFirstLayer } from '../../compiler/passes/fuse.js'
import { bestPlanWith } from '../../compiler/plan/assemble.js'
import { firstFeasible } from '../../compiler/plan/index.js'
import { PROFILES } from '../../compiler/plan/profiles.js'
import { sketchOf } from '../../compiler/plan/spec.js'
import { networkFromStored, networkToStored } from '../../compiler/store/stored-network.js'
import { loadAddon } from '../../engine/evaluators/native/addon.js'
import { multiplyVector } from '../../engine/math/matrix.js'
import { largest, tabulate } from '../../engine/math/vectors.js'
import { validateProgram } from '../../engine/program/validate.js'
import { encryptedRunner, simulatedRunner } from '../../evaluation/runners.js'
import { importer } from '../support/imports.js'
import { certificateOf, compileNetwork, randomInputs } from '../support/networks.js'
import { scattered } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'

vi.mock('../../engine/evaluators/native/addon.js', { spy: true })

const { read } = importer(scratchFolder().write)
const TOLERANCE = 3e-4
const gap = (left, right) => largest(Array.from(left, (value, at) => Math.abs(value - right[at])))

/** Its outputs vary about half as much as its inputs, so that one wrong tap still shows some layers on. */
function conv(g, x, from, to, taps, attributes = {}) {
  const kernel = [to, from / (attributes.group ?? 1), taps, taps]
  const length = kernel[1] * taps ** 2
  const weights = scattered(to * length, g.tensors.length).map((weight) => (0.7 * weight) / Math.sqrt(length))
  const bias = scattered(to, 1).map((value) => value / 10)
  const pads = new Array(4).fill(taps >> 1)
  return g.op('Conv', [x, g.floats(kernel, weights), g.floats([to], bias)], { pads, ...attributes })
}
const relu = (g, x) => g.op('Relu', [x])
const halving = { strides: [2, 2] }
/** A score for each pixel, so that an error at one border shows. The client would take a last ReLU. */
const asScores = (build) => (g, x) => {
  const channels = g.op('Slice', [build(g, x), g.ints([0]), g.ints([2]), g.ints([1])])
  return g.op('Conv', [channels, g.floats([1, 2, 1, 1], [1, -0.5])])
}

/** It is far from 0 at 0, so empty slots show too. */
const STAND_IN = { kind: 'chebyshev', series: [0.2, 0.5, -0.1, 0.1, 0, 0, 0.05] }

async function framed(shape, build, inFrames = true) {
  return withOneFirstLayer(fuse((await read(['n', ...shape], build)).graph, inFrames))
}

/** With one polynomial for every activation, which spares the calibration. */
async function errorOf(shape, build, runnerOf = simulatedRunner, inFrames = true) {
  const original = await framed(shape, build, inFrames)
  const standIns = activationsOf(original, 'formula').map((each) => [each, (x) => elementwise(x, STAND_IN)])
  const spec = { ...sketchOf(original), network: inUnits(original, new Map(), new Map(standIns)) }
  const { plan } = bestPlanWith(spec, PROFILES.light, { inputScale: 8 })
  validateProgram(plan.program, plan.description)
  const [{ input }] = randomInputs(inputWidth(original), 1)
  const [slots] = (await runnerOf(plan)).rows([input])
  const periods = plan.program.constants.flatMap(({ kind, period }) => (kind === 'table' ? period : []))
  const sizes = []
  const exact = new PlainNetwork(spec.network).logits(input, (_map, values) =>
    sizes.push(largest(values.map(Math.abs))),
  )
  const rotations = plan.program.instructions.filter(({ op }) => op === 'rotate').length
  return { error: gap(exact, slots), periods, rotations, isInRange: Math.max(...sizes) < 1.1 }
}

function residual(g, x) {
  const block = relu(g, g.op('Add', [x, conv(g, relu(g, conv(g, x, 6, 6, 3)), 6, 6, 3)]))
  return relu(g, g.op('Add', [conv(g, block, 6, 20, 3, halving), conv(g, block, 6, 20, 1, halving)]))
}

test('a residual network runs under encryption, on weights that repeat with each pixel', async () => {
  // At full size, one pixel passes the polynomial's range, where it is steep enough to magnify the noise past the tolerance.
  const damped = (g, x) => residual(g, g.op('Mul', [x, g.floats([1], [0.5])]))
  const { error, periods } = await errorOf([6, 38, 27], asScores(damped), encryptedRunner)
  expect(error).toBeLessThan(TOLERANCE)
  expect(periods.filter((period) => period <= 32)).toHaveLength(3)
})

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
    'dilation and groups',
    [4, 13, 11],
    (g, x) => {
      const dilated = relu(g, conv(g, x, 4, 8, 3, { dilations: [2, 2], pads: [2, 2, 2, 2] }))
      return relu(g, conv(g, dilated, 8, 8, 3, { group: 8 }))
    },
  ],
  [
    'a stride of 3, a square and a concatenation',
    [2, 20, 23],
    (g, x) => {
      const first = g.square(conv(g, x, 2, 3, 3, { strides: [3, 3] }))
      const both = g.op('Concat', [first, relu(g, conv(g, first, 3, 2, 1))], { axis: 1 })
      return relu(g, conv(g, both, 5, 2, 3))
    },
  ],
  [
    'weights that differ between pixels',
    [2, 9, 9],
    (g, x) => relu(g, g.op('Mul', [conv(g, x, 2, 3, 3), g.floats([9, 9])])),
  ],
  [
    'a gate on each channel from its mean',
    [2, 9, 10],
    (g, x) => {
      const maps = relu(g, conv(g, x, 2, 4, 3))
      const gates = g.op('Sigmoid', [conv(g, g.op('GlobalAveragePool', [maps]), 4, 4, 1)])
      return relu(g, conv(g, g.op('Mul', [maps, gates]), 4, 2, 3))
    },
  ],
])('frames keep every pixel right with %s', async (_, shape, build) => {
  expect((await errorOf(shape, asScores(build))).error).toBeLessThan(TOLERANCE)
})

/** A layer's sizes are cut to what the image before it allows. */
const layers = fc.record({
  kind: fc.constantFrom('convolution', 'residual', 'AveragePool', 'MaxPool'),
  channels: fc.integer({ min: 1, max: 20 }),
  taps: fc.integer({ min: 1, max: 5 }),
  strides: fc.tuple(fc.integer({ min: 1, max: 3 }), fc.integer({ min: 1, max: 2 })),
  pads: fc.tuple(fc.nat(2), fc.nat(2), fc.nat(2), fc.nat(2)),
})

function stacked(shape, stack) {
  return (g, input) => {
    let [x, [channels, ...sides]] = [relu(g, conv(g, input, shape[0], 4, 3)), shape.with(0, 4)]
    for (const layer of stack) {
      const taps = Math.min(layer.taps, ...sides, layer.kind === 'MaxPool' ? 2 : 5)
      const { strides } = layer
      const pads = layer.pads.map((pad) => Math.min(pad, taps - 1))
      if (layer.kind === 'residual') {
        x = relu(g, g.op('Add', [g.op('Mul', [x, g.floats([], [0.5])]), conv(g, x, channels, channels, 3)]))
        continue
      }
      if (layer.kind === 'convolution') {
        x = relu(g, conv(g, x, channels, Math.max(2, layer.channels), taps, { strides, pads }))
        channels = Math.max(2, layer.channels)
      } else x = g.op(layer.kind, [x], { kernel_shape: [taps, taps], strides, pads })
      sides = sides.map(
        (side, axis) => Math.floor((side + pads[axis] + pads[axis + 2] - taps) / strides[axis]) + 1,
      )
    }
    return x
  }
}

test.each(['frames', 'tiles'])(
  '%s keep every pixel right, whatever the sizes, strides, paddings and poolings',
  async (layout) => {
    const side = fc.integer({ min: 2, max: 40 })
    const shapes = fc.tuple(fc.integer({ min: 1, max: 3 }), side, side)
    await fc.assert(
      fc.asyncProperty(shapes, fc.array(layers, { minLength: 1, maxLength: 3 }), async (shape, stack) => {
        const { error, isInRange } = await errorOf(
          shape,
          asScores(stacked(shape, stack)),
          simulatedRunner,
          layout === 'frames',
        )
        fc.pre(isInRange)
        expect(error).toBeLessThan(TOLERANCE)
      }),
      { numRuns: 12, endOnFailure: true },
    )
  },
)

test('a further convolution in tiles takes its baby and giant steps, and none to put it back in place', async () => {
  const rotationsWith = async (depth) => {
    const build = (g, x) =>
      Array.from({ length: depth }).reduce((image) => relu(g, conv(g, image, 8, 8, 3)), x)
    return (await errorOf([8, 32, 32], asScores(build), simulatedRunner, false)).rotations
  }
  // Eight of the nine taps, and seven of the eight channels.
  expect((await rotationsWith(3)) - (await rotationsWith(2))).toBeLessThanOrEqual(8 + 7 + 4)
})

test('a large image is pooled by rows and then columns, before its ReLU', async () => {
  const pooled = asScores((g, x) =>
    g.op('MaxPool', [relu(g, conv(g, x, 1, 9, 3))], { kernel_shape: [3, 3], pads: [1, 1, 1, 1], ...halving }),
  )
  const imported = await read(['n', 1, 61, 62], pooled)
  await checkAgainstRuntime(imported, [scattered(61 * 62, 1)])
  const widths = activationsOf(imported.network, 'formula').map(({ width }) => width / 9 / 31)
  expect(widths).toEqual([62, 62, 31, 31, 31])
  expect((await errorOf([1, 61, 62], pooled)).error).toBeLessThan(TOLERANCE)
})

test('a certificate is refused before any calibration', async () => {
  const calibration = { [Symbol.iterator]: () => expect.unreachable() }
  const network = await framed([6, 4, 4], asScores(residual))
  const compiling = compileNetwork(network, certificateOf(), { calibration, inputShape: [6, 4, 4] })
  await expect(compiling).rejects.toThrow(/fit only the light plan, with no certificate/)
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

test('a large matrix gives the same by blocks on the add-on, and without it', async () => {
  const { network } = await read(['n', 16, 40, 41], (g, x) => conv(g, x, 16, 24, 3))
  const stored = networkFromStored(networkToStored(network))
  const [plain, input] = [new PlainNetwork(stored), scattered(16 * 40 * 41, 1)]
  const difference = async () => {
    const runner = await Runner.open(stored)
    return gap(runner.logits(plain, input), plain.logits(input))
  }
  const inFloats = await difference()
  expect(inFloats).toBeGreaterThan(1e-12)
  expect(inFloats).toBeLessThan(1e-5)

  vi.mocked(loadAddon).mockRejectedValueOnce(new Error('There is no C++ compiler.'))
  expect(await difference()).toBe(0)
})

test.each([
  [8, false],
  [640, true],
])(
  'a small image of %i channels takes frames only if tiles cannot hold its weights',
  async (channels, takesFrames) => {
    const { network, inFrames } = await read(
      ['n', channels, 7, 7],
      asScores((g, x) => relu(g, conv(g, x, channels, 2 * channels, 1))),
    )
    expect(isFramed(firstFeasible([() => network, inFrames], sketchOf, [PROFILES.light]))).toBe(takesFrames)
  },
)
