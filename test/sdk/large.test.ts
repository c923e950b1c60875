// Inputs and results of many ciphertexts, and their descriptions.

import fc from 'fast-check'
import { expect, test } from 'vitest'
import { assertUsable } from '../../common/models/consistency.js'
import { formatNeededBy } from '../../common/models/format.js'
import { fromRuns, toIndexRuns, toValueRuns } from '../../common/models/runs.js'
import { planCost } from '../../common/models/traffic.js'
import { newClient } from '../support/server.js'
import { described, follow, startMock } from './mock.js'

const SLOTS = 4096
const PIXELS = 224 * 224
const perChannel = (...values) => values.flatMap((value) => Array(PIXELS).fill(value))
/** Each row of the image is padded to 256 slots. */
const slotFeatures = Array.from({ length: 3 * 224 * 256 }, (_, slot) =>
  slot % 256 < 224 ? (slot >> 8) * 224 + (slot % 256) : -1,
)
const { packing, result } = described()
const photograph = described({
  formatVersion: 3,
  plan: 'any-name',
  labels: [],
  input: { shape: [3, 224, 224], min: perChannel(-2.1, -2, -1.8), max: perChannel(2.2, 2.4, 2.6) },
  upload: { primes: 2, period: SLOTS, ciphertexts: slotFeatures.length / SLOTS },
  packing: { ...packing, slotFeatures, offset: perChannel(0.1, 0.2, 0.4), gain: perChannel(0.5, 0.4, 0.3) },
  result: { ...result, ciphertexts: 3, slots: Array.from({ length: 12_000 }, (_, slot) => slot) },
})

test('a photograph is described in one message, sent in one call, and gets values from three ciphertexts', async () => {
  const mock = await startMock(photograph)
  const predictions = follow(mock, (slot) => slot / 100)
  const model = await (await newClient(mock.address)).phoenix('mock')
  expect(JSON.stringify(model.description)).toBe(JSON.stringify(photograph))
  const { values, bytesReceived } = await model.predict(new Float32Array(3 * PIXELS))
  expect(values).toEqual(photograph.result.slots.map((slot) => slot / 100))
  const cost = planCost(photograph)
  expect(predictions).toMatchObject([{ bytes: cost.bytesSent }])
  expect(bytesReceived / cost.bytesReceived).toBeCloseTo(1, 2)
})

test('only a description that needs format 3 has it', () => {
  expect([described(), photograph].map(formatNeededBy)).toEqual([2, 3])
})

test('a description that would not fit a message is refused where it is made', () => {
  const input = { ...photograph.input, max: photograph.input.max.map((max, feature) => max + feature) }
  expect(() => assertUsable({ ...photograph, input }, 'INVALID_ARGUMENT')).toThrow(
    /one range for each channel/,
  )
})

test('runs give back their list, unless it is too long', () => {
  fc.assert(
    fc.property(fc.array(fc.integer({ min: -1, max: 3 })), (list) => {
      for (const runs of [toIndexRuns(list), toValueRuns(list)])
        expect(fromRuns(runs, list.length)).toEqual(list)
    }),
  )
  expect(() => fromRuns({ counts: [2 ** 32 - 1], values: [0] }, 2 ** 18)).toThrow(/limit/)
})
