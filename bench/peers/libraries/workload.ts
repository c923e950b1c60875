// Veil's programs as a peer is given them: plain operations on integers, in JSON. A peer is spared the work that Veil
// takes on to keep its client thin. It has a key for every rotation, where Veil chains a few, and a whole upload, where
// Veil has a trace to make up for a short one.

import { slotCount } from '../../../common/ckks/parameters.js'
import type { Instruction, Program } from '../../../engine/program/program.js'
import { SlotMaker } from '../../../engine/program/slots.js'
import { scalesOn } from './scales.js'
import { type Tasks, VERDICT } from './tasks.js'
import { withWholeRefreshes } from './whole-refreshes.js'

export interface Chain {
  /** Bottom first. No rescale divides by the bottom one, so its value is not read. */
  readonly primes: readonly number[]
  /** Whether one prime of about 60 bits stands for Veil's bottom two, which saves a row everywhere, and the last rescale. */
  readonly wideBottom: boolean
}

/** One period, already multiplied by its scale. */
interface Slots {
  readonly values: number[]
  readonly primes: number
}

interface Operation {
  readonly op:
    | 'drop'
    | 'add'
    | 'addPlain'
    | 'addInteger'
    | 'multiply'
    | 'multiplyInteger'
    | 'multiplyPlainSum'
    | 'relinearize'
    | 'rescale'
    | 'decompose'
    | 'rotate'
    | 'refresh'
  /** 0 is the input, and n the result of the nth operation. A hoisted rotation's second is a `decompose`. */
  readonly operands: readonly number[]
  /** Of the result. */
  readonly primes: number
  readonly plaintexts?: readonly number[]
  readonly integer?: number
  readonly step?: number
}

interface Task {
  /** The input is dropped to this many before the clock starts. */
  readonly inputPrimes: number
  /** `urgency` is the work on the longest path from an operation to the end, for peers that run two at once. */
  readonly operations: readonly (Operation & { readonly urgency: number })[]
}

export interface Workload {
  readonly input: Slots
  readonly plaintexts: readonly Slots[]
  readonly tasks: Readonly<Record<string, Task>>
  /** The scale of the verdict's result. */
  readonly resultScale: number
}

export function workloadOf(own: Tasks, chain: Chain, hoists: boolean): Workload {
  const tasks = {
    ...own,
    programs: { ...own.programs, [VERDICT]: withWholeRefreshes(own.programs[VERDICT]) },
  }
  const translator = new Translator(tasks, chain)
  const translated = Object.entries(tasks.programs).map(([name, program]): [string, Task] => {
    const { instructions } = program
    // The result of a kernel is not read, so any scales will do.
    const scales = name === VERDICT ? translator.scales : instructions.map(({ scale }) => scale)
    const operations = pruned(translator.operationsOf(program, scales))
    const inputPrimes = translator.rowsOf(instructions[0])
    return [name, { inputPrimes, operations: ranked(hoists ? hoisted(operations) : operations) }]
  })
  const [input] = tasks.programs[VERDICT].instructions
  return {
    input: scaled(tasks.input, input.scale, translator.rowsOf(input)),
    plaintexts: translator.plaintexts,
    tasks: Object.fromEntries(translated),
    resultScale: translator.scales.at(-1) as number,
  }
}

class Translator {
  readonly plaintexts: Slots[] = []
  /** The scale of each of the verdict's instructions. */
  readonly scales: number[]
  private readonly positions = new Map<string, number>()
  private readonly slots: SlotMaker

  constructor(
    private readonly tasks: Tasks,
    private readonly chain: Chain,
  ) {
    this.slots = new SlotMaker(slotCount(tasks.description.encryption))
    this.scales = scalesOn(tasks.programs[VERDICT].instructions, (primes) =>
      chain.wideBottom && primes === 2 ? 1 : chain.primes[this.rowsOf({ primes }) - 1],
    )
  }

  rowsOf({ primes }: { primes: number }): number {
    return Math.max(1, primes - Number(this.chain.wideBottom))
  }

  operationsOf(program: Program, scales: readonly number[]): Operation[] {
    const operations: Operation[] = []
    const [values, periods] = [[0], [this.tasks.input.length]]
    for (const [position, instruction] of program.instructions.entries()) {
      if (instruction.op === 'input') continue
      let operands = instruction.operands.map((operand) => values[operand])
      const action = this.actionOf(program, instruction, scales[position], scales[instruction.operands[0]])
      const source = operations[operands[0] - 1]
      if (action?.op === 'rotate' && source?.op === 'rotate') {
        action.step =
          ((action.step as number) + (source.step as number)) % slotCount(this.tasks.description.encryption)
        operands = [...source.operands]
      }
      if (!action || (action.step !== undefined && action.step % periods[operands[0]] === 0)) {
        values[position] = operands[0]
        continue
      }
      values[position] = operations.push({ ...action, operands, primes: this.rowsOf(instruction) })
      const lengths = action.plaintexts?.map((index) => this.plaintexts[index].values.length) ?? []
      periods.push(Math.max(...operands.map((operand) => periods[operand]), ...lengths))
    }
    return operations
  }

