// The paper's argmax: its conditions, what they cost the certificate, and that they suffice under real encryption.

import { afterAll, describe, expect, test } from 'vitest'
import { planCost } from '../../common/models/traffic.js'
import { readVerdict } from '../../common/models/verdict.js'
import { votesNeeded } from '../../common/statistics.js'
import { cheonSign, settledFrom } from '../../compiler/circuits/cheon-sign.js'
import { evaluateComposite } from '../../compiler/math/chebyshev.js'
import { describePlans } from '../../compiler/summary/describe.js'
import { tabulate } from '../../engine/math/vectors.js'
import { evaluatePhoenix } from '../../evaluation/phoenix.js'
import { encryptedRunner } from '../../evaluation/runners.js'
import {
  certificateOf,
  compileNetwork,
  identityNetwork,
  randomInputs,
  randomNetwork,
} from '../support/networks.js'

const CHEON = certificateOf({ argmax: 'cheon', samples: 128 })

async function figuresOf(model, backend, count, plan?) {
  const inputs = randomInputs(model.description.input.shape[0], count)
  return (await evaluatePhoenix(model, inputs, { backend, plan })).figures
}

test('noise between its stages does not blow the sign up', () => {
  const stages = cheonSign(5, 1)
  const from = settledFrom(stages, 0.01)
  const signs = tabulate(20_000, (step) =>
    stages.reduce((x, stage) => evaluateComposite([stage], x) * 1.002, from ** (step / 20_000)),
  )
  expect(signs.every((sign) => Math.abs(sign - 1) < 0.011)).toBe(true)
})

test('two classes fit both plans', async () => {
  const { model, summary } = await compileNetwork(randomNetwork([6, 8, 1]), CHEON)
  expect(summary.planned.map(({ depth }) => depth)).toEqual(new Array(2).fill(3 + 20 + 2))
  for (const plan of ['light', 'one-round'])
    expect((await figuresOf(model, 'simulated', 10, plan)).agreement).toBe(1)
})

test('its violations are charged to τ, and their bound to α', async () => {
  const { model } = await compileNetwork(randomNetwork([6, 1]), CHEON, { plans: ['light'] })
  const { violation, votesNeeded: needed, samples, tau, alpha } = model.description.certificate
  // 151 trials without a violation still leave this much at confidence 1 − α/2.
  expect(violation).toBeGreaterThanOrEqual(1 - (alpha / 2) ** (1 / 151))
  expect(needed).toBe(votesNeeded(samples, tau + violation, alpha / 2))
  expect(needed).toBeGreaterThan(votesNeeded(samples, tau, alpha))
  await expect(compileNetwork(randomNetwork([6, 1]), { ...CHEON, samples: 26 })).rejects.toThrow(
    /may vote wrongly.*26 samples cannot certify/,
  )
})

test('ten classes are certified on light, with its small keys, as exact arithmetic certifies them', async () => {
  const { model, summary } = await compileNetwork(randomNetwork([12, 8, 10]), CHEON)
  expect(model.description.plans).toEqual(['light'])
  expect(planCost(model.description).keyBytes).toBeLessThan(1e7)
  expect(describePlans(summary)).toMatch(
    /probability at most [\d.]+%[\s\S]*no one-round +The network is too deep/,
  )
  const figures = await figuresOf(model, 'encrypted', 5)
  expect(figures).toMatchObject({ unsound: 0, outOfRange: 0, agreement: 1 })
  expect(figures.certified).toBeGreaterThan(0)
})

describe('on chosen logits, under real encryption', async () => {
  const { model, summary } = await compileNetwork(identityNetwork(10), CHEON, { plans: ['light'] })
  const { gap, logitRange } = summary.planned[0].cheon
  const runner = await encryptedRunner(model.plans[0])
  afterAll(() => runner.close())
  const silence = (count) => Array.from({ length: count }, () => new Float64Array(10))
  const draws = { preselection: silence(CHEON.preselectSamples), voting: silence(CHEON.samples) }
  /** All but class 3 are tied. */
  const verdictAt = (lead) =>
    readVerdict(model.description, runner.slots(new Float64Array(10).fill(0.2).with(3, 0.2 + lead), draws))

  test('a lead of just the stated gap wins every vote, and that gap is fine', () => {
    expect(gap).toBeLessThan((logitRange[1] - logitRange[0]) / 500)
    expect(verdictAt(gap)).toEqual({ class: 3, votes: CHEON.samples })
  })

  test('a tie of all classes is no certificate', () => {
    expect(verdictAt(0)).toBeUndefined()
  })

  test('a logit outside the range is an error', () => {
    expect(() => verdictAt(1.01 * (logitRange[1] - logitRange[0]))).toThrow(/left the range/)
  })
})
