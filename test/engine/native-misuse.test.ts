import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { keyPrimes } from '../../common/ckks/keys.js'
import { rowsBytes, SEED_BYTES } from '../../common/ckks/sizes.js'
import { loadAddon } from '../../engine/evaluators/native/addon.js'
import { openNativeEvaluator } from '../../engine/evaluators/native/index.js'
import { openEvaluator } from '../../engine/evaluators/select.js'
import { wholeShape } from '../support/ckks.js'
import { insecureChain, seededDigits, seededRows, writeResidue } from '../support/native.js'

const parameters = insecureChain(512, [23, 30, 27, 29, 30])
const { ringDegree, primes } = parameters
const spec = { kind: 'rotation', step: 1, primes: 3, specialPrimes: 2 } as const
const shape = wholeShape(parameters)
const input = seededRows('input', ringDegree, primes)
const digits = seededDigits(parameters, spec)
const one = Float64Array.of(1)

function refusal(message: RegExp) {
  return expect.objectContaining({
    name: 'VeilError',
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(message),
  })
}

/** The rows, of `length` residues each, end where the bytes do. */
function withResidue(
  bytes: Buffer,
  rowPrimes: readonly number[],
  length: number,
  row: number,
  index: number,
  residue: number,
) {
  const changed = Buffer.from(bytes)
  writeResidue(changed.subarray(-rowsBytes(length, rowPrimes.slice(row))), rowPrimes[row], index, residue)
  return changed
}

describe.each(['native', 'reference'] as const)('%s', async (name) => {
  const evaluator = await openEvaluator(name, parameters)
  const top = evaluator.importFresh(input, shape)
  const low = evaluator.dropTo(top, 1)
  const triple = evaluator.multiply(low, low)
  const key = evaluator.importKey(spec, digits)
  const [narrow, relinearization] = [
    { ...spec, specialPrimes: 1 },
    { ...spec, kind: 'relinearization' } as const,
  ].map((other) => evaluator.importKey(other, seededDigits(parameters, other)))
  const plaintext = evaluator.encode(one, 1, 1)
  const [undivided] = evaluator.switchKeys(low, [key])
  const released = evaluator.dropTo(top, 4)
  evaluator.release(released)

  test.each([
    ['an input', input, primes, ringDegree, (bytes) => evaluator.importFresh(bytes, shape)],
    [
      'a periodic input',
      seededRows('short', 32, primes),
      primes,
      32,
      (bytes) => evaluator.importFresh(bytes, { ...shape, period: 16 }),
    ],
    [
      'a computed ciphertext',
      Buffer.from(evaluator.exportCiphertext(low)),
      [primes[0], primes[0]],
      ringDegree,
      (bytes) => evaluator.importCiphertext(bytes, 1),
    ],
    [
      'a digit',
      digits[1],
      keyPrimes(parameters, spec),
      ringDegree,
      (bytes) => evaluator.importKey(spec, [digits[0], bytes]),
    ],
  ])(
    'refuses %s of any other length, or with a residue at its prime',
    (_, bytes, rowPrimes, length, parse) => {
      for (const size of [0, SEED_BYTES, bytes.length - 1, bytes.length + 1]) {
        expect(() => parse(Buffer.alloc(size))).toThrow(refusal(RegExp(`${size} bytes, .* ${bytes.length}`)))
      }
      for (const [row, prime] of rowPrimes.entries()) {
        for (const index of [0, 17, length - 1]) {
          const changed = (residue) => withResidue(bytes, rowPrimes, length, row, index, residue)
          expect(() => parse(changed(prime))).toThrow(refusal(RegExp(`${prime}`)))
          evaluator.release(parse(changed(prime - 1)))
        }
      }
    },
  )

  test('takes bytes at any offset, and keeps no hold on them', () => {
    const shifted = Buffer.concat([Buffer.alloc(3), input]).subarray(3)
    const imported = evaluator.importFresh(shifted, shape)
    shifted.fill(0)
    expect(Buffer.compare(evaluator.exportCiphertext(imported), evaluator.exportCiphertext(top))).toBe(0)
  })

  test.each<[RegExp, () => unknown]>([
    [/at 4 primes and another at 1/, () => evaluator.add(top, low)],
    [/at 4 primes and another at 1/, () => evaluator.addPlain(top, plaintext)],
    [/3 polynomials, not 2/, () => evaluator.multiply(triple, low)],
    [/3 polynomials, not 2/, () => evaluator.multiplyPlainSum([triple], [plaintext])],
    [/3 polynomials, not 2/, () => evaluator.rotate(triple, [key])],
    [/2 polynomials, not 3/, () => evaluator.relinearize(low, relinearization)],
    [/one or more pairs/, () => evaluator.multiplyPlainSum([], [])],
    [/for 3 primes cannot serve a ciphertext at 4/, () => evaluator.rotate(top, [key])],
    [/2 special primes and another 1/, () => evaluator.rotate(low, [key, narrow])],
    [/rotation key cannot relinearise/, () => evaluator.relinearize(triple, key)],
    [/relinearisation key cannot rotate/, () => evaluator.rotate(low, [key, relinearization])],
    [/one prime cannot be rescaled/, () => evaluator.rescale(low)],
    [/not divided/, () => evaluator.exportCiphertext(undivided)],
    [/not divided/, () => evaluator.multiply(undivided, low)],
    [/not divided/, () => evaluator.multiplyInteger(undivided, 2n)],
    [/not divided/, () => evaluator.multiplyPlainSum([undivided], [plaintext])],
    [/not divided/, () => evaluator.switchKeys(undivided, [narrow])],
    [/cannot drop to 2/, () => evaluator.dropTo(low, 2)],
    [/released/, () => evaluator.add(top, released)],
    [/not from this evaluator/, () => evaluator.add(top, { primes: 4, size: 2 })],
    [/3 values/, () => evaluator.encode(new Float64Array(3), 1, 1)],
    [/512 values.* 256/, () => evaluator.encode(new Float64Array(512), 1, 1)],
    [/under 2\^62/, () => evaluator.encode(one, 2 ** 62, 1)],
    [/not a number|not finite/, () => evaluator.encode(Float64Array.of(Number.NaN), 1, 1)],
    [/5 primes, where there are 1 to 4/, () => evaluator.encode(one, 1, 5)],
    [/256 coefficients, not 512/, () => evaluator.encodeCoefficients(new BigInt64Array(256), 1)],
    [/under 2\^62/, () => evaluator.encodeCoefficients(new BigInt64Array(512).fill(-(2n ** 62n), -1), 1)],
    [/0 primes, where there are 1 to 4/, () => evaluator.importCiphertext(new Uint8Array(), 0)],
    [/seed for 3 primes cannot fill 4/, () => evaluator.importFresh(input, { ...shape, seedPrimes: 3 })],
    [
      /period 8 is not a power of two from 16 to 256/,
      () => evaluator.importFresh(input, { ...shape, period: 8 }),
    ],
    [/period 48 is not/, () => evaluator.importFresh(input, { ...shape, period: 48 })],
    [/moves by 1 to 255 slots/, () => evaluator.importKey({ ...spec, step: 256 }, digits)],
    [
      /4 primes and 2 special ones, in a chain of 5/,
      () => evaluator.importKey({ ...spec, primes: 4 }, digits),
    ],
    [/1 of its 2 digits/, () => evaluator.importKey(spec, digits.slice(1))],
    [/more than its 2 digits/, () => evaluator.importKey(spec, [...digits, digits[0]])],
  ])('refuses misuse: %s', (message, call) => expect(call).toThrow(refusal(message)))

  test('once closed, refuses work, even in the middle of a key, and still takes releases', async () => {
    const closing = await openEvaluator(name, parameters)
    const ciphertext = closing.importFresh(input, shape)
    function* closeHalfway() {
      yield digits[0]
      closing.close()
      yield digits[1]
    }
    expect(() => closing.importKey(spec, closeHalfway())).toThrow(refusal(/closed/))
    closing.release(ciphertext)
    closing.close()
    expect(() => closing.rescale(ciphertext)).toThrow(refusal(/closed/))
  })
})