  /** What a peer does for an instruction, or undefined where the operand will do as the result. */
  private actionOf(
    { constants, noise }: Program,
    instruction: Instruction,
    scale: number,
    operandScale: number,
  ): (Pick<Operation, 'op' | 'plaintexts' | 'integer'> & { step?: number }) | undefined {
    const factorScale = scale / operandScale
    const rows = this.rowsOf(instruction)
    const constant = (index: number, at: number, first = 0, offset = 0): number =>
      this.plaintext([index, first, offset], this.slots.constant(constants[index], first, offset), at, rows)
    switch (instruction.op) {
      case 'input':
      case 'send':
        return undefined
      case 'conjugate':
      case 'multiplyI':
        throw new Error('A peer is given whole refreshes.')
      case 'receive':
        return { op: 'refresh' }
      case 'rescale':
        return this.chain.wideBottom && instruction.primes === 1 ? undefined : { op: 'rescale' }
      case 'rotate': {
        const key = this.tasks.description.encryption.keys[instruction.key]
        return { op: 'rotate', step: key.kind === 'rotation' ? key.step : 0 }
      }
      case 'addNumber':
        return { op: 'addInteger', integer: Math.round(instruction.number * scale) }
      case 'multiplyNumber':
        return { op: 'multiplyInteger', integer: Math.round(instruction.number * factorScale) }
      case 'addConstant':
        return { op: 'addPlain', plaintexts: [constant(instruction.constant, scale)] }
      case 'addNoise': {
        const slots = this.slots.noise(noise[instruction.noise], this.tasks.perturbations)
        return {
          op: 'addPlain',
          plaintexts: [this.plaintext(['noise', instruction.noise], slots, scale, rows)],
        }
      }
      case 'multiplyConstant':
        return { op: 'multiplyPlainSum', plaintexts: [constant(instruction.constant, factorScale)] }
      case 'multiplyDiagonals': {
        const { first, offsets } = instruction
        const plaintexts = offsets.map((offset) => constant(instruction.constant, factorScale, first, offset))
        return { op: 'multiplyPlainSum', plaintexts }
      }
      default:
        return { op: instruction.op }
    }
  }

  /**
   * Adds a plaintext to the workload, and returns its position. Equal ones are shared, as they are in Veil's executor.
   */
  private plaintext(identity: unknown[], values: Float64Array, scale: number, primes: number): number {
    const name = [...identity, scale, primes].join()
    if (!this.positions.has(name)) {
      this.positions.set(name, this.plaintexts.push(scaled(values, scale, primes)) - 1)
    }
    return this.positions.get(name) as number
  }
}

function scaled(values: Float64Array, scale: number, primes: number): Slots {
  return { values: Array.from(values, (value) => value * scale), primes }
}

/** Writes the operations anew. `rewrite` gets each with its operands renumbered, and gives the number of its result. */
function rewritten(
  operations: readonly Operation[],
  rewrite: (operation: Operation, result: number, write: (operation: Operation) => number) => number,
): Operation[] {
  const written: Operation[] = []
  const moved = [0]
  for (const operation of operations) {
    const operands = operation.operands.map((operand) => moved[operand])
    moved.push(rewrite({ ...operation, operands }, moved.length, (each) => written.push(each)))
  }
  return written
}

/** Drops the operations that the result does not need, such as the links of a chain of rotations. */
function pruned(operations: readonly Operation[]): Operation[] {
  const needed = new Set([operations.length])
  for (const result of needed)
    for (const operand of operations[result - 1]?.operands ?? []) needed.add(operand)
  return rewritten(operations, (operation, result, write) => (needed.has(result) ? write(operation) : -1))
}

/** Rotations of one ciphertext share its decomposition. */
function hoisted(operations: readonly Operation[]): Operation[] {
  const rotated = operations.flatMap(({ op, operands }) => (op === 'rotate' ? operands : []))
  const decompositions = new Map<number, number>()
  return rewritten(operations, (operation, result, write) => {
    const [source] = operations[result - 1].operands
    if (operation.op !== 'rotate' || rotated.indexOf(source) === rotated.lastIndexOf(source)) {
      return write(operation)
    }
    const { operands, primes } = operation
    const digits = decompositions.get(source) ?? write({ op: 'decompose', operands, primes })
    decompositions.set(source, digits)
    return write({ ...operation, operands: [...operands, digits] })
  })
}

function ranked(operations: readonly Operation[]): Task['operations'] {
  const urgency = new Float64Array(operations.length + 1)
  for (let result = operations.length; result > 0; result--) {
    const { op, operands, primes } = operations[result - 1]
    // Roughly, in transforms of one row.
    const switchesKey = op === 'rotate' || op === 'relinearize' || op === 'decompose'
    urgency[result] += primes * (switchesKey ? primes + 3 : op === 'rescale' ? 2 : operands.length / 4)
    for (const operand of operands) urgency[operand] = Math.max(urgency[operand], urgency[result])
  }
  return operations.map((operation, index) => ({ ...operation, urgency: urgency[index + 1] }))
}
