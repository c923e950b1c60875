import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { missingKeys } from '../../common/ckks/keys.js'
import { assertUsable } from '../../common/models/consistency.js'
import { planCost } from '../../common/models/traffic.js'
import { describePlans } from '../../compiler/summary/describe.js'
import { evaluatePhoenix } from '../../evaluation/phoenix.js'
import { certificateOf, compileNetwork, randomInputs, randomNetwork } from '../support/networks.js'

async function figuresOf(model, backend, count, plan?) {
  const inputs = randomInputs(model.description.input.shape[0], count)
  return (await evaluatePhoenix(model, inputs, { backend, plan })).figures
}

const width = fc.integer({ min: 1, max: 24 })
const widths = fc
  .tuple(fc.integer({ min: 2, max: 70 }), fc.array(width, { maxLength: 2 }), fc.integer({ min: 1, max: 12 }))
  .map((parts) => parts.flat())

describe('random networks', () => {
  test('simulated never certifies what exact arithmetic refuses', async () => {
    const noise = fc.constantFrom({ guarantee: 'l2', sigma: 0.08 }, { guarantee: 'l1', halfWidth: 0.1 })
    const samples = fc.integer({ min: 26, max: 300 })
    const totals = { certified: 0, agreement: 0, runs: 0 }
    await fc.assert(
      fc.asyncProperty(
        widths,
        noise,
        samples,
        fc.integer({ min: 1, max: 20 }),
        async (sizes, noise, samples, preselectSamples) => {
          const network = randomNetwork(sizes, sizes.join())
          const certificate = certificateOf({ noise, samples, preselectSamples })
          const plans = [totals.runs % 2 ? 'one-round' : 'light']
          const { model } = await compileNetwork(network, certificate, { plans })
          assertUsable(model.description, 'INTERNAL')
          const figures = await figuresOf(model, 'simulated', 8)
          expect(figures).toMatchObject({ unsound: 0, overcounted: 0 })
          totals.certified += figures.certified
          totals.agreement += figures.agreement
          totals.runs++
        },
      ),
      { numRuns: Number(process.env.VEIL_TEST_NETWORKS ?? 6) },
    )
    expect(totals.certified / totals.runs).toBeGreaterThan(0.2)
    expect(totals.agreement / totals.runs).toBeGreaterThan(0.9)
  }, 0)

  test('scores are the logits, for any widths and degree', async () => {
    await fc.assert(
      fc.asyncProperty(widths, fc.integer({ min: 2, max: 4 }), async (sizes, degree) => {
        const { model } = await compileNetwork(randomNetwork(sizes, sizes.join(), degree), undefined)
        for (const { description } of model.plans) {
          expect(description.encryption.ringDegree).toBeLessThan(2 ** 15)
          expect((await figuresOf(model, 'simulated', 3, description.plan)).maxScoreError).toBeLessThan(0.01)
        }
      }),
      { numRuns: 8 },
    )
  })

  test('a unit without a square term, and a constant one, keep their values', async () => {
    const network = randomNetwork([5, 4, 3])
    network[0].activation[2].fill(0, 0, 2)
    network[0].activation[1][0] = 0
    const { model } = await compileNetwork(network, undefined)
    expect((await figuresOf(model, 'encrypted', 2)).maxScoreError).toBeLessThan(0.002)
  })

  test.each([
    ['one logit, over several ciphertexts', 'light', [6, 20, 1], { samples: 1100, preselectSamples: 600 }],
    ['two hidden layers', 'light', [9, 6, 5, 4], {}],
    ['one logit', 'one-round', [9, 6, 1], {}],
  ])('%s, on %s: real encryption counts as simulated does', async (_, plan, sizes, settings) => {
    const { model } = await compileNetwork(randomNetwork(sizes), certificateOf(settings), { plans: [plan] })
    const figures = await figuresOf(model, 'encrypted', 3)
    expect(figures).toMatchObject({ unsound: 0, overcounted: 0, agreement: 1 })
    expect(figures.certified).toBeGreaterThan(0)
    expect(figures.maxCountDrift).toBeLessThan(0.5)
  })

  test.each([
    ['a cell with no spare slot, and empty cells', [6, 8, 16], { samples: 100 }, 2.5e6],
    ['several ciphertexts of votes', [6, 20, 5], { samples: 1100 }, 7e6],
    ['a head of 77 classes', [384, 77], { samples: 128 }, 6e6],
    ['100 classes after a hidden layer', [20, 32, 100], { samples: 128 }, 6e6],
  ])('a verdict against rivals, with %s, counts no vote too many', async (_, sizes, settings, mostBytes) => {
    const certificate = certificateOf({ noise: { guarantee: 'l2', sigma: 0.02 }, ...settings })
    const { model } = await compileNetwork(randomNetwork(sizes), certificate, { plans: ['light'] })
    const { bytesSent, bytesReceived } = planCost(model.description)
    expect(bytesSent + bytesReceived).toBeLessThan(mostBytes)
    const figures = await figuresOf(model, 'simulated', 6)
    expect(figures).toMatchObject({ unsound: 0, overcounted: 0, outOfRange: 0 })
    expect(figures.certified).toBeGreaterThan(0.4)
  })
})

