// Where a tensor's units lie in ciphertexts. Each tensor has a layout of its own, and the passes ask it and nothing else.
//
// A window or a tile places the units of one copy of a tensor. `SampleLayout` and `BulkLayout` wrap such a layout, to hold
// many copies. To add a layout, implement this interface, and return it from a family in `plan/families.ts`.

import type { Matrix } from '../../engine/math/matrix.js'
import type { Constant, Pattern } from '../../engine/program/program.js'
import type { Graph, Node } from '../graph/graph.js'
import type { Schedule } from './schedule.js'

/** A ciphertext of `slots` slots, cut into blocks of `stride`. */
export interface Blocks {
  readonly slots: number
  readonly stride: number
  /** The rotations that have a key of their own, where the keys are fixed. */
  readonly keyedSteps?: readonly number[]
}

/** The noisy samples that share one ciphertext. */
export interface Batch {
  readonly first: number
  readonly count: number
  /** The mean's row takes block 0, and the samples follow it. */
  readonly afterMean: boolean
  /** The slots after which its blocks repeat. Absent if they do not. */
  readonly period?: number
}

export const ONE_BATCH: readonly Batch[] = [{ first: 0, count: 1, afterMean: false }]

/** How a matrix is applied by its diagonals, from one layout to another. */
export interface DiagonalProduct {
  readonly schedule: Schedule
  /** Where the result repeats sooner than the operand, `cycle` diagonals and a sum of `folds` copies cover it. */
  readonly cycle: number
  readonly folds: number
  /** Whether a diagonal must be 0 where it would read another sample's block. */
  readonly withinBlock: boolean
  /** The diagonals, where they are not read from the matrix. */
  readonly table?: Constant
  /** Whether the diagonals repeat through slots that hold no unit. The operand must have 0 there, and the result does not. */
  readonly spills?: boolean
  /**
   * Present where the schedule has only the first half of the result's parts. The second half is the same product of the
   * operand half a turn on: of its second half, and then of its first rotated by this many slots.
   */
  readonly halfTurn?: number
  /** The rotations that make up a step. */
  hopsOf(step: number): number[]
}

export interface Layout {
  /** One for each ciphertext that a copy of the tensor spans. */
  readonly parts: readonly Pattern[]
  /** Each batch has a ciphertext of its own for each part. */
  readonly batches: readonly Batch[]
  /** Inputs side by side in each ciphertext. */
  readonly rows: number
  /**
   * How to apply a matrix that gives this tensor from `operand`. Where samples share a ciphertext, `slots` has its
   * size.
   */
  productFrom(operand: Layout, matrix: Matrix, slots?: number): DiagonalProduct
  /** A constant with 1 in each slot of this part that holds a unit. Only a layout whose products may spill has it. */
  maskOf?(part: number): Constant
  describe(): string
}

export function ciphertextsIn({ parts, batches }: Layout): number {
  return parts.length * batches.length
}

/** Layouts that can read each other, so that one network can mix them. */
export interface LayoutFamily {
  /** Chooses the layout of one copy of the input, of each linear map's result, and of a transformer's operators. */
  layoutsOf(graph: Graph, blocks: Blocks, babySteps: number): (node: Node, operand?: Layout) => Layout
}
