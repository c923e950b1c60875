// What a client is sent in a refresh, read with its own secret key.

import { afterAll, expect, test } from 'vitest'
import { digitCount } from '../../common/ckks/keys.js'
import { unpackRows } from '../../common/ckks/residues.js'
import { packInput } from '../../common/models/packing.js'
import { inputShape, refreshShapes } from '../../common/models/traffic.js'
import { readScores } from '../../common/models/verdict.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { sum } from '../../engine/math/vectors.js'
import { validateProgram } from '../../engine/program/validate.js'
import { Runtime } from '../../engine/runtime/runtime.js'
import { Cipher, generateKeyDigits, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import { compileNetwork, randomNetwork } from '../support/networks.js'

// One layer takes a pair of ciphertexts, and one repeats. With no noise of its own, only the mask can make two runs differ.
const { model } = await compileNetwork(randomNetwork([4, 9000, 3, 3]), undefined, { plans: ['light'] })
const [plan] = model.plans
const { description } = plan
const { encryption, packing, result } = description
const { ringDegree } = encryption
const shapes = refreshShapes(description)
const modulus = encryption.primes[0] * encryption.primes[1]

const runtime = await Runtime.open('native', encryption)
const secretKey = await generateSecretKey(encryption)
const digits = []
for await (const digit of generateKeyDigits(encryption, secretKey, encryption.keys)) digits.push(digit)
const keys = await Promise.all(
  encryption.keys.map((spec) => runtime.loadKey(spec, digits.splice(0, digitCount(spec)))),
)
const cipher = await Cipher.open(encryption, secretKey)
const predictor = runtime.load(plan)
afterAll(() => {
  cipher.close()
  runtime.close()
})

const INPUT = [0.2, 0.9, 0.4, 0.6]
const request = cipher.encrypt(packInput(packing, INPUT), packing.scale, inputShape(description))

/** Runs the one request again, and gives all that was sent to be refreshed, and the result. */
function predict(answerTo = (sent, index) => cipher.refresh(sent, shapes[index])) {
  const prediction = predictor.predict(request, keys)
  const sent = []
  for (let step = prediction.next(); ; ) {
    if (step.done)
      return { sent, slots: cipher.decrypt(step.value, result.primes, result.scale, result.period) }
    const { kind, bytes, index } = step.value
    if (kind === 'send') sent.push(bytes)
    step = prediction.next(kind === 'receive' ? answerTo(sent[index], index) : undefined)
  }
}

test('the masks come off a pair and a periodic real ciphertext, and the scores are right', () => {
  expect(description.refreshCuts).toEqual([
    { maskedPeriod: 8192, period: 8192, real: false, halvings: 2 },
    { maskedPeriod: 16, period: 2048, real: true, halvings: 3 },
  ])
  const { scores } = readScores(description, predict().slots)
  expect(scores).toEqual(
    [...new PlainNetwork(model.network).logits(INPUT)].map((logit) => expect.closeTo(logit, 2)),
  )
})

test('no shorter period than the true one is believed of a result', () => {
  const shorter = { ...description, result: { ...result, period: 16 } }
  expect(() => validateProgram(plan.program, shorter)).toThrow('does not repeat as described')
})

test("the caller's public key gives encryptions of zero, with no more noise than a rescale's", () => {
  const { key } = keys.find(({ spec }) => spec.kind === 'encryption')
  const slots = cipher.decrypt(key.encryptZero(), 2, 1)
  const deviation = Math.sqrt(sum(slots.map((value) => value ** 2)) / slots.length)
  expect(deviation / (ringDegree / 6)).toBeCloseTo(1, 0)
})

test('what the client decrypts is as a uniform polynomial would be, and is new each time', () => {
  // A uniform polynomial's slots are Gaussian, of this deviation. The value under the mask is 2³⁵ times smaller.
  const deviation = modulus * Math.sqrt(ringDegree / 24)
  const [first, second] = [predict(), predict()].map(({ sent }) => cipher.decrypt(sent[0], 2, deviation))
  const meanOf = (at) => sum(first.map(at)) / first.length
  // Each bound is over six standard errors.
  expect(Math.abs(meanOf((value) => value))).toBeLessThan(0.1)
  expect(Math.abs(meanOf((value) => value ** 2) - 1)).toBeLessThan(0.1)
  expect(Math.abs(meanOf((value) => value ** 4) - 3)).toBeLessThan(1)
  expect(Math.abs(meanOf((value, slot) => value * second[slot]))).toBeLessThan(0.1)
})

test('the subring that is sent of a periodic ciphertext is masked over the whole modulus too', () => {
  const { maskedPeriod } = shapes[1]
  const deviation = modulus * Math.sqrt(maskedPeriod / 12)
  const runs = Array.from({ length: 8 }, () => cipher.decrypt(predict().sent[1], 2, deviation, maskedPeriod))
  const slots = runs.flatMap((run) => [...run.subarray(0, maskedPeriod)])
  expect(new Set(slots).size).toBe(slots.length)
  // Six standard errors.
  expect(Math.abs(sum(slots.map((value) => value ** 2)) / slots.length - 1)).toBeLessThan(0.75)
})

test("the ciphertext's other half, which the weights went into, is new each time too", () => {
  const primes = encryption.primes.slice(0, 2)
  const [first, second] = [predict(), predict()].map(({ sent }) =>
    unpackRows(sent[0], ringDegree, [...primes, ...primes], { subject: 'It', code: 'INTERNAL' }).subarray(
      2 * ringDegree,
    ),
  )
  expect(first.filter((residue, place) => residue === second[place]).length).toBeLessThan(3)
})

test.each([0, 1])(
  'an answer to another mask in refresh %i ruins the result, which is an error and not a score',
  (spoilt) => {
    const stale = predict().sent[spoilt]
    const answerTo = (sent, index) => cipher.refresh(index === spoilt ? stale : sent, shapes[index])
    expect(() => readScores(description, predict(answerTo).slots)).toThrow(
      expect.objectContaining({ code: 'OUT_OF_PLANNED_RANGE' }),
    )
  },
)

test('an answer of the wrong size ends that prediction alone', () => {
  expect(() => predict(() => new Uint8Array(100))).toThrow(
    expect.objectContaining({ code: 'INVALID_ARGUMENT' }),
  )
  expect(readScores(description, predict().slots).scores).toHaveLength(3)
})
