// Columns as pandas types them, and the transforms that the client computes.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { readCell } from '../../cli/files/table/cells.js'
import { encodedBounds, encodeRow, OTHER, toRow, valueOfText } from '../../common/models/columns.js'
import { transformed } from '../../common/models/transforms.js'
import { DataType } from '../../common/onnx/protobuf.js'
import { compile } from '../../compiler/compile.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { importOnnx } from '../../compiler/import/import.js'
import { withSmoothedBins } from '../../compiler/import/pipeline/smoothed-bins.js'
import { settleCertificate } from '../../compiler/settings.js'
import { evaluatePhoenix } from '../../evaluation/phoenix.js'
import { readInput } from '../../sdk/input.js'
import { certificateOf } from '../support/networks.js'
import { pipelineBytes } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const read = (build) => importOnnx(write('pipeline.onnx', pipelineBytes(build)))
const inputOf = ({ inputShape: shape, features, columns }) => ({
  shape,
  features,
  columns,
  min: [-1e12],
  max: [1e12],
})
const valueAt = (model, given) =>
  new PlainNetwork(model.network).logits(encodeRow(inputOf(model), readInput(inputOf(model), given)))[0]
const weighted = (p, x, floats, intercept = 0) =>
  p.ml('LinearRegressor', [x], { coefficients: { floats }, intercepts: { floats: [intercept] } })
const asFloat = (p, x) => p.op('Cast', [x], { to: DataType.float32 })
const PLAIN = {
  isText: false,
  categories: [],
  takesOthers: true,
  takesMissing: false,
  isIgnored: false,
  step: 0,
}

describe('types', () => {
  test('doubles and Booleans, under the names that they had before export', async () => {
    const model = await read((p) => {
      const income = p.scaled(p.column('income_net', 'float64'), [50], [0.5])
      return weighted(p, p.concat(income, asFloat(p, p.column('owner', 'bool'))), [1, 10])
    })
    expect(valueAt(model, { 'income.net': 54, owner: true })).toBe(12)
    expect(valueAt(model, { income_net: 54, owner: false })).toBe(2)
    expect(() => valueAt(model, [54, 2])).toThrow('"owner" is none of')
    expect(await checkAgainstRuntime(model, [Float32Array.of(51.3, 1)])).toBeLessThan(1e-6)
  })

  test('a classifier of doubles leaves its probabilities to the client', async () => {
    const model = await read((p) => {
      const logits = p.op('MatMul', [p.scaled(p.column('x', 'float64'), [1], [2]), p.floats([1, 2], [-1, 1])])
      const shares = p.op('Sigmoid', [logits])
      const probabilities = p.op('Div', [shares, p.op('ReduceSum', [p.op('Abs', [shares]), p.ints([1])])])
      return [p.logistic(logits, [0, 1], 0, ['no', 'yes'])[0], probabilities]
    })
    expect(model.link).toBe('sigmoid')
    expect(valueAt(model, [3])).toBeCloseTo(4, 6)
  })

  test('neighbouring integer codes are told apart at any length, and a rounded one is refused', async () => {
    await fc.assert(
      fc.asyncProperty(fc.integer({ min: 2 ** 24 + 8, max: 2 ** 39 }), async (code) => {
        const model = await read((p) => {
          const indicators = p.ml('OneHotEncoder', [p.column('code', 'int64')], {
            cats_int64s: [code, code + 1],
          })
          return weighted(p, p.op('Reshape', [indicators, p.ints([-1, 2])]), [3, 7])
        })
        expect([0, 1, 2].map((step) => valueAt(model, [code + step]))).toEqual([3, 7, 0])
        expect(await checkAgainstRuntime(model, [toRow(model, [code + 2])])).toBe(0)
        expect(() => valueAt(model, Float32Array.of(code))).toThrow('too long for a Float32Array')
      }),
      { numRuns: 8 },
    )
  })

  test('missing text is the category that converters write for it, and never "None"', () => {
    const missingIn = (...categories) => valueOfText({ categories }, null)
    expect([missingIn('None', 'nan'), missingIn('None', ''), missingIn('None', 'a')]).toEqual([1, 1, OTHER])
    const column = { ...PLAIN, isText: true, categories: ['None', 'a'] }
    const input = { shape: [1], min: [OTHER], max: [1], columns: [column] }
    expect(() => readInput(input, [null])).toThrow('no rule for a missing value')
    expect(readCell('', column, '.')).toEqual({ fault: expect.stringContaining('write None') })
    expect(readCell('None', column, '.')).toEqual({ value: 0 })
  })
})

