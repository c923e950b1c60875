// Pipelines and trees through the importer and the compiler, against ONNX Runtime.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { encodeRow, OTHER } from '../../common/models/columns.js'
import { readScores } from '../../common/models/verdict.js'
import { DataType } from '../../common/onnx/protobuf.js'
import { compile } from '../../compiler/compile.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { importOnnx } from '../../compiler/import/import.js'
import { evaluatePhoenix } from '../../evaluation/phoenix.js'
import { simulatedRunner } from '../../evaluation/runners.js'
import { certificateOf } from '../support/networks.js'
import { loans, pipelineBytes } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const read = (build, mlVersion?) => importOnnx(write('pipeline.onnx', pipelineBytes(build, mlVersion)))
const rowsOf = (rows) => rows.map((row) => Float32Array.from(row))
const encoded = ({ inputShape: shape, columns }, row) => encodeRow({ shape, columns }, Float32Array.from(row))
const valueAt = (model, row) => new PlainNetwork(model.network).logits(encoded(model, row))[0]
const stump = (value, mode = 'LEQ', more = {}) => ({ feature: 0, mode, value, yes: [1], no: [0], ...more })

describe('columns', () => {
  test('names, categories and classes come from the file, and fitted numbers stay in the network', async () => {
    const model = await importOnnx(write('loans.onnx', loans()))
    expect(model).toMatchObject({
      features: ['income', 'job', 'sex'],
      labels: ['deny', 'grant'],
      link: 'sigmoid',
      columns: [
        { isText: false, takesMissing: true },
        { isText: true, categories: ['chef', 'clerk', 'nurse, night'], takesOthers: true },
        { isText: true, categories: ['F', 'M'], takesOthers: false },
      ],
    })
    expect(JSON.stringify(model.columns)).not.toContain('45')
    expect(valueAt(model, [Number.NaN, 0, 1])).toBeCloseTo(1, 6)
    expect(valueAt(model, [70, OTHER, 0])).toBeCloseTo(2, 6)
    expect(await checkAgainstRuntime(model, rowsOf([[70, 1, 0]]))).toBeLessThan(1e-6)
  })

  test('a label encoder gives its default to an unknown category, and without one takes none', async () => {
    const encoder = (more) => (p) => {
      const entries = {
        keys_strings: { strings: ['low', 'high'] },
        values_floats: { floats: [3, 7] },
        ...more,
      }
      const level = p.ml('LabelEncoder', [p.column('level', 'text')], entries)
      return p.ml('LinearRegressor', [p.concat(level, p.column('size'))], {
        coefficients: { floats: [1, 10] },
      })
    }
    const lenient = await read(encoder({ default_float: { float: -1 } }), 2)
    expect([0, 1, OTHER].map((level) => valueAt(lenient, [level, 1]))).toEqual([13, 17, 9])
    expect(await checkAgainstRuntime(lenient, rowsOf([[1, 2]]))).toBeLessThan(1e-6)
    expect((await read(encoder({}), 2)).columns[0].takesOthers).toBe(false)
  })

  test.each([
    ['kernel machines', (p) => p.ml('SVMRegressor', [p.column('x')])],
    ['the MAX of its trees', (p) => p.trees(p.column('x'), [stump(1)], { aggregate_function: 'MAX' })],
    ['max_depth', (p) => p.trees(p.column('x'), [stump(1)], { nodes_truenodeids: [0, 0, 0] })],
    ['feature 3 of 1', (p) => p.trees(p.column('x'), [stump(1, 'LEQ', { feature: 3 })])],
  ])('a refusal names %s', async (cause, build) => {
    await expect(read(build)).rejects.toThrow(cause)
  })
})

