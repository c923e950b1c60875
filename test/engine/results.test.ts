// What a client is sent as a result, read with its own secret key.

import { describe, expect, test } from 'vitest'
import { unpackRows } from '../../common/ckks/residues.js'
import { readScores } from '../../common/models/verdict.js'
import { ReferenceEvaluator } from '../../engine/evaluators/reference/index.js'
import { Ntt } from '../../engine/evaluators/reference/ntt.js'
import { seededRandom } from '../../engine/math/random.js'
import { validateProgram } from '../../engine/program/validate.js'
import { realNoise } from '../../engine/runtime/result-noise.js'
import { Simulation } from '../../engine/runtime/simulation.js'
import { drawError, drawTernary } from '../../engine/runtime/zeros.js'
import { largestError } from '../support/ckks.js'
import { cipher, input, parameters, SLOTS, serve, writtenPlan } from './written-plan.js'

const { ringDegree } = parameters
const primes = parameters.primes.slice(0, 2)
const rowsOf = (bytes) =>
  unpackRows(bytes, ringDegree, [...primes, ...primes], { subject: 'It', code: 'INTERNAL' })
const rms = (values) => Math.sqrt(values.reduce((total, value) => total + value ** 2, 0) / values.length)
const simulated = ({ program, description }) =>
  new Simulation(program, parameters, description.encryption.keys, seededRandom('results')).servedSlots(
    description,
    [input],
  )

describe('a fresh encryption of zero', () => {
  const rotation = { kind: 'rotation', step: 1 }
  test.each([
    ['the input, where the plan has no keys', 'native', []],
    ['a rotation key of one digit', 'native', [{ ...rotation, primes: 3, specialPrimes: 3 }]],
    ["a rotation key of SEAL's kind", 'reference', [{ ...rotation, primes: 3, specialPrimes: 1 }]],
    ['a relinearisation key', 'native', [{ kind: 'relinearization', primes: 4, specialPrimes: 2 }]],
    ['a key with no prime to spare', 'native', [{ ...rotation, primes: 2, specialPrimes: 2 }]],
  ])('comes from %s, and adds the noise that simulated says', async (_, evaluator, keys) => {
    const plan = writtenPlan({ keys })
    const { predict } = await serve(plan, { evaluator })
    const [first, second] = [predict(), predict()]
    const errorOf = (slots) => rms(slots.map((value, slot) => value - plan.expected(slot)))
    expect(largestError(first.slots, plan.expected)).toBeLessThan(1e-4)
    expect(Math.abs(Math.log2(errorOf(first.slots) / errorOf(simulated(plan))))).toBeLessThan(0.7)

    // Two results of one request differ in c₁ by a polynomial whose coefficients look uniform.
    const [a, b] = [first, second].map(({ bytes }) => rowsOf(bytes).subarray(2 * ringDegree, 3 * ringDegree))
    const difference = a.map((residue, place) => (residue + primes[0] - b[place]) % primes[0])
    new Ntt(ringDegree, primes[0]).inverse(difference)
    const centred = Array.from(difference, (residue) => residue / primes[0] - 0.5)
    expect(rms(centred)).toBeCloseTo(Math.sqrt(1 / 12), 1)
  })

  test("has a ternary factor, and errors of SEAL's size", () => {
    const [ternary, errors] = [drawTernary, drawError].map((draw) => Array.from(draw(2 ** 16), Number))
    for (const value of [-1, 0, 1])
      expect(ternary.filter((each) => each === value).length / ternary.length).toBeCloseTo(1 / 3, 1)
    expect(Math.abs(rms(errors) - Math.sqrt(10.5))).toBeLessThan(0.1)
    expect(Math.abs(errors.reduce((a, b) => a + b) / errors.length)).toBeLessThan(0.1)
  })
})

