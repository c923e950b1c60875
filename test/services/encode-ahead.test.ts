import { expect, test } from 'vitest'
import { plansToEncodeAhead } from '../../services/phoenix/encode-ahead.js'

/** Its weights take 4 bytes for each of 256 slots and 4 primes, in each of `diagonals`. */
function planOf(diagonals) {
  const offsets = [...Array(diagonals).keys()]
  const instructions = [
    { op: 'input', operands: [], scale: 1, primes: 4 },
    { op: 'multiplyDiagonals', operands: [0], scale: 1, primes: 4, constant: 0, first: 0, offsets },
  ]
  const constants = [{ kind: 'table', period: 256, values: new Float64Array() }]
  return {
    description: { encryption: { ringDegree: 16384 } },
    program: { instructions, constants, noise: [] },
  }
}

test('a server encodes its large models ahead, unless they do not all fit', () => {
  const plans = [planOf(50_000), planOf(100), planOf(30_000)]
  const chosen = (cacheBytes) => plansToEncodeAhead(plans, cacheBytes).map((plan) => plans.indexOf(plan))
  expect(chosen(400e6)).toEqual([0, 2])
  expect(chosen(300e6)).toEqual([])
})