describe('the add-on', () => {
  test.each([
    [/Ring degree 256/, { ringDegree: 256 }, {}],
    [/1025 is not a prime/, { primes: [1025] }, {}],
    [/at most 30 bits/, { specialPrime: 2013265921 }, {}],
    [/32 bits/, { specialPrime: 2 ** 32 + parameters.specialPrime }, {}],
    [/used twice/, { specialPrime: primes[0] }, {}],
    [/0 threads/, {}, { threads: 0 }],
    [/cannot run the instruction set 'sve'/, {}, { instructions: 'sve' as never }],
  ])('cannot open an evaluator: %s', (message, change, options) =>
    expect(openNativeEvaluator({ ...parameters, ...change }, options)).rejects.toEqual(refusal(message)),
  )

  test('cannot be crashed by any arguments', async () => {
    const { Evaluator, instructionSets } = await loadAddon()
    const chain = Uint32Array.of(...primes, parameters.specialPrime)
    const methods = Object.getOwnPropertyNames(Evaluator.prototype).filter((name) => !/^c/.test(name))
    const small = fc.integer({ min: 0, max: 7 })
    const argument = fc.oneof(
      { weight: 6, arbitrary: small },
      fc.float64Array({ maxLength: 2 }),
      fc.array(small, { maxLength: 2 }).map((handles) => Float64Array.from(handles)),
      fc.uint32Array({ maxLength: 4 }),
      fc.constantFrom(input, digits[0]).map((bytes) => Buffer.from(bytes)),
      fc.anything({ withTypedArray: true, withBigInt: true, maxDepth: 0 }),
    )
    const call = fc.tuple(fc.constantFrom(...methods), fc.array(argument, { maxLength: 5 }))
    fc.assert(
      fc.property(fc.array(call, { minLength: 40, maxLength: 60 }), (calls) => {
        const addon = new Evaluator(ringDegree, chain, instructionSets[0], 1)
        const pair = addon.dropTo(addon.importFresh(input, 4, 4, shape.period, 0), 2)
        addon.sumTerms(Float64Array.of(pair, pair), Uint32Array.of(1, 1, 0, 0))
        addon.encode(one, Uint32Array.of(one.length), 1, 2, 0)
        addon.emptyRotationKey(3, 2, 1)
        const key = addon.emptyRotationKey(3, 2, 1)
        for (const digit of digits) addon.importDigit(key, digit)
        addon.switchKeys(pair, Float64Array.of(key))
        for (const [method, args] of calls) {
          try {
            Reflect.apply(Reflect.get(addon, method), addon, args)
          } catch (error) {
            expect(error).toHaveProperty('code', 'INVALID_ARGUMENT')
          }
        }
        addon.close()
      }),
    )
    expect(() => Evaluator.prototype.divide.call({}, 1)).toThrow()
  })
})
