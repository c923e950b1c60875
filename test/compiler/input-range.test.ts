// Default input ranges, and black and white, on data that calibration did not see.

import { describe, expect, test } from 'vitest'
import { forFeature } from '../../common/models/description.js'
import { checkInput } from '../../common/models/input.js'
import { pixelRangeOf } from '../../common/models/pixels.js'
import { detectsAnomalies } from '../../compiler/calibrate/anomalies.js'
import { withRanges } from '../../compiler/calibrate/input-range.js'
import { Observer } from '../../compiler/calibrate/observer.js'
import { Runner } from '../../compiler/calibrate/runner.js'
import { survey } from '../../compiler/calibrate/survey.js'
import { compile } from '../../compiler/compile.js'
import { chainOf } from '../../compiler/graph/chain.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { importOnnx } from '../../compiler/import/import.js'
import { gaussians, seededRandom, uniforms } from '../../engine/math/random.js'
import { randomNetwork } from '../support/networks.js'
import { OnnxGraph } from '../support/onnx.js'
import { simulatedValues } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const random = seededRandom('input ranges')
const rowsOf = (count, width, shaped) =>
  Array.from({ length: count }, () => Float32Array.from(gaussians(random, width), shaped))

/** For a linear network whose weights on each feature are about `gainOf` it. */
async function described(rows, shape, { gainOf = (_feature) => 1, columns = undefined, ...options } = {}) {
  const width = rows[0].length
  const [layer] = randomNetwork([width + (columns ? 1 : 0), 4])
  const network = chainOf([
    { ...layer, weights: layer.weights.map((weight, at) => weight * gainOf(at % width)) },
  ])
  const input = { shape, ...(columns && { columns }) }
  const data = rows.map((row) => ({ input: row }))
  const seen = await survey(new Observer(network, await Runner.open(network)), input, data)
  return withRanges(seen, input, { network, ...options })
}

const rangeAt = ({ min, max }, feature) => [forFeature(min, feature), forFeature(max, feature)]

describe('ranges', () => {
  test.each([
    ['few embeddings', 384, 60, (z) => z / 20],
    ['skewed measurements', 30, 400, (z) => 10 * Math.exp(z / 2)],
  ])('take over 99 in 100 later rows of %s', async (_, width, count, shaped) => {
    const { min, max } = await described(rowsOf(count, width, shaped), [width])
    const isRefused = (row) => row.some((value, at) => value < min[at] || value > max[at])
    expect(rowsOf(2000, width, shaped).filter(isRefused).length).toBeLessThan(20)
  })

  test.each([1e-8, -3e-8, 0])(
    'a dimension that is always %d takes 0, and rounding of either sign',
    async (dead) => {
      const rows = rowsOf(100, 10, (z, at) => (at === 3 ? dead * (1 + z / 100) : z))
      const input = await described(rows, [10])
      for (const value of [0, 1e-3, -1e-3])
        expect(() => checkInput(input, rows[0].with(3, value))).not.toThrow()
    },
  )

  test('a tiny column that the network magnifies keeps to its data, within [0, 1] too', async () => {
    const rows = rowsOf(100, 5, (z, at) => (at === 3 ? 1e-8 + 1e-9 * z : 0.5 + z / 10))
    expect(rangeAt(await described(rows, [5]), 3)).toEqual([0, 1])
    const magnified = await described(rows, [5], { gainOf: (at) => (at === 3 ? 1e9 : 10) })
    expect(rangeAt(magnified, 3)[1]).toBeLessThan(3e-8)
  })

  test.each([
    ['first', [2, 8], (at) => at >> 3],
    ['last', [8, 2], (at) => at % 2],
  ])('channels of different scales have a range each, where they come %s', async (_, shape, channelOf) => {
    const sizeOf = (at) => [1e4, 0.01][channelOf(at)]
    const rows = rowsOf(50, 16, (z, at) => z * sizeOf(at))
    const { max } = await described(rows, shape, { gainOf: (at) => 1 / sizeOf(at) })
    expect(new Set(max).size).toBe(2)
    for (const [at, high] of max.entries()) expect(high / sizeOf(at)).toBeLessThan(6)
  })

  test("a range stops short of Box-Cox's pole", async () => {
    const transforms = [{ kind: 'box-cox', lambda: -0.5, offset: 0, scale: 1 }]
    const columns = [{ isText: false, categories: [], takesOthers: true, takesMissing: false, transforms }]
    const rows = [4, 9, 50, 300, 2000].map((value) => Float32Array.of(value))
    expect((await described(rows, [1], { columns })).min).toEqual([1])
  })
})

