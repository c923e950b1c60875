// Stored programs: what is refused on loading, and how the executor runs the rest.

import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { packInputs } from '../../common/models/packing.js'
import { readVerdict } from '../../common/models/verdict.js'
import { packagePath } from '../../common/paths.js'
import { versioned } from '../../compiler/store/encode.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { compiledModel } from '../../compiler/store/model.js'
import { saveModel } from '../../compiler/store/save.js'
import { SimulatedEvaluator } from '../../engine/evaluators/simulated/index.js'
import { seededRandom } from '../../engine/math/random.js'
import { loadStoredModel } from '../../engine/model/load.js'
import { planOf } from '../../engine/model/model.js'
import { Executor } from '../../engine/program/executor.js'
import { perturbationsOf } from '../../engine/program/slots.js'
import { validateProgram } from '../../engine/program/validate.js'
import { Simulation } from '../../engine/runtime/simulation.js'
import { seededDraws } from '../../engine/smoothing.js'
import { runnerOn, simulatedRunner } from '../../evaluation/runners.js'
import { certificateOf, compileNetwork, randomNetwork } from '../support/networks.js'
import { insecurePlan } from '../support/plans.js'
import { newFolder } from '../support/server.js'
import { writtenPlan } from './written-plan.js'

const { model, summary } = await compileNetwork(randomNetwork([3, 4, 3]), certificateOf())
const [light, oneRound] = summary.planned.map((planned) => insecurePlan(model, planned))
const { certificate } = model.description
const draws = seededDraws(certificate, 3, 'programs')
const INPUT = [0.9, 0.1, 0.1]

describe('on disk', () => {
  test('a saved model loads whole, and keeps its version when it is written again', async () => {
    const loaded = await loadCompiledModel(await saveModel(model, newFolder()))
    expect(loaded).toEqual(model)
    expect(versioned(loaded).description.version).toBe(model.description.version)
  })

  test.each(['model.json', 'programs.json', 'arrays.gz'])('a change to %s is refused', async (file) => {
    const directory = await saveModel(model, newFolder())
    const bytes = await readFile(join(directory, file))
    const at = file === 'model.json' ? bytes.indexOf('"tau":0.76') + 9 : bytes.length >> 1
    await writeFile(join(directory, file), bytes.with(at, bytes[at] ^ 1))
    await expect(loadCompiledModel(directory)).rejects.toThrow('do not match its version')
  })

  test('a later format is named as such', async () => {
    const directory = await saveModel(model, newFolder())
    await writeFile(join(directory, 'model.json'), JSON.stringify({ formatVersion: 4, scheme: 'phoenix' }))
    await expect(loadCompiledModel(directory)).rejects.toThrow('format 4, and needs a newer Veil')
  })

  test('only a model that needs format 3 has it', async () => {
    const { expected, ...plan } = writtenPlan({ parts: 2 })
    const large = versioned(compiledModel(model, [plan]))
    const loaded = await loadStoredModel(await saveModel(large, newFolder()))
    expect(loaded.plans).toEqual(large.plans)
    const small = versioned(compiledModel(model, [planOf(model, 'one-round')]))
    expect([small, loaded].map(({ description }) => description.formatVersion)).toEqual([2, 3])
  })

  test("a plan's name is data: release 0.2's classic plan loads under its version", async () => {
    const directory = packagePath('test/compatibility/samples/0.2.0/models/verdict')
    const { plans } = await loadStoredModel(directory)
    const stored = { version: '4793381523162384', formatVersion: 2 }
    expect(plans.map(({ description }) => description)).toMatchObject(
      ['light', 'one-round', 'classic'].map((plan) => ({ plan, ...stored })),
    )
  })

  test('plans that come out the same are stored once', async () => {
    const { model: wide } = await compileNetwork(randomNetwork([5000, 2]), undefined)
    const directory = await saveModel(wide, newFolder())
    const { plans } = JSON.parse(await readFile(join(directory, 'model.json'), 'utf8'))
    expect(plans.map(({ names }) => names)).toEqual([['one-round', 'light']])
    expect(await loadCompiledModel(directory)).toEqual(wide)
  })

  test.each([
    ['a weight that is not finite', (matrix) => ({ weights: matrix.weights.with(0, Number.NaN) })],
    ['a row that reads past its inputs', (matrix) => ({ rows: matrix.rows.with(0, 1000) })],
  ])('%s is refused under a right digest', async (_, change) => {
    const [plan] = model.plans
    const { smoothing } = plan.program
    const program = { ...plan.program, smoothing: { ...smoothing, ...change(smoothing) } }
    const directory = await saveModel(versioned(compiledModel(model, [{ ...plan, program }])), newFolder())
    await expect(loadCompiledModel(directory)).rejects.toThrow(
      'programs.json is damaged at programs.0.smoothing',
    )
  })

  test('a program that is wrong under a right digest is refused', async () => {
    const [plan] = model.plans
    const program = { ...plan.program, instructions: plan.program.instructions.slice(0, -1) }
    const directory = await saveModel(versioned(compiledModel(model, [{ ...plan, program }])), newFolder())
    await expect(loadCompiledModel(directory)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining('in its light program, its result is not the one described'),
    })
  })
})

