// A model that reveals only its class: right or an abstention, with nothing else in its result.

import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { planCost } from '../../common/models/traffic.js'
import { classOf, readClass } from '../../common/models/verdict.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { encryptedRunner, simulatedRunner } from '../../evaluation/runners.js'
import { compileNetwork, identityNetwork, randomInputs, randomNetwork } from '../support/networks.js'

const compileClass = (network, options) =>
  compileNetwork(network, undefined, { revealsClass: true, ...options })
const random = seededRandom('reveal class')

describe('among 12 classes whose logits are the input', async () => {
  const { model, summary } = await compileClass(identityNetwork(12), { bulk: true })
  const [plan] = model.plans
  const { description } = plan
  const [{ resolution }] = summary.planned
  const runner = simulatedRunner(plan)
  /** Class `top` leads class `second` by `lead`, and the others are well behind. */
  const logitsWith = (top, second, lead) =>
    uniforms(random, 12)
      .map((share) => share / 2)
      .with(second, 0.7)
      .with(top, 0.7 + lead)

  test('it has the light plan alone, in a format that older clients refuse', () => {
    expect(description).toMatchObject({ plans: ['light'], formatVersion: 3, revealsClass: true })
  })

  test('a lead past the stated resolution gives the class, and a smaller one never gives another', () => {
    const pair = fc.uniqueArray(fc.nat(11), { minLength: 2, maxLength: 2 })
    fc.assert(
      fc.property(pair, fc.constantFrom(1e-6, 0.01, 0.3, 1, 10), ([top, second], share) => {
        const found = readClass(description, runner.slots(logitsWith(top, second, share * resolution)))
        expect(share < 1 ? [top, undefined] : [top]).toContain(found)
      }),
      { numRuns: 25 },
    )
  })

  test('a tie abstains', () => {
    expect(readClass(description, runner.slots(logitsWith(3, 8, 0)))).toBeUndefined()
  })

  test('no slot but the class shows anything through the noise', () => {
    const slots = runner.slots(logitsWith(3, 8, 0.1)).subarray(0, description.result.period)
    const others = [...slots].toSpliced(3, 1)
    expect(Math.min(...others)).toBeGreaterThan(-0.22)
    expect(Math.max(...others)).toBeLessThan(0.02)
  })

  test.each([1.6, 4, 100])(
    'a logit of %f, past the planned range, is an error or the right class',
    (logit) => {
      let found
      try {
        found = readClass(description, runner.slots(logitsWith(3, 8, logit)))
      } catch (error) {
        found = error.code
      }
      expect([3, 'OUT_OF_PLANNED_RANGE']).toContain(found)
    },
  )

  test('in bulk each row has its own class, under real encryption', async () => {
    const encrypted = await encryptedRunner(plan.bulk)
    onTestFinished(() => encrypted.close())
    const inputs = [logitsWith(0, 1, 0.2), logitsWith(5, 6, 0), logitsWith(11, 2, 0.05)]
    const found = encrypted.rows(inputs).map((slots) => readClass(plan.bulk.description, slots))
    expect(found).toEqual([0, undefined, 11])
  })
})

test.each([
  ['one logit', [5, 1]],
  ['a hidden layer', [6, 8, 3]],
])('a network with %s gives its own classes', async (_, widths) => {
  const { model } = await compileClass(randomNetwork(widths))
  const runner = simulatedRunner(model.plans[0])
  const plain = new PlainNetwork(model.network)
  const inputs = randomInputs(widths[0], 8).map(({ input }) => input)
  expect(inputs.map((input) => readClass(model.description, runner.slots(input)))).toEqual(
    inputs.map((input) => classOf(plain.logits(input))),
  )
})

test('77 classes take under 2 MB, and more than 1000 are refused', async () => {
  const { model } = await compileClass(randomNetwork([16, 77]))
  const { bytesSent, bytesReceived } = planCost(model.description)
  expect(bytesSent + bytesReceived).toBeLessThan(2e6)
  await expect(compileClass(randomNetwork([2, 1001]))).rejects.toThrow(/1001 classes.*at most 1000/)
})
