// A program: the operations of one prediction, in order, as data. What each field means is fixed by its format, so a
// stored program gives the same answers whatever the compiler has become.

import { z } from 'zod'
import { bitLength, type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import { type RefreshCut, refreshCut } from '../../common/models/description.js'
import { integers, matrixSchema, reals, singleMatrixSchema } from '../math/matrix.js'

const index = z.int().min(0)
const count = z.int().positive()

/** In each whole block of `stride` slots, position p < `reach` holds unit p mod `cycle`, unless that is past `units`. */
const window = z.object({ units: count, cycle: count, stride: count, reach: count })
/** In each block of `stride` slots, position p holds the unit whose `positions` entry is `part` × `stride` + p. */
const tile = z.object({ positions: integers, stride: count, part: index })
/** Where a tensor's units sit in one of its ciphertexts. */
const pattern = z.union([window, tile])

/** Slots that are the same for every prediction. */
const constant = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('vector'), values: reals, pattern, padding: z.number() }),
  /**
   * Diagonal d has in slot t: gain × the weight from the unit at slot t + d of `columns` to that at t of `rows`.
   * Under `withinBlock` it has 0 where the two are in different blocks.
   */
  z.object({
    kind: z.literal('diagonals'),
    matrix: matrixSchema,
    rows: pattern,
    columns: pattern,
    gain: z.number(),
    withinBlock: z.boolean(),
  }),
  /**
   * Diagonals within each block of `rows`. `columns` has the position of each unit in an operand of several parts, with
   * the same blocks. Diagonal d + p × the slots is diagonal d from part p.
   */
  z.object({
    kind: z.literal('blocks'),
    matrix: singleMatrixSchema,
    rows: tile,
    columns: integers,
    gain: z.number(),
  }),
  /** Diagonals that are written out, one period of each in turn. Diagonal d is the d-th, and is never moved. */
  z.object({ kind: z.literal('table'), period: count, values: reals }),
])

/** The number of slots after which noise repeats. Absent if it does not. */
const period = count.optional()

const draws = z.enum(['preselection', 'voting'])

/** Slots that are drawn afresh for each prediction. */
const noise = z.discriminatedUnion('kind', [
  /** A block for each of `count` draws from `first` on, after one for preselection's mean draw if `afterMean`. */
  z.object({
    kind: z.literal('draws'),
    draws,
    first: index,
    count: index,
    afterMean: z.boolean(),
    pattern,
    stride: count,
    period,
  }),
  /** In block 0: the variance of each unit's preselection draws, through a matrix. */
  z.object({ kind: z.literal('variance'), matrix: matrixSchema, pattern, period }),
])

/** What one ciphertext holds when the client adds the noise: a block for each of `count` copies from `first` on. */
const copies = z.object({ draws, first: index, count, pattern: tile, period })

const value = {
  /** Earlier instructions, by position. */
  operands: z.array(index),
  /** The primes and scale of the instruction's result. */
  primes: count,
  scale: z.number().positive(),
  stage: z.enum(['first layer', 'smoothing', 'hidden layers', 'argmax', 'counting']),
}

const instruction = z.discriminatedUnion('op', [
  /** A program starts with one `input` for each ciphertext of its input, in order. */
  z.object({ op: z.literal('input'), period: count, ...value }),
  z.object({ op: z.literal(['add', 'multiply', 'multiplyI', 'rescale', 'drop']), ...value }),
  /** A factor is encoded at the ratio of the result's scale to the operand's, and a term at the operand's. */
  z.object({ op: z.literal(['addNumber', 'multiplyNumber']), number: z.number(), ...value }),
  z.object({ op: z.literal(['addConstant', 'multiplyConstant']), constant: index, ...value }),
  /** Σ operand b × diagonal `first` + `offsets[b]`, each diagonal moved right by `first` slots. */
  z.object({
    op: z.literal('multiplyDiagonals'),
    constant: index,
    first: index,
    offsets: z.array(index),
    ...value,
  }),
  z.object({ op: z.literal('addNoise'), noise: index, ...value }),
  /** `key` is a position in the description's list. */
  z.object({ op: z.literal(['relinearize', 'rotate', 'conjugate']), key: index, ...value }),
  /** A refresh: the operand goes to the client, and `receive`, whose operand is that `send`, is its answer. */
  z.object({ op: z.literal('send'), ...value }),
  /** Each of a cut's halvings halves the scale. */
  z.object({ op: z.literal('receive'), cut: refreshCut.optional(), ...value }),
])

