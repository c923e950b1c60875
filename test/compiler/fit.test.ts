// Polynomials fitted to the data, ranges proven from a table's box, and fidelity as it is measured.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { classOf, readScores } from '../../common/models/verdict.js'
import { boundsOf } from '../../compiler/graph/bounds.js'
import { compositesOf, PlainNetwork } from '../../compiler/graph/network.js'
import { applySeries, chebyshevNodes } from '../../compiler/math/chebyshev.js'
import { fitSeries } from '../../compiler/math/least-squares.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { largest, sum } from '../../engine/math/vectors.js'
import { programsOf } from '../../engine/model/model.js'
import { encryptedRunner } from '../../evaluation/runners.js'
import { importer } from '../support/imports.js'
import { compileNetwork, randomInputs } from '../support/networks.js'
import { scratchFolder } from '../support/scratch.js'

const { read } = importer(scratchFolder().write)
const LIGHT = { plans: ['light'] }
const gap = (left, right) => largest(Array.from(left, (value, at) => Math.abs(value - right[at])))

function perceptron(widths, activation = 'Relu') {
  return read(['n', widths[0]], (g, input) =>
    widths
      .slice(1)
      .reduce((x, width, at) => g.linear(at ? g.op(activation, [x]) : x, widths[at], width), input),
  )
}

const cornersOf = (features, count) =>
  randomInputs(features, count, 'corners').map(({ input }) => input.map(Math.round))

test('no change to a fitted series lowers its weighted error', () => {
  const property = fc.property(fc.string(), fc.integer({ min: 1, max: 30 }), (seed, degree) => {
    const random = seededRandom(seed)
    const x = chebyshevNodes(100)
    const [y, weights] = [uniforms(random, 100), uniforms(random, 100).map((draw) => 0.01 + draw ** 4)]
    const errorOf = (series) =>
      sum(applySeries(series, x).map((value, at) => weights[at] * (value - y[at]) ** 2))
    const terms = [...Array(degree + 1).keys()]
    const best = fitSeries(terms, { x, y, weights })
    for (const term of terms) {
      for (const change of [-1e-4, 1e-4])
        expect(errorOf(best.with(term, best[term] + change))).toBeGreaterThan(errorOf(best))
    }
  })
  fc.assert(property, { numRuns: 20 })
})

test("no input in a box takes a unit out of the box's bounds", async () => {
  const widths = fc.array(fc.integer({ min: 2, max: 9 }), { minLength: 3, maxLength: 5 })
  const activations = fc.constantFrom('Relu', 'Tanh', 'Gelu', 'Sigmoid')
  const property = fc.asyncProperty(widths, activations, async ([features, ...rest], activation) => {
    const { network } = await perceptron([features, ...rest], activation)
    const box = { lowest: new Float64Array(features), highest: new Float64Array(features).fill(1) }
    const bounds = boundsOf(network, box)
    const inputs = [...cornersOf(features, 50), ...randomInputs(features, 50).map(({ input }) => input)]
    let excess = Number.NEGATIVE_INFINITY
    for (const input of inputs) {
      new PlainNetwork(network).logits(input, (map, values) => {
        const { lowest, highest } = bounds.get(map)
        const past = values.map((value, unit) => Math.max(value - highest[unit], lowest[unit] - value))
        excess = Math.max(excess, largest(past))
      })
    }
    expect(excess).toBeLessThan(1e-9)
    expect(excess).toBeGreaterThan(-1)
  })
  await fc.assert(property, { numRuns: 12 })
})

