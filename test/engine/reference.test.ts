import { describe, expect, test } from 'vitest'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import { ReferenceEvaluator } from '../../engine/evaluators/reference/index.js'
import { insecureParameters } from '../support/ckks.js'
import {
  arithmeticScript,
  insecureChain,
  keySwitchScript,
  rejectingSeedCase,
  type Script,
  transcript,
} from '../support/native.js'
import { openWasmEvaluator } from './seal-oracle/index.js'

async function expectSameAsSeal(parameters: CkksParameters, script: Script) {
  const expected = transcript(await openWasmEvaluator(parameters), script)
  expect(transcript(new ReferenceEvaluator(parameters), script)).toEqual(expected)
}

describe('with one special prime, equals node-seal bit for bit', () => {
  test.each([
    ['the smallest ring', insecureParameters(2 ** 9, 5)],
    ['primes of unlike sizes', insecureChain(2 ** 10, [21, 30, 28, 29, 30])],
    ['a small special prime', insecureChain(2 ** 11, [30, 24, 30, 20])],
    ['ring degree 2^13', insecureParameters(2 ** 13, 2)],
  ])('on %s', (_, parameters) =>
    expectSameAsSeal(parameters, (evaluator, record) => {
      arithmeticScript(parameters)(evaluator, record)
      keySwitchScript(parameters, 1)(evaluator, record)
    }),
  )

  test('on a seed that draws a word which must be rejected', () => {
    const { parameters, script } = rejectingSeedCase()
    return expectSameAsSeal(parameters, script)
  })
})
