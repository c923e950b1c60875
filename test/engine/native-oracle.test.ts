import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import { loadAddon } from '../../engine/evaluators/native/addon.js'
import { openNativeEvaluator } from '../../engine/evaluators/native/index.js'
import { ReferenceEvaluator } from '../../engine/evaluators/reference/index.js'
import { insecureParameters, wholeShape } from '../support/ckks.js'
import {
  arithmeticScript,
  insecureChain,
  keySwitchScript,
  rejectingSeedCase,
  type Script,
  seededDigits,
  seededRows,
  transcript,
} from '../support/native.js'

const { instructionSets } = await loadAddon()

async function expectSameAsReference(parameters: CkksParameters, script: Script) {
  const expected = transcript(new ReferenceEvaluator(parameters), script)
  for (const [index, instructions] of instructionSets.entries()) {
    const threads = 1 + ((index + parameters.primes.length) % 3)
    const native = await openNativeEvaluator(parameters, { instructions, threads })
    expect(transcript(native, script), `${instructions} on ${threads} threads`).toEqual(expected)
  }
}

describe('equals the reference bit for bit', () => {
  test.each([
    ['the smallest ring', insecureParameters(2 ** 9, 4)],
    ['primes of unlike sizes', insecureChain(2 ** 11, [21, 30, 28, 29, 20, 30])],
    ['ring degree 2^15', insecureParameters(2 ** 15, 2)],
  ])('in arithmetic, on %s', (_, parameters) =>
    expectSameAsReference(parameters, arithmeticScript(parameters)),
  )

  test.each([
    // Enough digits, or primes to a digit, to fold the lazy sums.
    [9, 10, 1],
    [9, 19, 2],
    [9, 18, 17],
    // The shapes of the plans' keys.
    [9, 25, 4],
    [9, 24, 5],
    [9, 21, 8],
    [10, 10, 4],
    [10, 9, 5],
    [12, 3, 3],
    [13, 2, 1],
    [14, 3, 2],
    [15, 3, 2],
  ])('in key switches at ring degree 2^%i, with keys of %i + %i primes', (bits, primes, specialPrimes) => {
    const parameters = insecureParameters(2 ** bits, primes + specialPrimes - 1)
    return expectSameAsReference(parameters, keySwitchScript(parameters, specialPrimes))
  })

  test('in key switches on any chain, with keys of any levels and steps', () => {
    const bitLengths = fc.array(fc.oneof(fc.constant(30), fc.integer({ min: 19, max: 30 })), {
      minLength: 2,
      maxLength: 9,
    })
    const rotation = fc.record({ step: fc.integer({ min: 1, max: 255 }), primes: fc.nat() })
    return fc.assert(
      fc.asyncProperty(
        bitLengths,
        fc.nat(),
        fc.array(rotation, { maxLength: 3 }),
        (bits, choice, rotations) => {
          const parameters = insecureChain(2 ** 9, bits)
          const specialPrimes = 1 + (choice % (bits.length - 1))
          const fitting = rotations.map(({ step, primes }) => ({
            step,
            primes: 1 + (primes % (bits.length - specialPrimes)),
          }))
          return expectSameAsReference(parameters, keySwitchScript(parameters, specialPrimes, fitting))
        },
      ),
      { numRuns: 30 },
    )
  })

  test('on a seed that draws a word which must be rejected', () => {
    const { parameters, script } = rejectingSeedCase()
    return expectSameAsReference(parameters, script)
  })
})

test.each([1, 2, 4])(
  'rotations with %i special primes are the same together as alone',
  async (specialPrimes) => {
    const parameters = insecureParameters(2 ** 11, 10)
    const evaluator = await openNativeEvaluator(parameters)
    const keys = [
      [1, 7],
      [5, 5],
      [-1, 6],
      [512, 7],
    ].map(([step, primes]) => {
      const spec = { kind: 'rotation', step, primes, specialPrimes } as const
      return evaluator.importKey(spec, seededDigits(parameters, spec))
    })
    const bytes = seededRows('input', parameters.ringDegree, parameters.primes.slice(0, 5))
    const input = evaluator.importFresh(bytes, { ...wholeShape(parameters), primes: 5 })
    const rotate = (some) =>
      evaluator
        .rotate(input, some)
        .map((rotated) => Buffer.from(evaluator.exportCiphertext(rotated)).toString('hex'))
    const alone = keys.flatMap((key) => rotate([key]))
    expect(new Set(alone).size).toBe(keys.length)
    expect(rotate([...keys, keys[0]])).toEqual([...alone, alone[0]])
  },
)
