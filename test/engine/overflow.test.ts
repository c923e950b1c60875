// A result that has overflowed is spread evenly over its modulus, and may have as few coefficients as it has scores.

import { expect, test } from 'vitest'
import { modulusAt } from '../../common/ckks/parameters.js'
import { orOutOfRange } from '../../common/models/guard.js'
import { readScores } from '../../common/models/verdict.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { compileNetwork, randomInputs, randomNetwork } from '../support/networks.js'

const TRIALS = 4000

async function compiled(outputs) {
  const { model } = await compileNetwork(randomNetwork([4, 8, outputs]), undefined, { plans: ['light'] })
  return { network: new PlainNetwork(model.network), description: model.plans[0].description }
}

/** How many overflowed results, with one free value for each score, are read as answers. */
function believed(description) {
  const { encryption, result } = description
  const room = modulusAt(encryption, result.primes) / result.scale
  const random = seededRandom('overflow')
  const results = Array.from({ length: TRIALS }, () =>
    uniforms(random, result.slots.length).map((share) => (share - 0.5) * room),
  )
  return results.filter((slots) => !(orOutOfRange(() => readScores(description, slots)) instanceof Error))
    .length
}

test.each([1, 2, 3])(
  'an exact network with %i outputs refuses an overflow, and no input in range',
  async (outputs) => {
    const { network, description } = await compiled(outputs)
    expect(believed(description)).toBe(0)
    for (const { input } of randomInputs(4, 200)) {
      const corner = input.map(Math.round)
      const logits = network.logits(corner)
      expect(readScores(description, logits).scores).toEqual(
        [...logits].map((logit) => expect.closeTo(logit, 2)),
      )
    }
  },
)

test('a stored model that states no limit refuses an overflow too, and keeps scores of 100,000', async () => {
  const { description } = await compiled(3)
  const unstated = { ...description, result: { ...description.result, limit: undefined } }
  expect(believed(unstated)).toBe(0)
  expect(readScores(unstated, Float64Array.of(-1e5, 0, 1e5)).scores).toEqual([-1e5, 0, 1e5])
})
