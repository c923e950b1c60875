// The ways to a false certificate, forced with chosen logits and chosen noise.

import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { orOutOfRange } from '../../common/models/guard.js'
import { readVerdict } from '../../common/models/verdict.js'
import { designSign } from '../../compiler/circuits/sign.js'
import { nodesOf, replaced } from '../../compiler/graph/graph.js'
import { evaluateComposite } from '../../compiler/math/chebyshev.js'
import { planOf } from '../../engine/model/model.js'
import { encryptedRunner, simulatedRunner } from '../../evaluation/runners.js'
import { certificateOf, compileNetwork, identityNetwork } from '../support/networks.js'
import { withComparison, withGraph } from '../support/plans.js'

/** Noise that adds these logits: runs of [count, logits] for the voters, and one for all of preselection. */
function draws(voting, preselection = [0, 0, 0]) {
  return {
    preselection: new Array(8).fill(Float64Array.from(preselection)),
    voting: voting.flatMap(([count, logits]) => new Array(count).fill(Float64Array.from(logits))),
  }
}

const silence = draws([[64, [0, 0, 0]]])

const { model: threeClasses, summary } = await compileNetwork(identityNetwork(3), certificateOf())

/** A verdict, undefined for an abstention, or the error's code. */
function outcomeOf(plan, runner, logits, noise) {
  const outcome = orOutOfRange(() => readVerdict(plan.description, runner.slots(logits, noise)))
  return outcome?.code ?? outcome
}

describe.each([
  ['light', 'simulated', simulatedRunner],
  ['light', 'encrypted', encryptedRunner],
  ['one-round', 'simulated', simulatedRunner],
  ['one-round', 'encrypted', encryptedRunner],
])('%s, %s', (name, _, open) => {
  const plan = planOf(threeClasses, name)
  let runner
  const verdict = (logits, noise = silence) => readVerdict(plan.description, runner.slots(logits, noise))

  beforeAll(async () => {
    runner = await open(plan)
  })
  afterAll(() => runner.close())

  test('k votes certify, and one fewer abstains', () => {
    const split = (votes) =>
      draws([
        [votes, [0, 0, 0]],
        [64 - votes, [0.8, 0, 0]],
      ])
    expect(verdict([0.1, 0.6, 0.2])).toEqual({ class: 1, votes: 64 })
    expect(verdict([0.1, 0.6, 0.2], split(59))).toEqual({ class: 1, votes: 59 })
    expect(verdict([0.1, 0.6, 0.2], split(58))).toBeUndefined()
  })

  test('a tie gives nobody a vote', () => {
    expect(verdict([0.5, 0.5, 0.1])).toBeUndefined()
    expect(verdict([0.5, 0.5, 0.1], draws([[64, [0, 0, 0]]], [0.3, 0, 0]))).toBeUndefined()
    expect(
      verdict(
        [0.5, 0.5, 0.1],
        draws(
          [
            [58, [0.3, 0, 0]],
            [6, [0, 0, 0]],
          ],
          [0.3, 0, 0],
        ),
      ),
    ).toBeUndefined()
  })

  test('a preselected loser abstains, though another class has every vote', () => {
    expect(verdict([0.1, 0.6, 0.2], draws([[64, [0, 0, 0]]], [0, 0, 0.7]))).toBeUndefined()
  })

  test('logits just inside the range get their verdict', () => {
    expect(verdict([0, 0.3, 0.999 * plan.range])).toEqual({ class: 2, votes: 64 })
  })

  // On light a mask is a little under 1, which shortens each difference before it is compared.
  test.each(name === 'light' ? [1.1, 1.5, 1000] : [1.0001, 1.005, 1.5, 1000])(
    'one sample at %f of the range is an error',
    (share) => {
      const stray = draws([
        [63, [0, 0, 0]],
        [1, [0, 0, share * plan.range - 0.6]],
      ])
      expect(() => verdict([0, 0.3, 0.6], stray)).toThrow(
        expect.objectContaining({ code: 'OUT_OF_PLANNED_RANGE' }),
      )
    },
  )

  test.each([1.005, 1.5, 1000])('preselection alone at %f of the range is an error', (share) => {
    const stray = draws([[64, [0, 0, 0]]], [0, 0, share * plan.range - 0.6])
    expect(outcomeOf(plan, runner, [0, 0.3, 0.6], stray)).toBe('OUT_OF_PLANNED_RANGE')
  })
})

