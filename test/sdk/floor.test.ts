// The weakest certificate that a client accepts.

import { expect, test } from 'vitest'
import { certifiedRadius, probabilityAtLeast, votesNeeded } from '../../common/statistics.js'
import { newClient } from '../support/server.js'
import { certifying, described, follow, startMock } from './mock.js'

const l2 = (sigma) => ({ guarantee: 'l2', sigma })
const fairness = (...sigma) => ({ noise: { guarantee: 'fairness', sigma } })

const mock = await startMock(certifying())
follow(mock, (slot) => Number(slot === 0))
const client = await newClient(mock.address)

function open(offered, options = {}) {
  mock.offered = offered
  return client.phoenix('mock', options)
}

const refusal = (message) => ({ code: 'FAILED_PRECONDITION', message: expect.stringMatching(message) })

test.each([
  ['α over 0.01', certifying({ alpha: 0.999, samples: 1 }), {}, /α is 0.999.*maxAlpha/],
  [
    'a cheon argmax whose errors are not charged',
    certifying({ argmax: 'cheon' }),
    { maxAlpha: 1 },
    /compile the model again/,
  ],
  ["a radius under the app's floor", certifying(), { minRadius: 0.4 }, /least is 0.4/],
  ['no certificate, when the app asks for a radius', described(), { minRadius: 0.1 }, /no certificate/],
  [
    "more bytes than the app's cap",
    described(),
    { maxPredictionMb: 0.001 },
    /takes [\d.]+ MB.*maxPredictionMb/,
  ],
])('a model with %s is refused', async (_, offered, options, message) => {
  await expect(open(offered, options)).rejects.toMatchObject(refusal(message))
})

test("a client's floor holds for its models", async () => {
  mock.offered = certifying({ alpha: 0.05 })
  const model = await (await newClient(mock.address, { maxAlpha: 0.05 })).phoenix('mock')
  expect(await model.certify([0, 0])).toMatchObject({ status: 'certified', alpha: 0.05 })
})

test("a client's cap holds for its models, unless one has its own", async () => {
  mock.offered = described()
  const capped = await newClient(mock.address, { maxPredictionMb: 0.001 })
  await expect(capped.phoenix('mock')).rejects.toMatchObject(refusal(/limit is 0.001 MB/))
  expect((await capped.phoenix('mock', { maxPredictionMb: 10 })).description.name).toBe('mock')
})

test.each([
  ['a larger α', {}, certifying({ alpha: 0.002 }), /α is 0.002/],
  ['a smaller radius', {}, certifying({ noise: l2(0.4) }), /radius/],
  ['another norm', {}, certifying({ noise: { guarantee: 'l1', halfWidth: 9 } }), /guarantee is l1/],
  ['no certificate', {}, described(), /no certificate/],
  ['a narrower likeness in one feature', fairness(1, 1), certifying(fairness(2, 0.5)), /"hours"/],
])('an open model does not follow a version with %s', async (_, opened, next, message) => {
  const model = await open(certifying(opened))
  const { description } = model
  mock.offered = next
  await expect(model.predict([0, 0])).rejects.toMatchObject(refusal(message))
  expect(model.description).toBe(description)
})

test.each([
  ['is stronger', {}, certifying({ alpha: 0.0001, noise: l2(0.6) })],
  [
    "is weaker, but above the app's floor",
    { maxAlpha: 0.05, minRadius: 0.2 },
    certifying({ alpha: 0.02, noise: l2(0.4) }),
  ],
])('an open model follows a version that %s', async (_, floor, next) => {
  const model = await open(certifying(), floor)
  mock.offered = next
  expect(await model.certify([0, 0])).toMatchObject({ status: 'certified', version: next.version })
})

test("the argmax's errors are charged to the votes and the largest radius", async () => {
  const charged = certifying({ argmax: 'cheon', violation: 0.02 })
  const { votes, radius, maxRadius } = await (await open(charged)).certify([0, 0])
  expect(votes).toBe(votesNeeded(128, 0.78, 0.0005))
  expect(radius).toBe(certifiedRadius(l2(0.5), 0.76))
  expect(maxRadius).toBe(certifiedRadius(l2(0.5), probabilityAtLeast(votes, 128, 0.0005) - 0.02))

  const uncharged = { ...charged, certificate: { ...charged.certificate, votesNeeded: 112 } }
  await expect(open(uncharged)).rejects.toThrow(/certifies at 112 votes/)
})