export const programSchema = z.object({
  /**
   * How many inputs lie side by side. Patterns and diagonals count one input's slots, each of which stands for this
   * many adjacent ones.
   */
  rows: count.optional(),
  constants: z.array(constant),
  /** The first layer, through which each draw of noise goes once it is packed as the input is. */
  smoothing: matrixSchema.optional(),
  noise: z.array(noise),
  /** Replaces `smoothing` and `noise` where the client draws the noise: what each of the input's ciphertexts holds. */
  copies: z.array(copies).min(1).optional(),
  instructions: z.array(instruction).min(1),
  /** The positions of the result's ciphertexts, in order. Absent means the last instruction, as always in format 2. */
  results: z.array(index).min(1).optional(),
})

export type Window = z.infer<typeof window>
export type Tile = z.infer<typeof tile>
export type Pattern = z.infer<typeof pattern>
export type Constant = z.infer<typeof constant>
export type NoiseSlots = z.infer<typeof noise>
export type Copies = z.infer<typeof copies>
export type Instruction = z.infer<typeof instruction>
export type Stage = Instruction['stage']
export type Program = z.infer<typeof programSchema>

/** The kind of key that each key switch takes. */
export const KEY_KINDS = {
  relinearize: 'relinearization',
  rotate: 'rotation',
  conjugate: 'conjugation',
} as const

/**
 * The most refreshes that may await their answers. It keeps both sides busy, and each holds a ciphertext's worth of the
 * server's memory.
 */
export const MAX_OPEN_REFRESHES = 8

/** The scale of a value between multiplications: about one prime. */
export function baseScale({ specialPrime }: CkksParameters): number {
  return 2 ** bitLength(specialPrime)
}

/** The slots that each input has, when `rows` inputs share a ciphertext. */
export function usedSlots(parameters: CkksParameters, rows = 1): number {
  return slotCount(parameters) / rows
}

/** The positions of the result's ciphertexts. */
export function resultsOf({ instructions, results }: Pick<Program, 'instructions' | 'results'>): number[] {
  return results ?? [instructions.length - 1]
}

/** For each instruction, the positions of those that read it. One that reads it twice is listed twice. */
export function readersOf(instructions: readonly Instruction[]): number[][] {
  const readers = instructions.map((): number[] => [])
  for (const [position, { operands }] of instructions.entries()) {
    for (const operand of operands) readers[operand].push(position)
  }
  return readers
}

/** For each instruction or step, the values that nothing reads after it, apart from the `results`. */
export function lastUses(
  steps: readonly { readonly operands: readonly number[] }[],
  results: readonly number[] = [],
): number[][] {
  const seen = new Set(results)
  return steps
    .toReversed()
    .map(({ operands }) => operands.filter((operand) => !seen.has(operand) && seen.add(operand)))
    .reverse()
}

/**
 * Groups a program's refreshes into rounds, and gives the primes that each comes back with. A send is a round later
 * than any answer before it.
 */
export function refreshRounds(instructions: readonly Instruction[]): number[][] {
  const rounds: number[][] = []
  const roundOfSend = new Map<number, number>()
  let answered = 0
  for (const [position, { op, operands, primes }] of instructions.entries()) {
    if (op === 'send') roundOfSend.set(position, answered)
    if (op !== 'receive') continue
    const round = roundOfSend.get(operands[0]) as number
    rounds[round] = [...(rounds[round] ?? []), primes]
    answered = round + 1
  }
  return rounds
}

/** Each refresh's cut, in order, or undefined if the refreshes travel whole. */
export function refreshCutsOf(instructions: readonly Instruction[]): RefreshCut[] | undefined {
  const cuts = instructions.flatMap((each) => (each.op === 'receive' && each.cut) || [])
  return cuts.length > 0 ? cuts : undefined
}