describe('trees', () => {
  // Few values, so that rows fall on thresholds, and paths repeat and contradict themselves.
  const value = fc.integer({ min: -2, max: 2 })
  const { tree, split } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 3 },
      fc.array(fc.integer({ min: -9, max: 9 }), { minLength: 1, maxLength: 1 }),
      tie('split'),
    ),
    split: fc.record({
      feature: fc.nat(2),
      mode: fc.constantFrom('LEQ', 'LT', 'GTE', 'GT', 'EQ', 'NEQ'),
      value: fc.oneof({ arbitrary: value, weight: 5 }, fc.constantFrom(-Infinity, Infinity)),
      missingIsTrue: fc.boolean(),
      yes: tie('tree'),
      no: tie('tree'),
    }),
  }))
  const row = fc.array(fc.oneof(value, fc.constant(Number.NaN), fc.constant(0.5)), {
    minLength: 3,
    maxLength: 3,
  })

  test('any ensemble gives what ONNX Runtime gives, on thresholds and missing cells too', async () => {
    await fc.assert(
      fc.asyncProperty(
        split,
        fc.array(tree, { maxLength: 3 }),
        fc.array(row, { minLength: 20, maxLength: 20 }),
        async (first, others, rows) => {
          const always = [0, 1, 2].map((feature) => stump(0, 'LT', { feature, yes: [100] }))
          const model = await read((p) => p.trees(p.column('x', 'float32', 3), [...always, first, ...others]))
          expect(await checkAgainstRuntime(model, rowsOf(rows))).toBeLessThan(1e-6)
        },
      ),
      { numRuns: 40 },
    )
  })

  test("a value next to a scaled threshold goes where the scaler's rounding sends it", async () => {
    const { fround } = Math
    const number = fc.integer({ min: -5000, max: 5000 }).map((whole) => fround(whole / 37))
    await fc.assert(
      fc.asyncProperty(
        number,
        number,
        number.filter(Boolean),
        fc.constantFrom('LEQ', 'LT'),
        async (x, offset, scale, mode) => {
          const threshold = fround(fround(x - offset) * scale)
          const model = await read((p) =>
            p.trees(p.scaled(p.column('x'), [offset], [scale]), [stump(threshold, mode)]),
          )
          const near = [-3, -2, -1, 0, 1, 2, 3].map((steps) => [x * (1 + steps * 2 ** -23)])
          expect(await checkAgainstRuntime(model, rowsOf([...near, [x - 1], [x + 1]]))).toBe(0)
        },
      ),
      { numRuns: 30 },
    )
  })

  test('a missing number is taken where the file directs it or no tree asks, and refused where it does not say', async () => {
    const takenBy = async (...trees) => {
      const { columns } = await read((p) => p.trees(p.column('x', 'float32', 3), trees))
      return columns.map(({ takesMissing }) => takesMissing)
    }
    const onPresence = stump(Infinity, 'LEQ', { feature: 1 })
    expect(await takenBy(stump(1), onPresence)).toEqual([false, false, true])
    expect(await takenBy(stump(1, 'LEQ', { missingIsTrue: true }), onPresence)).toEqual([true, true, true])
  })

  test('the newer spelling, with a set of categories', async () => {
    const floats = (floatData) => ({ t: { dims: [floatData.length], dataType: DataType.float32, floatData } })
    const attributes = {
      n_targets: 1,
      tree_roots: [0],
      nodes_featureids: [0, 1],
      nodes_modes: { t: { dims: [2], dataType: DataType.uint8, int32Data: [0, 6] } },
      nodes_splits: floats([1.5, 0]),
      membership_values: floats([2, 5, Number.NaN]),
      nodes_truenodeids: [0, 1],
      nodes_trueleafs: [1, 1],
      nodes_falsenodeids: [1, 2],
      nodes_falseleafs: [0, 1],
      leaf_targetids: [0, 0, 0],
      leaf_weights: floats([10, 20, 30]),
    }
    const model = await read((p) => p.ml('TreeEnsemble', [p.column('x', 'float32', 2)], attributes), 5)
    const rows = [
      [1.5, 2],
      [2, 2],
      [2, 5],
      [2, 3],
    ]
    expect(rows.map((each) => valueAt(model, each))).toEqual(
      [10, 20, 20, 30].map((each) => expect.closeTo(each, 9)),
    )
    expect(await checkAgainstRuntime(model, rowsOf(rows))).toBeLessThan(1e-6)
  })

  test('compiled, they decide values on a threshold, and a missing cell that calibration never saw', async () => {
    // As XGBoost writes it: the threshold is a value of the data, and tiny beside the column's range.
    const trees = [
      stump(1, 'LT', { missingIsTrue: false, yes: [-2], no: [1] }),
      stump(40, 'LT', { feature: 1, missingIsTrue: true, yes: [0], no: [4] }),
    ]
    const imported = await read((p) => p.trees(p.column('x', 'float32', 2), trees))
    const calibration = rowsOf([
      [0, 39],
      [5000, 40],
      [90000, 20],
      [0, 70],
    ]).map((input) => ({ input }))
    const { model } = await compile({
      ...imported,
      name: 'trees',
      calibration,
      plans: ['light'],
      bulk: false,
    })
    const [plan] = model.plans
    const runner = simulatedRunner(plan)
    const rows = [
      [0, 39],
      [0, 40],
      [5000, 41],
      [Number.NaN, Number.NaN],
    ]
    const values = rows.map(
      (each) => readScores(plan.description, runner.slots(encoded(imported, each))).scores[0],
    )
    expect(values).toEqual([-2, 2, 5, 1].map((each) => expect.closeTo(each, 1)))
  })

  test('under a certificate, samples that land on a threshold neither ruin a verdict nor add votes', async () => {
    // The class changes at 80. The split at 50 leaves it alone, and moves the logit far.
    const trees = [stump(50, 'LEQ', { yes: [-5], no: [-2] }), stump(80, 'LEQ', { yes: [0], no: [4] })]
    const imported = await read((p) => p.trees(p.column('x'), trees))
    const { model } = await compile({
      ...imported,
      name: 'smoothed',
      labels: ['low', 'high'],
      calibration: Array.from({ length: 2000 }, (_, at) => ({ input: Float32Array.of(at / 20) })),
      certificate: certificateOf(),
      fidelity: 1,
      plans: ['light'],
      bulk: false,
    })
    const around = (threshold, label) =>
      Array.from({ length: 9 }, (_, at) => ({ input: Float32Array.of(threshold + (at - 4) / 20), label }))
    const judge = async (data) => (await evaluatePhoenix(model, data, { backend: 'simulated' })).figures
    expect(await judge(around(50, 0))).toMatchObject({ certifiedAccuracy: 1, agreement: 1, outOfRange: 0 })
    expect(await judge(around(80, 1))).toMatchObject({ unsound: 0, overcounted: 0, outOfRange: 0 })
  })
})