describe('validation', () => {
  const { program, description } = light
  const changed = (op, change) => {
    const at = program.instructions.findIndex((instruction) => instruction.op === op)
    const instruction = program.instructions[at]
    return { instructions: program.instructions.with(at, { ...instruction, ...change(instruction) }) }
  }

  test.each([
    ['comes after it', changed('add', () => ({ operands: [0, 9999] }))],
    ['has 1 operands', changed('multiply', ({ operands }) => ({ operands: operands.slice(1) }))],
    ['another level', changed('rescale', ({ primes }) => ({ primes: primes + 1 }))],
    ['wrong scale', changed('rescale', ({ scale }) => ({ scale: scale * 1.001 }))],
    ['cannot take 3 polynomials', changed('relinearize', () => ({ op: 'rotate' }))],
    ['no rotation key', changed('rotate', () => ({ key: description.encryption.keys.length - 1 }))],
    ['no diagonals constant', changed('multiplyDiagonals', () => ({ constant: 999 }))],
    ['confuses a value with a refresh', changed('receive', () => ({ operands: [0] }))],
    ['its input is not the one described', changed('input', () => ({ period: 32 }))],
    [
      'does not fit its array',
      { constants: program.constants.map((constant) => ({ ...constant, values: Float64Array.of(1) })) },
    ],
    ['skips or repeats voting draws', { noise: program.noise.map((noise) => ({ ...noise, first: 1 })) }],
  ])('refuses what it calls "%s"', (fault, changes) => {
    expect(() => validateProgram({ ...program, ...changes }, description)).toThrow(fault)
  })

  test.each([
    ['refreshes are not those described', { refreshes: description.refreshes.slice(1) }],
    ['number of draws', { certificate: { ...certificate, samples: 65 } }],
    [
      'without an encryption key',
      { encryption: { ...description.encryption, keys: description.encryption.keys.slice(0, -1) } },
    ],
  ])('refuses a description that disagrees: "%s"', (fault, changes) => {
    expect(() => validateProgram(program, { ...description, ...changes })).toThrow(fault)
  })

  test('whatever one changed field leaves valid also runs', () => {
    const { instructions } = program
    const field = fc.oneof(
      fc.record({ primes: fc.integer({ min: 1, max: 14 }) }),
      fc.record({ operands: fc.array(fc.nat(instructions.length), { maxLength: 3 }) }),
      fc.record({ op: fc.constantFrom('add', 'multiply', 'rescale', 'drop', 'send', 'receive', 'input') }),
    )
    let refused = 0
    fc.assert(
      fc.property(fc.nat(instructions.length - 1), field, (at, change) => {
        const mutant = { ...program, instructions: instructions.with(at, { ...instructions[at], ...change }) }
        try {
          validateProgram(mutant, description)
        } catch (error) {
          refused++
          expect(error.message).not.toMatch(/undefined|not a function/)
          return
        }
        expect(simulatedRunner({ description, program: mutant }).slots(INPUT, draws)).toHaveLength(256)
      }),
      { numRuns: 200 },
    )
    expect(refused).toBeGreaterThan(100)
  })
})

