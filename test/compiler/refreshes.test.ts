// Which parts of a refresh travel, on `simulated`, where all that is left out decrypts to large noise.

import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Assembler } from '../../compiler/circuits/assembler.js'
import { rotateAndSum } from '../../compiler/circuits/rotate-and-combine.js'
import { assignKeys } from '../../compiler/passes/assign-keys.js'
import { scheduled } from '../../compiler/passes/index.js'
import { interleave } from '../../compiler/passes/interleave.js'
import { periodsOf } from '../../compiler/passes/periods.js'
import { CATALOGUE, LIGHT_LIMITS, LIGHT_PARAMETERS } from '../../compiler/plan/keys/catalogue.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { refreshCutsOf, refreshRounds } from '../../engine/program/program.js'
import { Simulation } from '../../engine/runtime/simulation.js'
import { largestError } from '../support/ckks.js'

const SLOTS = 8192
const random = seededRandom('refreshes')
const simulate = (circuit, inputs) =>
  new Simulation(assignKeys(circuit, CATALOGUE, LIGHT_PARAMETERS), LIGHT_PARAMETERS, CATALOGUE, random).slots(
    inputs,
  )

/** Refreshes multiples of one input, each to its own number of primes. */
function refreshing(period, lifts) {
  const math = new Assembler(LIGHT_PARAMETERS)
  const input = math.input(3, 2 ** 30, period)
  const results = lifts.map((primes, index) => {
    const copies = SLOTS / period
    const product = rotateAndSum(math, math.multiplyNumber(input, (index + 1) / copies), copies, period)
    return math.atMost(math.refresh(product, primes), 2)
  })
  return scheduled(math.finish(results, undefined), { parameters: LIGHT_PARAMETERS, refresh: LIGHT_LIMITS })
}

test('any number of ciphertexts of any period come back as they were, in one round', () => {
  const lifts = fc.array(fc.integer({ min: 3, max: 10 }), { minLength: 1, maxLength: 5 })
  fc.assert(
    fc.property(fc.constantFrom(1024, 2048, 4096, SLOTS), lifts, (period, primes) => {
      const values = uniforms(random, period)
      const circuit = refreshing(period, primes)
      expect(refreshRounds(assignKeys(circuit, CATALOGUE, LIGHT_PARAMETERS).instructions)).toHaveLength(1)
      const expected = (slot) => (Math.floor(slot / SLOTS) + 1) * values[slot % period]
      expect(largestError(simulate(circuit, [values]), expected)).toBeLessThan(2 ** -11)
    }),
    { numRuns: 20 },
  )
})

test.each([
  [
    'two travel as a pair',
    SLOTS,
    [10, 10],
    [{ maskedPeriod: SLOTS, period: SLOTS, real: false, halvings: 2 }],
  ],
  [
    'one alone sends its real half',
    SLOTS,
    [10],
    [{ maskedPeriod: SLOTS, period: SLOTS, real: true, halvings: 1 }],
  ],
  [
    'a periodic one is cut both ways',
    1024,
    [9],
    [{ maskedPeriod: 1024, period: 2048, real: true, halvings: 3 }],
  ],
  [
    'no key traces a period at ten primes',
    1024,
    [10],
    [{ maskedPeriod: 1024, period: SLOTS, real: true, halvings: 1 }],
  ],
])('%s', (_, period, lifts, cuts) => {
  expect(
    refreshCutsOf(assignKeys(refreshing(period, lifts), CATALOGUE, LIGHT_PARAMETERS).instructions),
  ).toEqual(cuts)
})

test("one of a pair takes nothing from the other's imaginary part", () => {
  const values = uniforms(random, SLOTS)
  const circuit = refreshing(SLOTS, [10, 10])
  const { operations } = circuit
  // The first one becomes wholly imaginary just before it is packed.
  const at = operations.findIndex(({ op }) => op === 'multiplyI')
  const [first] = operations[at + 2].operands
  const turned = { ...operations[at], operands: [first], id: Math.max(...operations.map(({ id }) => id)) + 1 }
  const later = operations
    .slice(at)
    .map((each) => ({ ...each, operands: each.operands.map((id) => (id === first ? turned.id : id)) }))
  const slots = simulate({ ...circuit, operations: [...operations.slice(0, at), turned, ...later] }, [values])
  expect(largestError(slots, (slot) => (slot < SLOTS ? 0 : 2 * values[slot % SLOTS]))).toBeLessThan(2 ** -11)
})

test('a sum of rotations has the period that is derived for it, which is short if the sum goes all the way round', () => {
  const values = uniforms(random, SLOTS)
  fc.assert(
    fc.property(fc.constantFrom(3, 64, 96, 512, 2048), fc.integer({ min: 2, max: 7 }), (step, doublings) => {
      const count = Math.min(2 ** doublings, 2 ** Math.floor(Math.log2(SLOTS / step)))
      const math = new Assembler(LIGHT_PARAMETERS)
      const sum = rotateAndSum(math, math.raise(math.input(3, 2 ** 30, SLOTS)), count, step)
      const circuit = math.finish([math.rescale(sum)], undefined)
      const period = periodsOf(circuit, LIGHT_PARAMETERS).get(sum.id)
      expect(period).toBe(count * step === SLOTS ? step : SLOTS)
      const slots = simulate(circuit, [values])
      expect(largestError(slots, (slot) => slots[slot % period])).toBeLessThan(1e-3)
    }),
    { numRuns: 20 },
  )
})

test('a wide layer holds few of its products while their sums wait for a refresh', () => {
  const math = new Assembler(LIGHT_PARAMETERS)
  const input = math.input(3, 2 ** 30, SLOTS)
  const late = math.raise(math.refresh(input, 3))
  const table = { kind: 'table', period: 1, values: uniforms(random, 1000) }
  const total = Array.from(table.values).reduce(
    (sum, _, row) => math.add(sum, math.multiplyDiagonals([input], table, 0, [row])),
    late,
  )
  const ops = interleave(math.finish([total], undefined)).operations.map(({ op }) => op)
  const productsBefore = (end) => ops.slice(0, end).filter((op) => op === 'multiplyDiagonals').length
  expect([productsBefore(ops.indexOf('receive')), productsBefore(ops.length)]).toEqual([256, 1000])
})
