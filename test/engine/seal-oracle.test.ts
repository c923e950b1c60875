import { describe, expect, it } from 'vitest'
import { Cipher, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import { importNewKeys, insecureParameters, largestError, wholeShape } from '../support/ckks.js'
import { openWasmEvaluator } from './seal-oracle/index.js'

const SLOTS = 512
const SCALE = 2 ** 40
const parameters = insecureParameters(2 * SLOTS, 5)
const secretKey = await generateSecretKey(parameters)
const cipher = await Cipher.open(parameters, secretKey)
const evaluator = await openWasmEvaluator(parameters)

const values = Float64Array.from({ length: SLOTS }, (_, slot) => Math.sin(slot))
const shape = wholeShape(parameters)
const inputBytes = cipher.encrypt(values, SCALE, shape)
const input = evaluator.importFresh(inputBytes, shape)

function expectSlots(ciphertext, scale, expected) {
  const slots = cipher.decrypt(evaluator.exportCiphertext(ciphertext), ciphertext.primes, scale)
  expect(slots).toHaveLength(SLOTS)
  expect(largestError(slots, expected)).toBeLessThan(1e-5)
}

describe('the oracle on node-seal, between a real encryption and decryption', () => {
  it.each([5, 3, 2])('keeps the slots at %i primes', (primes) => {
    expectSlots(evaluator.dropTo(input, primes), SCALE, (slot) => values[slot])
  })

  it.each([1, 2, 16, 256])('sees %i values repeated', (length) => {
    const repeated = evaluator.importFresh(
      cipher.encrypt(values.subarray(1, length + 1), SCALE, shape),
      shape,
    )
    expectSlots(repeated, SCALE, (slot) => values[1 + (slot % length)])
  })

  it('decrypts at one prime', () => {
    const bottom = evaluator.rescale(evaluator.dropTo(evaluator.multiplyInteger(input, 2n ** 19n), 2))
    const slots = cipher.decrypt(evaluator.exportCiphertext(bottom), 1, 2 ** 59 / parameters.primes[1])
    expect(largestError(slots, (slot) => values[slot])).toBeLessThan(1e-4)
  })

  it('adds ciphertexts, plaintexts and integers, whatever their scales', () => {
    const low = evaluator.dropTo(input, 4)
    const sum = evaluator.addPlain(
      evaluator.add(low, low),
      evaluator.encode(Float64Array.of(1, -2), SCALE, 4),
    )
    const shifted = evaluator.addInteger(evaluator.multiplyInteger(sum, -(2n ** 40n)), -(2n ** 80n))
    expectSlots(shifted, 2 ** 80, (slot) => -(2 * values[slot] + [1, -2][slot % 2]) - 1)
  })

  it('sums products with plaintexts, zero among them', () => {
    const factors = [[0], [3, 0.5], [-1]].map((factor) =>
      evaluator.encode(Float64Array.from(factor), SCALE, 5),
    )
    const sum = evaluator.rescale(evaluator.multiplyPlainSum([input, input, input], factors))
    expectSlots(sum, SCALE ** 2 / parameters.primes[4], (slot) => values[slot] * [2, -0.5][slot % 2])
    expectSlots(evaluator.multiplyInteger(input, 0n), SCALE, () => 0)
  })

  it.each([
    [5, 5],
    [5, 3],
    [4, 4],
    [4, 3],
  ])('switches with keys of %i primes at %i primes', async (keyPrimes, primes) => {
    const steps = [1, 37, SLOTS - 1]
    const [square, ...rotations] = await importNewKeys(evaluator, secretKey, [
      { kind: 'relinearization', primes: keyPrimes, specialPrimes: 1 },
      ...steps.map((step) => ({ kind: 'rotation', step, primes: keyPrimes, specialPrimes: 1 }) as const),
    ])
    const operand = evaluator.dropTo(input, primes)
    for (const [index, rotated] of evaluator.rotate(operand, rotations).entries()) {
      expectSlots(rotated, SCALE, (slot) => values[(slot + steps[index]) % SLOTS])
    }
    const lifted = evaluator.multiplyInteger(operand, 2n ** 40n)
    for (const other of [operand, evaluator.dropTo(input, primes)]) {
      const product = evaluator.add(lifted, evaluator.multiply(operand, other))
      expect(product).toMatchObject({ primes, size: 3 })
      expectSlots(
        evaluator.relinearize(product, square),
        SCALE ** 2,
        (slot) => values[slot] ** 2 + values[slot],
      )
    }
  })
})