describe('power transforms', () => {
  const number = (min, max) => fc.integer({ min: 100 * min, max: 100 * max }).map((whole) => whole / 100)
  const power = (kind, lambda) => ({ kind, lambda, offset: 0, scale: 1 })

  test('follow their definitions', () => {
    const boxCox = (x, lambda) => (lambda === 0 ? Math.log(x) : (x ** lambda - 1) / lambda)
    fc.assert(
      fc.property(number(0.01, 20), fc.oneof(number(-3, 3), fc.constantFrom(0, 2)), (x, lambda) => {
        expect(transformed(power('box-cox', lambda), x)).toBeCloseTo(boxCox(x, lambda), 6)
        expect(transformed(power('yeo-johnson', lambda), x)).toBeCloseTo(boxCox(1 + x, lambda), 6)
        expect(transformed(power('yeo-johnson', lambda), -x)).toBeCloseTo(-boxCox(1 + x, 2 - lambda), 6)
      }),
    )
  })

  test('keep every accepted row within the encoded bounds', () => {
    const numbers = fc.array(number(-9, 9), { minLength: 3, maxLength: 3 })
    fc.assert(
      fc.property(numbers, number(-3, 3), number(-9, 9), fc.boolean(), (values, lambda, at, isMissing) => {
        const [low, value, high] = values.map(Math.fround).sort((a, b) => a - b)
        const transforms = [power('yeo-johnson', lambda), { kind: 'threshold', at }]
        const input = {
          shape: [1],
          min: [low],
          max: [high],
          columns: [{ ...PLAIN, takesMissing: true, transforms }],
        }
        const { min, max } = encodedBounds(input)
        for (const [unit, each] of encodeRow(
          input,
          Float32Array.of(isMissing ? Number.NaN : value),
        ).entries()) {
          expect(each).toBeGreaterThanOrEqual(Math.fround(min[unit]))
          expect(each).toBeLessThanOrEqual(Math.fround(max[unit]))
        }
      }),
    )
  })

  test('take no smoothing noise, which could not reach them', () => {
    const columns = [{ ...PLAIN, transforms: [power('box-cox', 1)] }, PLAIN]
    const settle = (noise) => () => settleCertificate(certificateOf({ noise }), 2, columns, ['income', 'age'])
    expect(settle({ guarantee: 'l2', sigma: 1 })).toThrow('"income" goes through a power transform')
    expect(settle({ guarantee: 'fairness', sigma: [1, 1] })).toThrow(
      '"income" goes through a power transform',
    )
    expect(settle({ guarantee: 'fairness', sigma: [0, 1] })).not.toThrow()
  })
})

describe('bins', () => {
  /** As skl2onnx spells a bin's number. */
  const binOf = (p, x, edges) => {
    const below = asFloat(p, p.op('Less', [x, p.floats([edges.length], edges)]))
    return asFloat(p, p.op('ArgMax', [p.concat(below, p.floats([1, 1], [1]))], { axis: 1 }))
  }
  const noise = { guarantee: 'l2', sigma: 1 }

  test('put a value on an edge where ONNX Runtime does, on the client and as steps', async () => {
    const edge = fc.integer({ min: -500, max: 500 })
    await fc.assert(
      fc.asyncProperty(fc.uniqueArray(edge, { minLength: 1, maxLength: 5 }), async (wholes) => {
        const edges = wholes.sort((a, b) => a - b).map((whole) => Math.fround(whole / 7))
        const model = await read((p) => weighted(p, binOf(p, p.imputed(p.column('x'), 3), edges), [1]))
        const near = edges.flatMap((at) => [-1, 0, 1].map((steps) => at * (1 + steps * 2 ** -23)))
        const rows = [...near, Number.NaN].map((value) => Float32Array.of(value))
        expect(await checkAgainstRuntime(model, rows)).toBe(0)
        const smoothed = withSmoothedBins(model, noise)
        expect(smoothed.columns[0].transforms).toBeUndefined()
        for (const row of rows) expect(valueAt(smoothed, row)).toBeCloseTo(valueAt(model, row), 6)
      }),
      { numRuns: 15 },
    )
  })

  test('feel the noise of a certificate, so a value on an edge gets none', async () => {
    const imported = await read((p) => weighted(p, binOf(p, p.column('x'), [10]), [8], -4))
    const { model } = await compile({
      ...imported,
      name: 'bins',
      labels: ['low', 'high'],
      calibration: Array.from({ length: 200 }, (_, at) => ({ input: Float32Array.of(at / 10) })),
      certificate: certificateOf({ noise }),
      plans: ['light'],
      bulk: false,
    })
    const judge = async (value, label) =>
      (await evaluatePhoenix(model, [{ input: Float32Array.of(value), label }], { backend: 'simulated' }))
        .figures
    expect(await judge(10, 1)).toMatchObject({ certified: 0, outOfRange: 0 })
    expect(await judge(15, 1)).toMatchObject({ certifiedAccuracy: 1 })
    expect(await judge(5, 0)).toMatchObject({ certifiedAccuracy: 1 })
  })
})
