import { describe, expect, test } from 'vitest'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { Ciphertext } from '../../engine/evaluator.js'
import { openNativeEvaluator } from '../../engine/evaluators/native/index.js'
import { Cipher, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import { importNewKeys, insecureParameters, largestError, wholeShape } from '../support/ckks.js'
import { seededValues } from '../support/native.js'

const SCALE = 2 ** 30

async function bothSides(parameters: CkksParameters) {
  const secretKey = await generateSecretKey(parameters)
  const cipher = await Cipher.open(parameters, secretKey)
  const evaluator = await openNativeEvaluator(parameters)
  return {
    evaluator,
    keys: (...specs) => importNewKeys(evaluator, secretKey, specs),
    encrypt: (values: Float64Array, shape = wholeShape(parameters)) =>
      evaluator.importFresh(cipher.encrypt(values, SCALE, shape), shape),
    decrypt: (ciphertext: Ciphertext, scale = SCALE, primes = 2) =>
      cipher.decrypt(evaluator.exportCiphertext(evaluator.dropTo(ciphertext, primes)), primes, scale),
  }
}

describe('between a real encryption and decryption', async () => {
  const parameters = insecureParameters(2 ** 10, 8)
  const slots = parameters.ringDegree / 2
  const { evaluator, keys, encrypt, decrypt } = await bothSides(parameters)
  const values = seededValues('input', slots)

  test.each([1, 2, 3, 4])('squares, rotates and rescales with %i special primes', async (specialPrimes) => {
    const steps = [5, slots - 1]
    const level = { primes: 5, specialPrimes }
    const [relinearization, ...rotations] = await keys(
      { kind: 'relinearization', ...level },
      ...steps.map((step) => ({ kind: 'rotation', step, ...level })),
    )
    for (const primes of [5, 4, 3]) {
      const input = evaluator.dropTo(encrypt(values), primes)
      const square = evaluator.relinearize(evaluator.multiply(input, input), relinearization)
      for (const [index, rotated] of evaluator.rotate(square, rotations).entries()) {
        const decrypted = decrypt(evaluator.rescale(rotated), SCALE ** 2 / parameters.primes[primes - 1])
        expect(largestError(decrypted, (slot) => values[(slot + steps[index]) % slots] ** 2)).toBeLessThan(
          1e-5,
        )
      }
    }
  })

  test.each([16, 128])('an upload of period %i is noise until the trace', async (period) => {
    const copies = slots / period
    const weights = seededValues('weights', period)
    const upload = encrypt(values.subarray(0, period), { primes: 3, seedPrimes: 8, period })
    let sum = evaluator.multiplyPlainSum([upload], [evaluator.encode(weights, SCALE, 3)])
    for (let step = period; step < slots; step *= 2) {
      expect(largestError(decrypt(sum, SCALE ** 2, 3), () => 0)).toBeGreaterThan(1e6)
      const [rotated] = evaluator.rotate(
        sum,
        await keys({ kind: 'rotation', step, primes: 3, specialPrimes: 3 }),
      )
      sum = evaluator.add(sum, rotated)
    }
    const decrypted = decrypt(sum, copies * SCALE ** 2, 3)
    expect(largestError(decrypted, (slot) => values[slot % period] * weights[slot % period])).toBeLessThan(
      1e-5,
    )
  })

  test.each([1, 2, 8, 64, 256, 512])('encodes a period of %i up to the largest scale', (period) => {
    const scale = 2 ** 62 - 2 ** 10
    const weights = seededValues('weights', period).fill(-1, 0, 1)
    const zero = evaluator.dropTo(encrypt(new Float64Array(1)), 3)
    const decrypted = decrypt(evaluator.addPlain(zero, evaluator.encode(weights, scale, 3)), scale, 3)
    expect(largestError(decrypted, (slot) => weights[slot % period])).toBeLessThan(1e-13)
  })
})

// A converted coefficient is a sum of α uniform ones, so its variance is α/12 of its modulus squared. Each digit
// meets an error of deviation 3.2, and the remainder meets the secret, of variance 2/3. The real part of a slot
// sums N/2 such coefficients' variances.
test.each([
  [12, 10, 4],
  [12, 6, 2],
  [12, 3, 3],
  [14, 4, 4],
])(
  'at ring degree 2^%i, a rotation with %i + %i primes adds the noise that theory gives',
  async (bits, primes, specialPrimes) => {
    const degree = 2 ** bits
    const parameters = insecureParameters(degree, primes + specialPrimes - 1)
    const { evaluator, keys, encrypt, decrypt } = await bothSides(parameters)
    const input = encrypt(Float64Array.of(0), { ...wholeShape(parameters), primes })
    const [rotated] = evaluator.rotate(
      input,
      await keys({ kind: 'rotation', step: 1, primes, specialPrimes }),
    )
    const [before, after] = [input, rotated].map((ciphertext) => decrypt(ciphertext, 1))
    const squares = after.map((value, slot) => (value - before[(slot + 1) % before.length]) ** 2)
    const noise = Math.sqrt(squares.reduce((total, square) => total + square) / squares.length)

    // A shorter last digit is far smaller than the special primes' product, and adds nothing.
    const wholeDigits = Math.floor(primes / specialPrimes)
    const expected = degree * Math.sqrt((specialPrimes / 24) * (wholeDigits * 3.2 ** 2 + 2 / 3))
    expect(noise / expected).toBeGreaterThan(0.8)
    expect(noise / expected).toBeLessThan(1.2)
  },
)