test.each([
  [
    /too deep for one round: with 4 layers of activations and the vote, it takes \d+ multiplications in a row, and the limit is 27/,
    [4, 3, 3, 3, 3, 10],
    {},
  ],
  [/too wide: one input needs room for 32768 encrypted/, [4, 14, 140], {}],
  [/too wide: one input needs room for 1048576 encrypted/, [4, 1000], {}],
  [/25 samples can never certify .* at least 26/, [4, 2], { samples: 25 }],
  [/τ must be above 0.5/, [4, 2], { tau: 0.5 }],
  [/σ for 2 features, and the network takes 4/, [4, 2], { noise: { guarantee: 'fairness', sigma: [1, 0] } }],
])('refuses with %s', async (message, sizes, settings) => {
  const compiling = compileNetwork(randomNetwork(sizes), certificateOf(settings), { plans: ['one-round'] })
  await expect(compiling).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(message),
  })
})

describe('plans', () => {
  test('one-round sends less, and light has the smaller keys', async () => {
    const { model } = await compileNetwork(randomNetwork([30, 12, 5]), certificateOf())
    const [light, oneRound] = model.plans.map(({ description }) => planCost(description))
    expect(model.description.plans).toEqual(['light', 'one-round'])
    expect([light.rounds > 1, oneRound.rounds]).toEqual([true, 1])
    expect(oneRound.bytesSent).toBeLessThan(light.bytesSent / 2)
    expect(light.keyBytes).toBeLessThan(oneRound.keyBytes / 2)
  })

  test('linear heads default to the smallest ring, and share its few keys', async () => {
    const compiled = await Promise.all(
      [
        [384, 77],
        [30, 1],
      ].map((sizes) => compileNetwork(randomNetwork(sizes), undefined, { bulk: true })),
    )
    const [head, logistic] = compiled.map(({ model }) => model.description)
    for (const { plans, encryption, bulk } of [head, logistic]) {
      expect(plans).toEqual(['one-round', 'light'])
      for (const each of [encryption, bulk.encryption])
        expect(each).toMatchObject({ ringDegree: 2 ** 13, primes: head.encryption.primes })
    }
    const { keyBytes, bytesSent, bytesReceived } = planCost(head)
    expect(keyBytes).toBeLessThan(1.2e6)
    expect(bytesSent + bytesReceived).toBeLessThan(120e3)
    expect(missingKeys(logistic.encryption.keys, head.encryption.keys).length).toBeLessThan(2)
    expect(describePlans(compiled[0].summary)).toMatch(
      /one-round, the default[\s\S]*nothing beyond the usual security[\s\S]*plan +light\n[\s\S]*refreshes leak nothing/,
    )
  })

  test('a network too deep for one round gets light alone, and a line on why', async () => {
    const { model, summary } = await compileNetwork(
      randomNetwork([4, 3, 3, 3, 3, 10], 'deep'),
      certificateOf(),
    )
    expect(model.description.plans).toEqual(['light'])
    expect(describePlans(summary)).toMatch(/no one-round +The network is too deep/)
    const figures = await figuresOf(model, 'simulated', 4)
    expect(figures).toMatchObject({ unsound: 0, overcounted: 0, outOfRange: 0 })
    expect(figures.certified).toBeGreaterThan(0)
  })
})
