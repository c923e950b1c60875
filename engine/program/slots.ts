// From a program's compact constants, and a prediction's noise, to the slots that are encoded.

import { forFeature, type Packing } from '../../common/models/description.js'
import { multiplyVector } from '../math/matrix.js'
import { mean, tabulate } from '../math/vectors.js'
import type { Draws } from '../smoothing.js'
import type { Constant, NoiseSlots, Pattern, Program } from './program.js'

/** Each draw, through the first layer. */
export type Perturbations = Readonly<Record<keyof Draws, readonly Float64Array[]>>

export const UNPERTURBED: Perturbations = { preselection: [], voting: [] }

export function perturbationsOf(
  { smoothing, arrays }: Program,
  { gain }: Packing,
  draws: Draws,
): Perturbations {
  if (!smoothing) return UNPERTURBED
  const weights = arrays[smoothing.weights]
  const first = { weights, outputs: smoothing.units, inputs: weights.length / smoothing.units }
  const packed = new Float64Array(first.inputs)
  const through = (draw: Float64Array): Float64Array => {
    for (let feature = 0; feature < packed.length; feature++)
      packed[feature] = draw[feature] * forFeature(gain, feature)
    return multiplyVector(first, packed)
  }
  return { preselection: Array.from(draws.preselection, through), voting: Array.from(draws.voting, through) }
}

export class SlotMaker {
  constructor(
    private readonly arrays: Program['arrays'],
    private readonly slots: number,
  ) {}

  /** One period of a vector, or of diagonal `first + offset` moved right by `first`. */
  constant(constant: Constant, first = 0, offset = 0): Float64Array {
    if (constant.kind === 'vector') {
      const { pattern, values, padding } = constant
      return tabulate(
        this.periodOf(pattern),
        (slot) => this.arrays[values][this.unitAt(pattern, slot)] ?? padding,
      )
    }
    const { rows, columns, gain } = constant
    const weights = this.arrays[constant.weights]
    const period = Math.max(this.periodOf(rows), this.periodOf(columns))
    const diagonal = new Float64Array(period)
    for (let slot = 0; slot < period; slot++) {
      const row = this.unitAt(rows, slot)
      const column = this.unitAt(columns, (slot + first + offset) % this.slots)
      if (row >= 0 && column >= 0)
        diagonal[(slot + first) % period] = gain * weights[row * columns.units + column]
    }
    return diagonal
  }

  noise(noise: NoiseSlots, perturbations: Perturbations): Float64Array {
    const { preselection } = perturbations
    if (noise.kind === 'draws') {
      const own = perturbations[noise.draws].slice(noise.first, noise.first + noise.count)
      if (own.length < noise.count) throw new Error(`The ${noise.draws} draws are too few.`)
      return this.blocks(noise.pattern, noise.stride, noise.afterMean ? [mean(preselection), ...own] : own)
    }
    const centre = mean(preselection)
    const variance = mean(preselection.map((draw) => draw.map((value, unit) => (value - centre[unit]) ** 2)))
    const matrix = {
      weights: this.arrays[noise.weights],
      inputs: variance.length,
      outputs: noise.pattern.units,
    }
    return this.blocks(noise.pattern, noise.pattern.stride, [multiplyVector(matrix, variance)])
  }

  private blocks(pattern: Pattern, stride: number, rows: readonly Float64Array[]): Float64Array {
    const slots = new Float64Array(this.slots)
    for (let slot = 0; slot < rows.length * stride; slot++) {
      const unit = this.unitAt(pattern, slot)
      if (unit >= 0) slots[slot] = rows[Math.floor(slot / stride)][unit]
    }
    return slots
  }

  /** A short period makes a small plaintext. */
  private periodOf({ stride }: Pattern): number {
    return this.slots % stride === 0 ? stride : this.slots
  }

  /** −1 where there is none. */
  private unitAt({ units, cycle, stride, reach }: Pattern, slot: number): number {
    const position = slot % stride
    const unit = position % cycle
    return position < reach && unit < units && slot - position + stride <= this.slots ? unit : -1
  }
}