describe('the executor', () => {
  const { program, description } = oneRound
  const { encryption, packing } = description
  const evaluator = new SimulatedEvaluator(encryption, seededRandom('executor'))
  const executor = new Executor(evaluator, program, encryption.keys)
  const start = () =>
    executor.execute(
      [evaluator.encrypt(new Float64Array(4), program.instructions[0])],
      (index) => ({ spec: encryption.keys[index] }),
      [perturbationsOf(program, packing, draws)],
    )

  test('reports every stage, holds few values at once, and ends with the result alone', () => {
    const run = start()
    const steps = []
    let step = run.next()
    for (; !step.done; step = run.next()) steps.push({ ...step.value, live: evaluator.liveCiphertexts })
    expect(new Set(steps.map(({ stage }) => stage))).toEqual(
      new Set(['first layer', 'smoothing', 'argmax', 'counting']),
    )
    expect(steps.map(({ fraction }) => fraction)).toEqual(
      steps.map(({ fraction }) => fraction).sort((a, b) => a - b),
    )
    expect(steps.at(-1).fraction).toBeCloseTo(1, 1)
    expect(Math.max(...steps.map(({ live }) => live))).toBeLessThan(12)
    expect(evaluator.liveCiphertexts).toBe(1)
    evaluator.release(step.value[0])
  })

  test.each([0, 0.5, 0.98])('frees everything when it is ended at %f', (fraction) => {
    const run = start()
    while (run.next().value.fraction < fraction);
    expect(evaluator.liveCiphertexts).toBeGreaterThan(0)
    run.return()
    expect(evaluator.liveCiphertexts).toBe(0)
  })
})

test.each([
  ['native', 'light', light],
  ['native', 'one-round', oneRound],
  ['reference', 'light', light],
  ['reference', 'one-round', oneRound],
])('%s certifies on %s, as simulated does', async (evaluator, _, plan) => {
  const expected = readVerdict(plan.description, simulatedRunner(plan).slots(INPUT, draws))
  const runner = await runnerOn(evaluator, plan)
  expect(expected).toMatchObject({ votes: 64 })
  expect(readVerdict(plan.description, runner.slots(INPUT, draws))).toEqual(expected)
  runner.close()
})

test.each([
  ['light', light],
  ['one-round', oneRound],
])(
  "a verdict's slots on %s are all lowered at random, so a loser's looks like any other",
  async (_, plan) => {
    const { description, program } = plan
    const { encryption, packing, result, upload } = description
    const runner = await runnerOn('native', plan)
    const simulation = new Simulation(program, encryption, encryption.keys, seededRandom('verdicts'))
    const perturbations = [perturbationsOf(program, packing, draws)]
    const simulated = () =>
      simulation.servedSlots(description, packInputs(packing, upload, [INPUT]), perturbations)
    for (const predict of [() => runner.slots(INPUT, draws), simulated]) {
      const runs = Array.from({ length: 12 }, predict)
      const verdict = readVerdict(description, runs[0])
      expect(verdict.votes).toBe(64)
      expect(runs.map((slots) => readVerdict(description, slots))).toEqual(runs.map(() => verdict))
      const fractions = (slot) => runs.map((slots) => slots[slot] - Math.round(slots[slot]))
      for (const slot of [...result.slots, 100])
        expect(Math.max(...fractions(slot)) - Math.min(...fractions(slot))).toBeGreaterThan(0.04)
      const padding = runs[0].filter((_, slot) => !result.slots.includes(slot))
      expect(Math.max(...padding)).toBeLessThan(0.01)
      expect(Math.min(...padding)).toBeGreaterThan(-0.21)
    }
    runner.close()
  },
)