describe('against rivals, without the guards', () => {
  const planned = summary.planned.find(({ plan }) => plan.description.plan === 'light')
  const { comparison } = planned.config.smoothing
  const outcomesOf = (plan, cases) => {
    const runner = simulatedRunner(plan)
    return cases.map(([logits, noise]) => outcomeOf(plan, runner, logits, noise))
  }

  test('a stage of degree 3 modulo 4 certifies a class that loses by just over the range', () => {
    // Class 0 is preselected, and then loses to class 2 in every sample.
    const cases = Array.from({ length: 30 }, (_, step) => [
      [0.6, 0.3, 0],
      draws([[64, [0, 0, 0.6 + (0.99 + step / 300) * comparison.range]]]),
    ])
    const turning = designSign([11, 5, 13, 5], 1e-2).stages[0]
    const unguarded = withComparison(threeClasses, planned, { stages: comparison.stages.with(0, turning) })
    expect(outcomesOf(unguarded, cases)).toContainEqual({ class: 0, votes: 64 })
    expect(new Set(outcomesOf(planned.plan, cases))).toEqual(new Set([undefined, 'OUT_OF_PLANNED_RANGE']))
  })

  test("a loser's slightly negative mask times its negative difference certifies a tie", () => {
    const far = 0.95 * comparison.range
    // Class 0 is preselected, and then ties with class 1 in every sample. The losers' losses set what the mask leaks.
    const cases = Array.from({ length: 16 }, (_, step) => [
      [0, 0, 0],
      draws([[64, [far, far, 0]]], [0.6, 0.3, 0.3 + (step - 8) * 0.002 * comparison.range]),
    ])
    const { certified } = planned.lowered
    const mask = nodesOf(certified).find(({ kind }) => kind === 'leads').operands[1]
    const unsquared = withGraph(threeClasses, planned, replaced(certified, mask, mask.operands[0]))
    expect(outcomesOf(unsquared, cases)).toContainEqual({ class: 0, votes: 64 })
    expect(new Set(outcomesOf(planned.plan, cases))).toEqual(new Set([undefined]))
  })
})

describe('among all pairs, without the guards', () => {
  test('stages of degree 3 modulo 4 certify the loser just outside the range', async () => {
    const { model, summary } = await compileNetwork(identityNetwork(2), certificateOf(), { plans: ['light'] })
    const [planned] = summary.planned
    const { comparison } = planned.config.smoothing
    const noise = {
      preselection: new Array(8).fill(new Float64Array(2)),
      voting: new Array(64).fill(new Float64Array(2)),
    }
    const logits = [0, 1.012 * comparison.range]
    const verdictOf = (tried) => readVerdict(tried.description, simulatedRunner(tried).slots(logits, noise))

    const turning = designSign([11, 13, 13, 13], 1e-3).stages[0]
    expect(evaluateComposite([turning], 1.006)).toBeLessThan(0)
    const unguarded = {
      stages: comparison.stages.with(0, turning),
      gain: comparison.gain * (1.006 / 1.012),
    }
    expect(verdictOf(withComparison(model, planned, unguarded))).toEqual({
      class: 0,
      votes: 64,
    })
    expect(() => verdictOf(planned.plan)).toThrow('left the range')
  })

  test("a loser's slightly negative mask times its negative excess would certify it", async () => {
    const certificate = certificateOf({ samples: 1024, tau: 0.9 })
    const { model, summary } = await compileNetwork(identityNetwork(2), certificate, { plans: ['light'] })
    const [planned] = summary.planned
    const { comparison } = planned.config.smoothing
    const slotsOfLoser = (tried) => {
      const runner = simulatedRunner(tried)
      const zero = new Float64Array(2)
      const noise = { preselection: new Array(8).fill(zero), voting: new Array(1024).fill(zero) }
      return Array.from({ length: 20 }, (_, step) => runner.slots([0, 0.05 + step / 25], noise)[0])
    }
    // Within 0.2%, which would do for a step that only had to be near 0 or 1.
    const { stages } = designSign(
      comparison.stages.map((stage) => stage.length - 1),
      4e-3,
    )
    const loose = withComparison(model, planned, { stages, squareMask: false })
    expect(Math.max(...slotsOfLoser(loose))).toBeGreaterThan(0.5)
    expect(Math.max(...slotsOfLoser(planned.plan).map(Math.abs))).toBeLessThan(0.25)
  })
})

describe('reading a result', () => {
  const description = {
    certificate: { samples: 64, votesNeeded: 59, argmax: 'minimax' },
    result: { slots: [0, 2] },
  }
  const read = (...slots) => readVerdict(description, Float64Array.from(slots))

  test('fractions round', () => {
    expect(read(-0.28, 0.01, 5.7, 0)).toEqual({ class: 1, votes: 64 })
    expect(read(0.49, 0, 0, 0)).toBeUndefined()
    expect(read(-58.2, 0, 0, 0)).toBeUndefined()
  })

  test('votes themselves certify from k up, and are read from one period', () => {
    const votes = { ...description, upload: { rows: 1 }, result: { version: 2, slots: [1, 0], period: 2 } }
    const readTwice = (...slots) => readVerdict(votes, Float64Array.from([...slots, ...slots]))
    expect(readTwice(58.6, -0.3)).toEqual({ class: 1, votes: 59 })
    expect(readTwice(0, 58.4)).toBeUndefined()
    for (const ruined of [
      [65, 0],
      [-1, 0],
      [60, 1],
    ])
      expect(() => readTwice(...ruined)).toThrow('no verdict')
  })

  test.each([
    ['a slot between classes', [3, 0.6, 0, 0]],
    ['two classes', [3, 0, -1, 0]],
    ['too many votes', [7, 0, 0, 0]],
    ['too few votes', [-59, 0, 0, 0]],
    ['NaN', [Number.NaN, 0, 0, 0]],
  ])('%s is an error that quotes no slot', (_, slots) => {
    expect(() => read(...slots)).toThrow(/^There is no verdict\D*$/)
  })
})
