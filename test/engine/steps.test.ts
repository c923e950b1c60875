// Random programs, run in steps on the native and reference evaluators, and an instruction at a time.

import fc from 'fast-check'
import { expect, test } from 'vitest'
import { openEvaluator } from '../../engine/evaluators/select.js'
import { undividedValues } from '../../engine/program/divisions.js'
import { Executor } from '../../engine/program/executor.js'
import { readersOf } from '../../engine/program/program.js'
import { stepsOf } from '../../engine/program/steps.js'
import { Cipher, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import { insecureParameters, makeKeyDigits, wholeShape } from '../support/ckks.js'
import { seededValues } from '../support/native.js'

const [SLOTS, PRIMES, SCALE] = [256, 4, 2 ** 40]
const parameters = insecureParameters(2 * SLOTS, 7)
const specs = [
  { kind: 'relinearization', primes: PRIMES, specialPrimes: 4 },
  { kind: 'rotation', step: 1, primes: PRIMES, specialPrimes: 4 },
  { kind: 'rotation', step: 8, primes: PRIMES, specialPrimes: 4 },
  { kind: 'rotation', step: 3, primes: PRIMES, specialPrimes: 2 },
  { kind: 'conjugation', primes: PRIMES, specialPrimes: 2 },
] as const
const secretKey = await generateSecretKey(parameters)
const cipher = await Cipher.open(parameters, secretKey)
const shape = { ...wholeShape(parameters), primes: PRIMES }
const input = seededValues('input', SLOTS)
const encrypted = cipher.encrypt(input, SCALE, shape)
const digits = await makeKeyDigits(parameters, secretKey, specs)
const sides = await Promise.all(
  (['native', 'reference'] as const).map(async (name) => {
    const evaluator = await openEvaluator(name, parameters, { threads: 3 })
    return { evaluator, keys: specs.map((spec, index) => evaluator.importKey(spec, digits[index])) }
  }),
)
const constants = [{ kind: 'table', period: 8, values: seededValues('weights', 8 * 40) }]

/** Each choice is an operation and two recent values. All values have one scale, so that any two can be added. */
function programOf(choices: [op: string, left: number, right: number][]) {
  const value = { primes: PRIMES, scale: SCALE, stage: 'hidden layers' }
  const instructions = [{ op: 'input', period: SLOTS, operands: [], ...value }]
  const sizes = [2]
  for (const [op, ...ages] of choices) {
    const [left, right] = ages.map((age) => Math.max(0, instructions.length - 1 - age))
    const push = (size, instruction) => sizes.push(size) && instructions.push({ ...value, ...instruction })
    const key = 1 + (ages[1] % 4)
    if (op === 'add') push(Math.max(sizes[left], sizes[right]), { op, operands: [left, right] })
    else if (op.endsWith('Number')) push(sizes[left], { op, operands: [left], number: ages[1] - 2 })
    else if (sizes[left] === 3) push(2, { op: 'relinearize', key: 0, operands: [left] })
    else if (op === 'rotate' || sizes[right] === 3)
      push(2, { op: key === 4 ? 'conjugate' : 'rotate', key, operands: [left] })
    else if (op === 'multiply') push(3, { op, operands: [left, right] })
    else if (op === 'multiplyI') push(2, { op, operands: [left] })
    else if (op === 'product')
      push(2, {
        op: 'multiplyDiagonals',
        constant: 0,
        first: 0,
        offsets: [ages[0], 8 + ages[1]],
        operands: [0, 0],
        scale: SCALE * 2 ** 20,
      })
    else {
      const offsets = [ages[0], 8 + ages[1], 30]
      push(2, { op, constant: 0, first: 0, offsets, operands: [left, right, 0], scale: SCALE * 2 ** 20 })
      push(2, { op: 'drop', operands: [instructions.length - 1] })
    }
  }
  const isRead = new Set(instructions.flatMap(({ operands }) => operands))
  return {
    constants,
    noise: [],
    instructions,
    results: [...instructions.keys()].filter((at) => !isRead.has(at)),
  }
}

const programs = (...ops: string[]) =>
  fc
    .array(fc.tuple(fc.constantFrom(...ops), fc.nat(3), fc.nat(4)), { minLength: 30, maxLength: 50 })
    .map(programOf)

function run({ evaluator, keys }, program): string[] {
  const executor = new Executor(evaluator, program, specs)
  const execution = executor.execute([evaluator.importFresh(encrypted, shape)], (index) => keys[index], [])
  let step = execution.next()
  while (!step.done) step = execution.next()
  executor.close()
  return step.value.map((result) => Buffer.from(evaluator.exportCiphertext(result)).toString('base64'))
}

/** With every value a result, no step takes two instructions. */
function runSingly(side, program): string[] {
  const all = run(side, { ...program, results: [...program.instructions.keys()] })
  return program.results.map((position) => all[position])
}

test('native and reference give the same bytes for any program', () => {
  const ops = [
    'add',
    'add',
    'addNumber',
    'multiplyNumber',
    'multiply',
    'rotate',
    'rotate',
    'multiplyDiagonals',
  ]
  fc.assert(
    fc.property(programs(...ops), (program) => {
      expect(run(sides[0], program)).toEqual(run(sides[1], program))
    }),
    { numRuns: 12 },
  )
})

test('sums that are fused give the bytes of their instructions', () => {
  fc.assert(
    fc.property(programs('add', 'addNumber', 'multiplyNumber', 'multiply'), (program) => {
      fc.pre(undividedValues(program, specs, readersOf(program.instructions)).size === 0)
      expect(run(sides[0], program)).toEqual(runSingly(sides[0], program))
    }),
    { numRuns: 20 },
  )
})

test('products that are summed with complex weights give the bytes of their instructions', () => {
  let complex = 0
  fc.assert(
    fc.property(programs('product', 'product', 'multiplyI', 'add'), (program) => {
      const sums = stepsOf(program, specs).flatMap((step) => step.sums ?? [])
      complex += sums.filter(({ real, imaginary }) => real.length > 0 && imaginary.length > 0).length
      for (const side of sides) expect(run(side, program)).toEqual(runSingly(side, program))
    }),
    { numRuns: 30 },
  )
  expect(complex).toBeGreaterThan(0)
})

test('a sum of rotations that is divided once decrypts to the same slots', () => {
  const decrypted = (bytes) => cipher.decrypt(Buffer.from(bytes, 'base64'), PRIMES, SCALE)
  let undivided = 0
  fc.assert(
    fc.property(programs('add', 'rotate', 'rotate'), (program) => {
      undivided += undividedValues(program, specs, readersOf(program.instructions)).size
      const expected = runSingly(sides[0], program).map(decrypted)
      for (const [part, slots] of run(sides[0], program).map(decrypted).entries())
        expect(Math.max(...slots.map((slot, at) => Math.abs(slot - expected[part][at])))).toBeLessThan(1e-4)
    }),
    { numRuns: 20 },
  )
  expect(undivided).toBeGreaterThan(100)
})

test("a Horner chain's giant steps are divided once, and its products share a step", () => {
  const value = { primes: PRIMES, scale: SCALE, stage: 'hidden layers' }
  const products = { op: 'multiplyDiagonals', constant: 0, first: 0, offsets: [0], operands: [0] }
  const instructions = [
    { op: 'input', operands: [] },
    products,
    { op: 'rotate', key: 2, operands: [1] },
    products,
    { op: 'add', operands: [2, 3] },
    { op: 'rotate', key: 2, operands: [4] },
    { op: 'rescale', operands: [5] },
  ].map((instruction) => ({ ...value, ...instruction }))
  expect(stepsOf({ instructions }, specs).map(({ kind }) => kind)).toEqual([
    'plain sums',
    'switch',
    'sum',
    'switch',
    'divide',
  ])
})
