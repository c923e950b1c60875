// A result is within its stated error, or it is refused.

import { describe, expect, test } from 'vitest'
import { orOutOfRange } from '../../common/models/guard.js'
import { readScores, readVerdict } from '../../common/models/verdict.js'
import { guardDegree, guardReach, MOST_GUARD_TERMS } from '../../compiler/circuits/guard.js'
import { compositesOf, PlainNetwork } from '../../compiler/graph/network.js'
import { applySeries } from '../../compiler/math/chebyshev.js'
import { planOf, programsOf } from '../../engine/model/model.js'
import { encryptedRunner } from '../../evaluation/runners.js'
import { importer } from '../support/imports.js'
import { certificateOf, compileNetwork } from '../support/networks.js'
import { scratchFolder } from '../support/scratch.js'

const { read } = importer(scratchFolder().write)

/** Its hidden units read the contrast of two pixels, which calibration keeps under 0.05. One alone would be an ending. */
async function compileContrast(activation, certificate, options = {}) {
  const { network, inputShape } = await read(['n', 2, 2], (g, x) => {
    const hidden = g.op('MatMul', [g.op('Flatten', [x]), g.floats([4, 2], [20, 10, -20, -10, 0, 0, 0, 0])])
    return g.op('Gemm', [g.op(activation, [hidden]), g.floats([2, 2], [0, 3, 0, 2]), g.floats([2], [1, 0])])
  })
  const calibration = Array.from({ length: 300 }, (_, at) => ({ input: withContrast(0.05 * Math.sin(at)) }))
  const settings = { inputShape, calibration, inputRange: [0, 1], ...options }
  return compileNetwork(network, certificate, settings)
}

const withContrast = (contrast) => Float32Array.of(0.5 + contrast / 2, 0.5 - contrast / 2, 0, 1)
/** Closely spaced where a polynomial is wrong but not yet huge. */
const CONTRASTS = Array.from({ length: 30 }, (_, step) => 0.05 * 1.04 ** step).concat(0.5, 1)
const isRefusal = (outcome) => outcome?.code === 'OUT_OF_PLANNED_RANGE'

test.each([3, 4, 5, 6, 7])('one unit past the reach of depth %i outweighs a full slot of others', (depth) => {
  const term = [...new Array(guardDegree(depth)).fill(0), 1]
  const [atReach] = applySeries(term, Float64Array.of(guardReach(depth)))
  expect(atReach ** 2).toBeCloseTo(2 * MOST_GUARD_TERMS, 3)
})

describe.each([
  ['Relu', 'light', 0],
  ['Relu', 'light', 1],
  ['Relu', 'one-round', 0],
  ['Tanh', 'light', 0],
])('%s on %s with %i composites, under real encryption', (activation, name, composites) => {
  test('gives scores within the stated error, up to a point, and then refuses', async () => {
    const options = { plans: [name], ...(composites && { fidelity: 1 }) }
    const { model, summary } = await compileContrast(activation, undefined, options)
    expect(compositesOf(model.network)).toHaveLength(composites)
    const plan = planOf(model, name)
    const runner = await encryptedRunner(plan)
    const bound = summary.approximation.errorBound + summary.planned[0].resolution
    const refusals = CONTRASTS.map(withContrast).map((input) => {
      const outcome = orOutOfRange(() => readScores(plan.description, runner.slots(input)))
      if (isRefusal(outcome)) return true
      const exact = new PlainNetwork(model.original).logits(input)
      expect(Math.abs(outcome.scores[1] - exact[1])).toBeLessThan(bound)
      return false
    })
    runner.close()
    expect(bound).toBeLessThan(0.3)
    expect(refusals.indexOf(true)).toBeGreaterThan(10)
    expect(refusals.indexOf(true)).toBe(refusals.lastIndexOf(false) + 1)
  })
})

test('a bulk row just out of range is refused alone', async () => {
  const { model } = await compileContrast('Relu', undefined, { plans: ['light'], bulk: true })
  const [single, bulk] = programsOf(model.plans)
  const [one, many] = [await encryptedRunner(single), await encryptedRunner(bulk)]
  const outcomeOf = (plan, slots) => orOutOfRange(() => readScores(plan.description, slots))
  const trips = (contrast) => isRefusal(outcomeOf(single, one.slots(withContrast(contrast))))
  let [inside, outside] = [0.05, 0.2]
  for (let step = 0; step < 12; step++) {
    const middle = (inside + outside) / 2
    if (trips(middle)) outside = middle
    else inside = middle
  }
  const outcomes = many
    .rows([0.04, outside * 1.0002, -0.04].map(withContrast))
    .map((slots) => outcomeOf(bulk, slots))
  expect(outcomes).toMatchObject([{ class: 1 }, { code: 'OUT_OF_PLANNED_RANGE' }, { class: 0 }])
  for (const runner of [one, many]) runner.close()
})

test('a verdict is the right class or refused, however far one input goes', async () => {
  const certificate = certificateOf({ noise: { guarantee: 'l2', sigma: 0.001 } })
  const { model } = await compileContrast('Relu', certificate, { plans: ['light'] })
  const plan = planOf(model, 'light')
  const runner = await encryptedRunner(plan)
  // The network is flat on this side, so only the guard can tell that its polynomial is not.
  const outcomes = CONTRASTS.filter((_, at) => at % 3 === 0).map((contrast) =>
    orOutOfRange(() => readVerdict(plan.description, runner.slots(withContrast(-contrast)))),
  )
  runner.close()
  expect(new Set(outcomes.map((outcome) => outcome?.code ?? outcome?.class))).toEqual(
    new Set([0, 'OUT_OF_PLANNED_RANGE']),
  )
})

test('a guarded model has a format that clients without the guard refuse', async () => {
  const { model } = await compileContrast('Relu', undefined, { plans: ['light'] })
  expect(model.description).toMatchObject({ formatVersion: 3, result: { guard: expect.any(Object) } })
})
