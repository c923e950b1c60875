// Expands a program's compact constants, and a prediction's noise, into the slots that are encoded.

import { forFeature, type Packing } from '../../common/models/description.js'
import type { FourDots } from '../math/dot.js'
import { multiplyVector } from '../math/matrix.js'
import { largest, mean, tabulate } from '../math/vectors.js'
import type { Draws } from '../smoothing.js'
import { readBlockDiagonals } from './block-diagonals.js'
import { DiagonalReader } from './diagonals.js'
import type { Constant, Copies, Instruction, NoiseSlots, Pattern, Program } from './program.js'

/** Each draw of noise, after the first layer's matrix. */
export type Perturbations = Readonly<Record<keyof Draws, readonly Float64Array[]>>

const UNPERTURBED: Perturbations = { preselection: [], voting: [] }

export function perturbationsOf(
  { smoothing }: Program,
  { gain }: Packing,
  draws: Draws,
  dots?: FourDots,
): Perturbations {
  if (!smoothing) return UNPERTURBED
  const columnGains = smoothing.columnGains.map((own, feature) => own * forFeature(gain, feature))
  const matrix = { ...smoothing, columnGains }
  const through = (draw: Float64Array): Float64Array => multiplyVector(matrix, draw, undefined, dots)
  return { preselection: Array.from(draws.preselection, through), voting: Array.from(draws.voting, through) }
}

/**
 * The packing's `slotFeatures` for an input of noisy copies. A spare block repeats a copy, since zeros could leave a
 * planned range, and no circuit counts it.
 */
export function slotFeaturesOf(copies: readonly Copies[], voters: number, slots: number): number[] {
  return copies.flatMap(({ draws, first, count, pattern, period = slots }) => {
    const start = first + (draws === 'voting' ? 0 : voters)
    return Array.from(unitsOf(pattern, slots), (unit, slot) => {
      const copy = start + (Math.floor((slot % period) / pattern.stride) % count)
      return unit < 0 ? -1 : copy * pattern.positions.length + unit
    })
  })
}

/** The period of a constant's layout, out of one row's `slots`. */
export function periodOfConstant(constant: Constant, slots: number): number {
  if (constant.kind === 'table') return constant.period
  if (constant.kind === 'blocks') return constant.rows.stride
  const patterns = constant.kind === 'vector' ? [constant.pattern] : [constant.rows, constant.columns]
  return largest(patterns.map(({ stride }) => (slots % stride === 0 ? stride : slots)))
}

/** The period of noise. Each sample has its own, so it repeats only if the program says so. */
export function periodOfNoise({ period }: NoiseSlots, slots: number): number {
  return period ?? slots
}

/** A period that every value of a program repeats with, out of one row's `slots`. */
export function periodOfValues(
  {
    instructions,
    constants,
    noise,
    rows = 1,
  }: Omit<Program, 'instructions'> & { instructions: readonly object[] },
  slots: number,
): number {
  const { period } = instructions[0] as Instruction & { op: 'input' }
  return largest([
    period / rows,
    ...constants.map((each) => periodOfConstant(each, slots)),
    ...noise.map((each) => periodOfNoise(each, slots)),
  ])
}

/** The shortest start of these values that repeats to give them all. A short period makes a small plaintext. */
function shortestPeriod(values: Float64Array): Float64Array {
  let period = values.length
  for (; period > 1; period /= 2) {
    const half = period / 2
    for (let slot = 0; slot < half; slot++)
      if (values[slot] !== values[slot + half]) return values.subarray(0, period)
  }
  return values.subarray(0, period)
}

/**
 * The memory that `borrowConstants` lends. It is reused, since a large model's diagonals come to hundreds of megabytes.
 */
let lent = new Float64Array(0)
/** A program reads one matrix's diagonals over several instructions in a row, so the latest reader is kept. */
let latest: { constant: Constant; slots: number; reader: DiagonalReader } | undefined

export class SlotMaker {
  /** Caches `unitsOf` for the noise's patterns, which every prediction reads. */
  private readonly noiseUnits = new Map<Pattern, Int32Array>()

  /** `slots` is the number that each of `rows` inputs has. */
  constructor(
    private readonly slots: number,
    private readonly rows = 1,
  ) {}

  /** One period of a vector, or of diagonal `first + offset` moved right by `first`. */
  constant(constant: Constant, first = 0, offset = 0): Float64Array {
    return this.borrowConstants(constant, first, [offset])[0].slice()
  }