describe('beside the scores', () => {
  test('every other slot has noise, on simulated too, and the scores have none', async () => {
    const plan = writtenPlan({ result: { slots: [3, 200], limit: 64 } })
    const { predict } = await serve(plan)
    for (const slots of [predict().slots, simulated(plan)]) {
      const errors = slots.map((value, slot) => value - plan.expected(slot))
      expect(rms(errors)).toBeGreaterThan(0.1)
      expect(largestError(errors, () => 0)).toBeLessThan(64 / 256 + 1e-4)
      expect(readScores(plan.description, slots).scores).toEqual(
        [3, 200].map((slot) => expect.closeTo(plan.expected(slot), 2)),
      )
    }
  })

  test("the noise spares each row's scores, in each part, where the slots repeat", () => {
    const { description } = writtenPlan({ parts: 2, result: { slots: [1, 64 + 2], period: 16 } })
    const inRows = { ...description, upload: { ...description.upload, rows: 4 } }
    const spared = (part) =>
      [...realNoise(inRows, part, seededRandom('rows')).entries()].flatMap(([slot, noise]) =>
        noise ? [] : slot,
      )
    expect([0, 1].map(spared)).toEqual([
      [4, 5, 6, 7],
      [8, 9, 10, 11],
    ])
  })

  test('the imaginary parts are far larger than any value', async () => {
    const { bytes } = (await serve(writtenPlan())).predict()
    // X^(N/2) is ±i in every slot, so a product with it brings the imaginary parts into view.
    const evaluator = new ReferenceEvaluator(parameters)
    const unit = evaluator.encodeCoefficients(new BigInt64Array(ringDegree).fill(1n, SLOTS, SLOTS + 1), 2)
    const turned = evaluator.multiplyPlainSum([evaluator.importCiphertext(bytes, 2)], [unit])
    expect(rms(cipher.decrypt(evaluator.exportCiphertext(turned), 2, 2 ** 30))).toBeGreaterThan(1000)
  })
})

test("a verdict's slots are lowered afresh, by far more than the runner-up's 0.025, and never raised", async () => {
  const written = writtenPlan()
  const plan = { ...written, description: { ...written.description, certificate: {} } }
  const { predict } = await serve(plan)
  const [first, second] = [predict().slots, predict().slots]
  for (const slots of [first, second, simulated(plan)]) {
    const drops = Array.from(slots, (value, slot) => plan.expected(slot) - value).sort((a, b) => a - b)
    expect(drops[0]).toBeGreaterThan(-1e-4)
    expect(drops.at(-1) - drops[0]).toBeGreaterThan(7 * 0.025)
    expect(drops.at(-1)).toBeLessThan(0.2 + 1e-4)
  }
  expect(rms(first.map((value, slot) => value - second[slot]))).toBeGreaterThan(2 * 0.025)
})

describe('a result of several ciphertexts', () => {
  const plan = writtenPlan({ parts: 3 })

  test('comes end to end, on simulated too', async () => {
    validateProgram(plan.program, plan.description)
    for (const slots of [(await serve(plan)).predict().slots, simulated(plan)]) {
      expect(slots).toHaveLength(3 * SLOTS)
      expect(largestError(slots, plan.expected)).toBeLessThan(1e-4)
    }
  })

  test('may have a part that a later instruction reads', async () => {
    const { instructions } = plan.program
    const doubled = { ...instructions[2], op: 'add', operands: [2, 2] }
    const program = { ...plan.program, instructions: [...instructions, doubled], results: [7, 2, 4] }
    const { slots } = (await serve({ ...plan, program })).predict()
    expect(
      largestError(slots, (slot) => (slot < SLOTS ? 2 * plan.expected(slot) : plan.expected(slot - SLOTS))),
    ).toBeLessThan(1e-4)
  })

  test.each([
    ['not the one described', [2, 4]],
    ['not the one described', [2, 4, 5]],
    ['one ciphertext twice', [2, 4, 4]],
    ['not a ciphertext of two polynomials', [2, 4, 99]],
  ])('is refused as "%s" at %j', (fault, results) => {
    expect(() => validateProgram({ ...plan.program, results }, plan.description)).toThrow(fault)
  })
})
