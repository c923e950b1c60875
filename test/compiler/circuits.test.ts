import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Assembler } from '../../compiler/circuits/assembler.js'
import { diagonalTerms, sumRotated } from '../../compiler/circuits/linear.js'
import { polynomial, polynomialDepth } from '../../compiler/circuits/polynomial.js'
import {
  rotateAndMultiply,
  rotateAndSum,
  selectorOffset,
} from '../../compiler/circuits/rotate-and-combine.js'
import { denseSchedule } from '../../compiler/layout/schedule.js'
import { evaluateSeries } from '../../compiler/math/chebyshev.js'
import { assignKeys } from '../../compiler/passes/assign-keys.js'
import { PROFILES } from '../../compiler/plan/profiles.js'
import { denseMatrix, multiplyVector } from '../../engine/math/matrix.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { sum, tabulate } from '../../engine/math/vectors.js'
import { Simulation } from '../../engine/runtime/simulation.js'

const SLOTS = 512
const random = seededRandom('circuits')
const insecureRing = { ...PROFILES.light.parameters(), ringDegree: 2 * SLOTS }

/** Runs a circuit that gives a product, and checks that it leaks nothing. */
function run(values, write) {
  const math = new Assembler(insecureRing)
  const result = math.rescale(write(math, math.input(10, 2 ** 30, SLOTS)))
  const circuit = math.finish([result], undefined)
  const { keys } = PROFILES['one-round'].chooseKeys(circuit.operations, insecureRing)
  const simulation = new Simulation(assignKeys(circuit, keys, insecureRing), insecureRing, keys, random)
  const slots = simulation.slots([values])
  expect(simulation.evaluator.liveCiphertexts).toBe(0)
  return { slots, levels: 10 - result.primes }
}

const window = (values, start, count, step) =>
  tabulate(count, (index) => values[(start + index * step) % SLOTS])
const filling = (units) => ({ units, cycle: units, stride: SLOTS, reach: SLOTS })

test('a window sum adds exactly its slots, for any count', () => {
  const counts = fc.integer({ min: 1, max: 70 })
  fc.assert(
    fc.property(counts, fc.integer({ min: 1, max: 7 }), fc.nat(SLOTS - 1), (count, step, at) => {
      const values = uniforms(random, SLOTS)
      const { slots } = run(values, (math, x) => rotateAndSum(math, math.raise(x), count, step))
      expect(slots[at]).toBeCloseTo(sum(window(values, at, count, step)), 3)
    }),
    { numRuns: 25 },
  )
})

test.each([1, 2, 3, 4, 6, 7, 9, 11, 16])('a selected product of %i slots takes the least depth', (count) => {
  const values = uniforms(random, SLOTS).map((value) => 0.8 + value / 5)
  const selector = tabulate(SLOTS, (slot) => Number(slot === 40 + selectorOffset(count)))
  const { slots, levels } = run(values, (math, x) => {
    const constant = { kind: 'vector', values: selector, pattern: filling(SLOTS), padding: 0 }
    return rotateAndMultiply(math, math.raise(x), count, constant)
  })
  expect(slots[40]).toBeCloseTo(
    window(values, 40, count, 1).reduce((a, b) => a * b),
    4,
  )
  expect(slots.filter((value) => Math.abs(value) > 1e-4)).toHaveLength(1)
  expect(levels).toBe(1 + Math.ceil(Math.log2(count + 1)))
})

test('a polynomial has its plain values and the least depth, whichever terms it lacks', () => {
  const lacks = fc.constantFrom(
    () => false,
    (k) => k % 2 === 0,
    (k) => k % 2 === 1,
    (k) => k % 7 !== 0,
    () => true,
  )
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 127 }), lacks, (degree, isLacking) => {
      const series = [...uniforms(random, degree + 1)].map((value, k) =>
        k < degree && isLacking(k) ? 0 : value / (1 + k ** 2),
      )
      const values = uniforms(random, SLOTS).map((value) => 2 * value - 1)
      const { slots, levels } = run(values, (math, x) => polynomial(math, x, series))
      const errors = values.map((x, slot) => Math.abs(slots[slot] - evaluateSeries(series, x)))
      expect(Math.max(...errors)).toBeLessThan(1e-4)
      expect(levels).toBe(polynomialDepth(degree))
    }),
    { numRuns: 60 },
  )
})

test('diagonals multiply by their matrix, for any shape and baby steps', () => {
  const size = fc.integer({ min: 1, max: 40 })
  fc.assert(
    fc.property(size, size, fc.constantFrom(1, 3, 4, 16), (inputs, outputs, babySteps) => {
      const matrix = denseMatrix(inputs, uniforms(random, inputs * outputs))
      const vector = uniforms(random, inputs)
      const { slots } = run(
        tabulate(SLOTS, (slot) => vector[slot % inputs]),
        (math, x) => {
          const rows = { ...filling(outputs), reach: outputs }
          const diagonals = {
            kind: 'diagonals',
            matrix,
            rows,
            columns: filling(inputs),
            gain: 1,
          }
          const [groups] = denseSchedule(inputs, babySteps)
          const rotate = (value, step) => math.rotate(value, step)
          const terms = diagonalTerms(
            math,
            groups,
            () => diagonals,
            (_, step) => rotate(math.raise(x), step),
          )
          return sumRotated(math, terms, rotate)
        },
      )
      for (const [output, value] of multiplyVector(matrix, vector).entries()) {
        expect(slots[output]).toBeCloseTo(value, 3)
      }
    }),
    { numRuns: 15 },
  )
})

test('what is asked for twice is written once, and what the result does not need is left out', () => {
  const math = new Assembler(insecureRing)
  const x = math.input(10, 2 ** 30, SLOTS)
  math.rotate(x, 5)
  const { operations } = math.finish([math.add(math.multiply(x, x), math.multiply(x, x))], undefined)
  expect(operations.map(({ op }) => op)).toEqual(['input', 'multiply', 'relinearize', 'add'])
})