test('a regression that rises with many skewed columns is no anomaly detector', async () => {
  const network = chainOf([
    { inputs: 20, outputs: 1, weights: new Float64Array(20).fill(1), bias: new Float64Array(1) },
  ])
  const observer = new Observer(network, await Runner.open(network))
  const input = { shape: [20] }
  const seen = await survey(
    observer,
    input,
    rowsOf(200, 20, (z) => Math.exp(z)).map((row) => ({ input: row })),
  )
  expect(detectsAnomalies(observer, seen, withRanges(seen, input, { network }))).toBe(false)
})

describe('black and white', () => {
  const images = (low, high) => [
    ...Array.from({ length: 20 }, () =>
      Float32Array.from(uniforms(random, 16), (u) => low + u * (high - low)),
    ),
    new Float32Array(16).fill(low).fill(high, 8),
  ]
  const shades = (black, white) => ({ black: [black], white: [white] })

  test.each([
    [[0.1, 0.8], {}, shades(0, 1)],
    [[-1, 1], {}, shades(-1, 1)],
    [[0, 255], {}, shades(0, 255)],
    [[-0.5, 2.75], { inputRange: [-0.5, 2.75] }, shades(-0.5, 2.75)],
    [[-0.4, 2.5], { pixels: shades(-0.5, 2.75) }, shades(-0.5, 2.75)],
    [[-0.4, 2.5], { pixels: shades(2.75, -0.5), inputRange: [-3, 3] }, shades(2.75, -0.5)],
    [[-0.5, 2.75], {}, undefined],
    [[0, 0.06], {}, undefined],
    [[0, 16], {}, undefined],
    [[-0.4, 0.7], { inputRange: [-1, 1] }, undefined],
  ])('of data over %j with %j are %j', async ([low, high], options, expected) => {
    const input = await described(images(low, high), [1, 4, 4], options)
    expect(pixelRangeOf(input)).toEqual(expected)
    for (const [shade] of Object.values(expected ?? {}))
      expect(() => checkInput(input, new Float32Array(16).fill(shade))).not.toThrow()
  })

  test('must lie in a stated range', async () => {
    const options = { inputRange: [0, 1], pixels: shades(-1, 1) }
    await expect(described(images(0, 1), [1, 4, 4], options)).rejects.toThrow('must hold the pixel range')
  })
})

describe('a regression that normalises columns of very different sizes', () => {
  const SIZES = [1e-3, 0.1, 10, 1e3, 1e5]
  const inUnits = (deviations) => Float32Array.from(deviations, (z, at) => (20 + z) * SIZES[at])
  const calibration = rowsOf(150, 5, (z) => z).map((row) => ({ input: inUnits(row) }))

  async function compiled(end) {
    const g = new OnnxGraph(['n', 5])
    const centred = g.op('Sub', [g.input, g.floats([5], inUnits([0, 0, 0, 0, 0]))])
    const z = g.op('Div', [centred, g.floats([5], SIZES)])
    const rebuilt = g.linear(g.op('Relu', [g.linear(z, 5, 3)]), 3, 5)
    const output = g.op('ReduceMean', [end(g, g.op('Sub', [rebuilt, z])), g.ints([1])])
    const imported = await importOnnx(write('network.onnx', g.encode(output)), { reveal: 'values' })
    const options = { name: 'sizes', labels: [], calibration, plans: ['light'], bulk: false }
    return { ...(await compile({ ...imported, ...options })), exact: new PlainNetwork(imported.network) }
  }

  test('answers anomalies far outside its data, if it is a detector', async () => {
    const { model, exact } = await compiled((g, error) => g.square(error))
    for (const row of [calibration[0].input, inUnits([20, 0, 0, 0, 0]), inUnits([-15, 15, 0, 15, -15])]) {
      checkInput(model.description.input, row)
      const [wanted] = exact.logits(row)
      expect(simulatedValues(model, row)[0] / wanted).toBeCloseTo(1, 1)
    }
  })

  test('keeps the usual ranges, if it is none', async () => {
    const { model, summary, exact } = await compiled((_, error) => error)
    expect(summary.anomalySpans).toBeUndefined()
    expect(() => checkInput(model.description.input, inUnits([20, 0, 0, 0, 0]))).toThrow('outside')
    const [{ input: row }] = calibration
    expect(simulatedValues(model, row)[0]).toBeCloseTo(exact.logits(row)[0], 1)
  })
})