describe('a table whose rows keep near the middle of its box', async () => {
  const imported = await perceptron([12, 16, 8, 3])
  const calibration = randomInputs(12, 300).map(({ input }) => ({
    input: input.map((value) => 0.4 + value / 5),
  }))
  const options = { ...LIGHT, calibration, inputRange: [0, 1], bulk: true, fidelity: 0.99 }
  const { model, summary } = await compileNetwork(imported.network, undefined, options)

  test('has proven ranges, and so no guard', () => {
    expect(summary.approximation.ranges).toBe('proven')
    expect(model.description.result.guard).toBeUndefined()
  })

  test('answers every corner in one encrypted call, within the stated error', async () => {
    const plan = programsOf(model.plans)[1]
    const runner = await encryptedRunner(plan)
    const corners = cornersOf(12, plan.description.upload.rows)
    const original = new PlainNetwork(model.original)
    const errors = runner
      .rows(corners)
      .map((slots, row) => gap(readScores(plan.description, slots).scores, original.logits(corners[row])))
    runner.close()
    expect(largest(errors)).toBeLessThan(
      summary.approximation.errorBound + summary.planned[0].bulk.resolution,
    )
  })

  test('takes x times a composite step where no one polynomial is fine enough', async () => {
    const finest = await compileNetwork(imported.network, undefined, { ...options, bulk: false, fidelity: 1 })
    expect(compositesOf(finest.model.network).length).toBeGreaterThan(0)
    expect(finest.summary.approximation.logitError).toBeLessThan(summary.approximation.logitError)
  })
})

test('thousands of units with long tails get a margin that holds nearly all new inputs', async () => {
  const { network, inputShape } = await read(['n', 2, 1000], (g, x) =>
    g.linear(g.op('Relu', [g.op('Flatten', [x])]), 2000, 2),
  )
  const longTailed = (count, seed) =>
    randomInputs(2000, count, seed).map(({ input }) => ({ input: input.map((draw) => -Math.log(draw || 1)) }))
  const { model } = await compileNetwork(network, undefined, {
    ...LIGHT,
    inputShape,
    calibration: longTailed(1000, 'seen'),
    fidelity: 0.9,
  })
  const compiled = new PlainNetwork(model.network)
  const refused = longTailed(500, 'new').filter(({ input }) => compiled.logits(input).some(Number.isNaN))
  // The usual margin for 1000 inputs, 1.5, would refuse some 8% of them.
  expect(refused.length).toBeLessThan(5)
})

describe('fidelity', async () => {
  /** The second score is the first, give or take a kink far finer than any polynomial's error. */
  const close = await read(['n', 2, 2], (g, x) => {
    const hidden = g.op('MatMul', [
      g.op('Flatten', [x]),
      g.floats([4, 3], [1, -1, 0, -1, 1, 0, 0, 0, 1, 0, 0, -1]),
    ])
    const kinks = g.op('Relu', [g.op('Mul', [hidden, g.floats([3], [1, 1.01, 1e-4])])])
    const linear = g.op('MatMul', [hidden, g.floats([3, 2], [0, -1, 0, 0, 0, 0])])
    return g.op('Add', [g.op('MatMul', [kinks, g.floats([3, 2], [0, 1, 0, -1 / 1.01, 0, 1])]), linear])
  })
  const imported = await perceptron([200, 12, 12, 4])

  test('is measured on inputs that were not fitted to, and holds for new ones', async () => {
    const calibration = randomInputs(200, 1500)
    const { model, summary } = await compileNetwork(imported.network, undefined, {
      ...LIGHT,
      calibration,
      fidelity: 0.9,
    })
    const [original, compiled] = [model.original, model.network].map((graph) => new PlainNetwork(graph))
    const kept = randomInputs(200, 2000, 'new').filter(
      ({ input }) => classOf(original.logits(input)) === classOf(compiled.logits(input)),
    )
    const { fidelity, inputs } = summary.approximation
    expect(inputs).toBe(500)
    expect(fidelity).toBeLessThan(0.995)
    expect(Math.abs(fidelity - kept.length / 2000)).toBeLessThan(3 * Math.sqrt((1 - fidelity) / inputs))
  })

  test('under 0.95 is refused with its cause, unless the owner asked for that little', async () => {
    const options = { ...LIGHT, inputShape: close.inputShape }
    await expect(compileNetwork(close.network, undefined, options)).rejects.toThrow(
      /a fidelity of 0\.\d+, where the least is 0\.95\. The top two scores usually differ by .*--fidelity/,
    )
    const { summary } = await compileNetwork(close.network, undefined, { ...options, fidelity: 0.1 })
    expect(summary.approximation.fidelity).toBeGreaterThan(0.1)
  })
})
