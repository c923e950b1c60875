// What the SDK sends does not depend on an input's values, whatever the server describes.

import fc from 'fast-check'
import { expect, test } from 'vitest'
import { encodeRows } from '../../sdk/phoenix/rows.js'
import { collect } from '../support/files.js'
import { newClient } from '../support/server.js'
import { certifying, described, follow, startMock, withBulk } from './mock.js'

const honest = described()
const mock = await startMock(honest)
const predictions = follow(mock)
const client = await newClient(mock.address)

const changing = (part, change) => described({ [part]: { ...honest[part], ...change } })

/** The predictions that the server sees when it turns a client of `honest` away, and describes `hostile`. */
async function seenUnder(hostile, use) {
  mock.offered = honest
  const model = await client.phoenix('mock', { concurrency: 1 })
  mock.offered = hostile
  predictions.length = 0
  const outcome = await use(model).catch((error) => error)
  return { outcome, seen: [...predictions] }
}

test.each([
  ['a narrower range', changing('input', { min: [20], max: [30] }), /"age" is outside/],
  ['a huge gain', changing('packing', { offset: [23], gain: [1e300] }), /too large to encrypt/],
])('under %s, an input that fails is sent as one that fits is', async (_, hostile, message) => {
  const fitting = await seenUnder(hostile, (model) => model.predict([23, 23]))
  const failing = await seenUnder(hostile, (model) => model.predict([47, 23]))
  expect(fitting.outcome.status).toBe('predicted')
  expect(failing.outcome).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) })
  expect(failing.seen).toHaveLength(2)
  expect(failing.seen).toEqual(fitting.seen)
})

test('a batch of bad inputs is sent in bulk, as a batch of good ones is', async () => {
  const hostile = withBulk(changing('input', { max: [30] }), 16)
  const run = async (age) => {
    mock.offered = hostile
    predictions.length = 0
    const results = await collect((await client.phoenix('mock')).predictStream(Array(16).fill([age, 0])))
    return [
      new Set(results.map(({ status }) => status)),
      predictions.map(({ model, bytes }) => [model.bulk, bytes]),
    ]
  }
  const [[good, sent], [bad, decoys]] = [await run(23), await run(47)]
  expect([good, bad]).toEqual([new Set(['predicted']), new Set(['error'])])
  expect(decoys).toEqual([[true, sent[0][1]]])
})

test('a decoy copies a neighbour, so it leaves no range that the neighbour keeps', () => {
  const { encoded } = encodeRows(honest, honest.input, [
    [1e9, 0],
    [40, 8],
  ])
  expect(encoded).toEqual(Array(2).fill(Float32Array.of(40, 8)))
})

test('under any description, inputs of one shape give the same calls, sizes and order', async () => {
  const number = fc.oneof(
    fc.constantFrom(0, 23, 47, 1e300, -1e300),
    fc.double({ noNaN: true, noDefaultInfinity: true }),
  )
  const pair = (each) => fc.tuple(each, each)
  const column = fc.record({
    isText: fc.boolean(),
    categories: fc.subarray(['23', '47', 'chef']),
    takesOthers: fc.boolean(),
    takesMissing: fc.boolean(),
    isIgnored: fc.boolean(),
    step: fc.constant(0),
  })
  // Verdicts go in bulk under the stored keys, which is far quicker than new ones for each run.
  const { certificate } = certifying({ noise: { guarantee: 'fairness', sigma: [0] } })
  const hostile = fc
    .record({
      input: fc.record(
        {
          min: pair(number),
          max: pair(number),
          columns: pair(column),
          features: fc.constantFrom(['hours', 'age'], ['age', 'constructor']),
        },
        { requiredKeys: [] },
      ),
      packing: fc.record({ offset: fc.tuple(number), gain: fc.tuple(number) }, { requiredKeys: [] }),
      rows: fc.constantFrom(1, 4),
    })
    .map(({ input, packing, rows }) => {
      const description = described({
        certificate,
        input: { ...honest.input, ...input },
        packing: { ...honest.packing, ...packing },
      })
      return rows > 1 ? withBulk(description, rows) : description
    })
  const cell = fc.constantFrom(
    0,
    23,
    47,
    68,
    1e30,
    Number.NaN,
    Number.POSITIVE_INFINITY,
    null,
    'chef',
    undefined,
  )
  const table = fc.array(pair(cell), { minLength: 5, maxLength: 5 })

  const property = fc.asyncProperty(hostile, pair(table), fc.boolean(), async (offered, tables, isNamed) => {
    const runs = []
    for (const rows of tables) {
      const [first, ...rest] = isNamed ? rows.map(([age, hours]) => ({ age, hours })) : rows
      runs.push(
        await seenUnder(offered, async (model) => {
          await model.predict(first).catch(() => {})
          return (await collect(model.predictStream(rest))).length
        }),
      )
    }
    expect(runs[0].outcome).toBe(4)
    expect(runs[1]).toEqual(runs[0])
  })
  await fc.assert(property, { numRuns: 8, endOnFailure: true })
})

test.each([
  ['range', { input: { ...honest.input, max: [30] } }],
  ['plan', { plan: 'light' }],
])('a description whose %s changes under one version is refused', async (_, change) => {
  mock.offered = honest
  await client.describe('mock')
  mock.offered = { ...honest, createdAt: '2026-02-02T00:00:00Z' }
  await client.describe('mock')
  mock.offered = { ...honest, ...change }
  await expect(client.phoenix('mock', { version: honest.version })).rejects.toMatchObject({
    code: 'BAD_RESPONSE',
    message: expect.stringMatching(/changed its description/),
  })
})
