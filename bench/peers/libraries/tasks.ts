// What every contender runs: one real verdict of a plan, and its costly operations on their own.

import { featureCount, type PhoenixDescription } from '../../../common/models/description.js'
import { packInput } from '../../../common/models/packing.js'
import type { Plan } from '../../../engine/model/model.js'
import type { Instruction, Program } from '../../../engine/program/program.js'
import { type Perturbations, perturbationsOf } from '../../../engine/program/slots.js'
import { seededDraws } from '../../../engine/smoothing.js'
import { simulatedRunner } from '../../../evaluation/runners.js'

export const VERDICT = 'verdict'

export interface Tasks {
  readonly description: PhoenixDescription
  /** What the verdict must decrypt to, by the simulator. */
  readonly votes: readonly number[]
  /** One period of slots. */
  readonly input: Float64Array
  readonly perturbations: readonly Perturbations[]
  readonly programs: Readonly<Record<string, Program>>
}

export function tasksOf(plan: Plan, input: Float32Array): Tasks {
  const { description, program } = plan
  const { name, packing, certificate } = description
  if (!certificate) throw new Error(`${name} reveals its scores, and has no votes to count.`)
  const draws = seededDraws(certificate, featureCount(description.input.shape), 'peers')
  const simulated = simulatedRunner(plan).slots(input, draws)
  return {
    description,
    votes: description.result.slots.map((slot) => simulated[slot]),
    input: packInput(packing, input),
    perturbations: [perturbationsOf(program, packing, draws)],
    programs: { ...kernelsOf(program), [VERDICT]: program },
  }
}

/** A small program for each costly operation, at the highest level, up to the input's, at which the verdict uses it. */
function kernelsOf(program: Program): Record<string, Program> {
  const { instructions } = program
  const [input] = instructions
  const kernel = (name: string, op: Instruction['op'], steps: (use: Instruction) => Instruction[]) => {
    const [use] = instructions
      .filter((each) => each.op === op && instructions[each.operands[0]].primes <= input.primes)
      .sort((a, b) => b.primes - a.primes)
    const { primes } = instructions[use.operands[0]]
    return {
      [`${name}, ${primes} primes`]: { ...program, instructions: [{ ...input, primes }, ...steps(use)] },
    }
  }
  const alone = (use: Instruction): Instruction[] => [{ ...use, operands: [0] }]
  return {
    ...kernel('rotate', 'rotate', alone),
    // The copy makes it a product of two ciphertexts, where a square would be cheaper.
    ...kernel('multiply and relinearise', 'relinearize', (use) => {
      const { primes, scale, stage } = use
      return [
        { op: 'drop', operands: [0], primes, scale, stage },
        { op: 'multiply', operands: [1, 0], primes, scale, stage },
        { ...use, operands: [2] },
      ]
    }),
    ...kernel('rescale', 'rescale', alone),
  }
}
