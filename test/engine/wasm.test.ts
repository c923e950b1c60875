import { describe, expect, it } from 'vitest'
import { evaluatorFor } from '../../engine/evaluators/select.js'
import { openWasmEvaluator } from '../../engine/evaluators/wasm/index.js'
import { Cipher, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import {
  importNewKeys,
  insecureParameters,
  largestError,
  makeKeyDigits,
  wholeShape,
} from '../support/ckks.js'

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
const code = (code) => expect.objectContaining({ name: 'VeilError', code })

function expectSlots(ciphertext, scale, expected) {
  const slots = cipher.decrypt(evaluator.exportCiphertext(ciphertext), ciphertext.primes, scale)
  expect(slots).toHaveLength(SLOTS)
  expect(largestError(slots, expected)).toBeLessThan(1e-5)
}

describe('the wasm evaluator, between a real encryption and decryption', () => {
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

  it('refuses malformed inputs and keys, and goes on working', async () => {
    const spec = { kind: 'rotation', step: 1, primes: 2, specialPrimes: 1 } as const
    const [[first, second]] = await makeKeyDigits(parameters, secretKey, [spec])
    const damage = (bytes) => [bytes.subarray(1), Uint8Array.of(...bytes, 0), bytes.slice().fill(255, -4)]
    for (const bytes of damage(inputBytes)) {
      expect(() => evaluator.importFresh(bytes, shape)).toThrow(code('INVALID_ARGUMENT'))
    }
    for (const digits of [
      [],
      [first],
      [first, second, second],
      ...damage(second).map((bad) => [first, bad]),
    ]) {
      expect(() => evaluator.importKey(spec, digits)).toThrow(code('INVALID_ARGUMENT'))
    }
    const [rotated] = evaluator.rotate(evaluator.dropTo(input, 2), [
      evaluator.importKey(spec, [first, second]),
    ])
    expectSlots(rotated, SCALE, (slot) => values[(slot + 1) % SLOTS])
  })

  it('refuses a key that would fill the heap, before reading any of it', () => {
    expect(() => evaluator.importKey({ kind: 'relinearization', primes: 400, specialPrimes: 1 }, [])).toThrow(
      code('RESOURCE_EXHAUSTED'),
    )
  })

  it('refuses a key with several special primes, whose program goes to the reference', () => {
    const [narrow, wide] = [1, 2].map(
      (specialPrimes) => ({ kind: 'relinearization', primes: 2, specialPrimes }) as const,
    )
    expect(() => evaluator.importKey(wide, [])).toThrow(/no keys with 2 special primes/)
    expect(evaluatorFor('wasm', [narrow])).toBe('wasm')
    expect(evaluatorFor('wasm', [narrow, wide])).toBe('reference')
    expect(evaluatorFor('native', [narrow, wide])).toBe('native')
  })

  it("reports misuse as Veil's own error", async () => {
    const released = evaluator.dropTo(input, 1)
    expect(() => evaluator.rescale(released)).toThrow(code('INTERNAL'))
    evaluator.release(released)
    expect(() => evaluator.add(released, released)).toThrow(code('INTERNAL'))
    const closed = await openWasmEvaluator(parameters)
    const held = closed.importFresh(inputBytes, shape)
    closed.close()
    closed.release(held)
    expect(() => closed.rescale(held)).toThrow(code('FAILED_PRECONDITION'))
  })
})