  /** Like `constant`, for each offset, but with no copy: the next call, on any `SlotMaker`, overwrites the results. */
  borrowConstants(constant: Constant, first: number, offsets: readonly number[]): Float64Array[] {
    const { rows } = this
    const period = periodOfConstant(constant, this.slots)
    const room = rows * period
    if (lent.length < offsets.length * room) lent = new Float64Array(offsets.length * room)
    const arrays = offsets.map((_, k) => lent.subarray(k * room, k * room + period).fill(0))
    if (constant.kind === 'diagonals') this.readerOf(constant, period).read(first, offsets, arrays)
    else if (constant.kind === 'blocks') readBlockDiagonals(constant, this.slots, first, offsets, arrays)
    else if (constant.kind === 'table') {
      for (const [k, row] of offsets.entries())
        arrays[k].set(constant.values.subarray(row * period, (row + 1) * period))
    } else {
      const units = unitsOf(constant.pattern, this.slots)
      for (let slot = 0; slot < period; slot++)
        arrays[0][slot] = units[slot] < 0 ? constant.padding : constant.values[units[slot]]
    }
    return arrays.map((array, k) => {
      const { length } = shortestPeriod(array)
      const wide = lent.subarray(k * room, k * room + rows * length)
      // Every row has the same weights. Going backwards, no value is overwritten before it is read.
      if (rows > 1)
        for (let slot = length - 1; slot >= 0; slot--) wide.fill(array[slot], slot * rows, (slot + 1) * rows)
      return wide
    })
  }

  /**
   * The slots of one noise, for all rows. Rows beyond those in `perturbations` repeat them, as they repeat the inputs.
   */
  noise(noise: NoiseSlots, perturbations: readonly Perturbations[]): Float64Array {
    return this.sideBySide(perturbations.map((each) => this.noiseOfRow(noise, each)))
  }

  private sideBySide(each: readonly Float64Array[]): Float64Array {
    const { rows } = this
    if (rows === 1) return each[0]
    return tabulate(
      rows * each[0].length,
      (slot) => each[(slot % rows) % each.length][Math.floor(slot / rows)],
    )
  }

  private readerOf(constant: Constant & { kind: 'diagonals' }, period: number): DiagonalReader {
    const { slots } = this
    if (latest?.constant !== constant || latest.slots !== slots) {
      const [rows, columns] = [
        unitsOf(constant.rows, slots).subarray(0, period),
        unitsOf(constant.columns, slots),
      ]
      latest = {
        constant,
        slots,
        reader: new DiagonalReader(constant.matrix, { ...constant, rows, columns }),
      }
    }
    return latest.reader
  }

  private noiseOfRow(noise: NoiseSlots, perturbations: Perturbations): Float64Array {
    const { preselection } = perturbations
    if (noise.kind === 'draws') {
      const own = perturbations[noise.draws].slice(noise.first, noise.first + noise.count)
      if (own.length < noise.count) throw new Error(`The ${noise.draws} draws are too few.`)
      return this.blocks(noise, noise.stride, noise.afterMean ? [mean(preselection), ...own] : own)
    }
    const centre = mean(preselection)
    const variance = centre.map(
      (middle, unit) =>
        preselection.reduce((total, draw) => total + (draw[unit] - middle) ** 2, 0) / preselection.length,
    )
    return this.blocks(noise, noise.pattern.stride, [multiplyVector(noise.matrix, variance)])
  }

  private blocks(
    { pattern, period = this.slots }: NoiseSlots,
    stride: number,
    rows: readonly Float64Array[],
  ): Float64Array {
    const units = this.noiseUnits.get(pattern) ?? unitsOf(pattern, this.slots)
    this.noiseUnits.set(pattern, units)
    const slots = new Float64Array(this.slots)
    for (const [block, row] of rows.entries()) {
      for (let slot = block * stride; slot < (block + 1) * stride; slot++)
        if (units[slot] >= 0) slots[slot] = row[units[slot]]
    }
    for (let filled = period; filled < slots.length; filled *= 2) slots.copyWithin(filled, 0, filled)
    return slots
  }
}

/** For each slot, the unit that the pattern puts there, or −1. */
function unitsOf(pattern: Pattern, slots: number): Int32Array {
  const block = blockOf(pattern)
  const units = new Int32Array(slots).fill(-1)
  for (let start = 0; start + block.length <= slots; start += block.length) units.set(block, start)
  return units
}

function blockOf(pattern: Pattern): Int32Array {
  const block = new Int32Array(pattern.stride).fill(-1)
  if ('cycle' in pattern) {
    const { units, cycle, reach } = pattern
    return block.map((_, position) => (position < reach && position % cycle < units ? position % cycle : -1))
  }
  const { positions, part, stride } = pattern
  for (let unit = 0; unit < positions.length; unit++) {
    const position = positions[unit] - part * stride
    if (position >= 0 && position < stride) block[position] = unit
  }
  return block
}
