// A program's weights as plaintexts: which an instruction reads, how much memory they take, and their encoding.

import type { CkksParameters } from '../../common/ckks/parameters.js'
import { slotCount } from '../../common/ckks/parameters.js'
import type { Evaluator, Plaintext } from '../evaluator.js'
import { type Instruction, type Program, usedSlots } from './program.js'
import { periodOfConstant, SlotMaker } from './slots.js'

/** The plaintexts that one instruction reads. Instructions that read the same ones have the same name. */
export interface WeightGroup {
  readonly name: string
  readonly constant: number
  readonly scale: number
  readonly primes: number
  readonly first: number
  /** The diagonals' offsets, one for each plaintext. */
  readonly offsets: readonly number[]
}

/** As in the native encoder: a plaintext that repeats more often than this has no compact form. */
const MAX_COMPACT_REPEATS = 4

/** A compact coefficient takes three bytes, where a residue takes four. */
const COMPACT_SHARE = 3 / 4

/** For each instruction, the weights that it reads, if any. */
export function weightGroups({ instructions }: Program): (WeightGroup | undefined)[] {
  return instructions.map((instruction: Instruction) => {
    if (!('constant' in instruction)) return undefined
    const { op, constant, primes, operands } = instruction
    const scale = instruction.scale / (op === 'addConstant' ? 1 : instructions[operands[0]].scale)
    const { first, offsets } = 'offsets' in instruction ? instruction : { first: 0, offsets: [0] }
    return { name: [constant, scale, primes, first, offsets].join(), constant, scale, primes, first, offsets }
  })
}

/**
 * The memory that `native` needs for a program's weights: ready to multiply by, and in the compact form. Weights that
 * repeat sooner than their layout does take less. A coefficient past 24 bits, which is rare, takes 8 bytes more.
 */
export function weightBytes(
  program: Program,
  parameters: CkksParameters,
): { transformed: number; compact: number } {
  const { constants, rows = 1 } = program
  const totals = { transformed: 0, compact: 0 }
  const distinct = new Map(
    weightGroups(program).flatMap((group) => (group ? [[group.name, group] as const] : [])),
  )
  for (const { constant, primes, offsets } of distinct.values()) {
    const period = rows * periodOfConstant(constants[constant], usedSlots(parameters, rows))
    const bytes = offsets.length * period * Uint32Array.BYTES_PER_ELEMENT
    totals.transformed += bytes * primes
    totals.compact +=
      period * MAX_COMPACT_REPEATS >= slotCount(parameters) && primes > 1
        ? bytes * COMPACT_SHARE
        : bytes * primes
  }
  return totals
}

export class WeightEncoder {
  private readonly slots: SlotMaker

  constructor(
    private readonly evaluator: Evaluator,
    private readonly program: Program,
    private readonly compact: boolean,
  ) {
    this.slots = new SlotMaker(usedSlots(evaluator.parameters, program.rows), program.rows)
  }

  encode({ constant, scale, primes, first, offsets }: WeightGroup): Plaintext[] {
    const { evaluator } = this
    const periods = this.slots.borrowConstants(this.program.constants[constant], first, offsets)
    return (
      evaluator.encodeAll?.(periods, scale, primes, this.compact) ??
      periods.map((period) => evaluator.encode(period, scale, primes))
    )
  }
}
