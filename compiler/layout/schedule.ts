// Which diagonals of a linear map are not 0 under a layout, and how baby steps and giant steps share them out.

import { type Matrix, ROW_FIELDS } from '../../engine/math/matrix.js'
import { leastBy, sum } from '../../engine/math/vectors.js'
import type { Tile } from '../../engine/program/program.js'
import { indices } from '../graph/shape.js'
import { DistinctArrays } from '../math/distinct-arrays.js'
import { supportOf } from '../math/stencils.js'
import { hopCount, parentsOf } from './giant-steps.js'

/** Diagonals `first + offset`, from one part of the operand. */
export interface Group {
  readonly first: number
  readonly source: number
  readonly offsets: readonly number[]
  /** Only where a table holds the diagonals: the row of each. */
  readonly rows?: readonly number[]
}

/** For each part of the result, its groups by rising `first`. */
export type Schedule = readonly (readonly Group[])[]

/** `[result's part][operand's part]` has the diagonals between the two, rising. */
type Diagonals = readonly (readonly (readonly number[])[])[]

/** What rotations cost, each against a key switch of a sum. Where no key is fixed, a baby step is also rescaled, at one more prime. */
const COSTS = { free: { baby: 1.5, term: 1 }, keyed: { baby: 1.25, term: 0.6 } }

/** The schedule of a dense matrix, which has all `count` diagonals. */
export function denseSchedule(count: number, babySteps: number): Schedule {
  const all = Array.from({ length: count }, (_, diagonal) => diagonal)
  return grouped([[all]], (diagonal) => diagonal % babySteps, count)
}

/** Caches schedules: the planner lowers a network many times, with other gains, which change no schedule. */
const known = new WeakMap<Matrix['weights'], { terms: readonly unknown[]; schedule: Schedule }[]>()

/**
 * The schedule of the diagonals that a matrix has between two tiled layouts. They are counted modulo `cycle`, a power
 * of two. `keyed` has the steps with a key, if the keys are fixed.
 */
export function sparseSchedule(
  matrix: Matrix,
  rows: readonly Tile[],
  columns: readonly Tile[],
  cycle: number,
  keyed: readonly number[] = [],
): Schedule {
  const terms = [
    keyed.join(),
    matrix.rows,
    matrix.offsets,
    cycle,
    ...[rows[0], columns[0]].flatMap((tile) => [tile.positions, tile.stride]),
  ]
  const earlier = known.get(matrix.weights) ?? []
  const found = earlier.find((entry) => entry.terms.every((term, at) => term === terms[at]))
  if (found) return found.schedule
  const schedule = scheduleOf(diagonalsOf(matrix, rows, columns, cycle), cycle, keyed)
  known.set(matrix.weights, [...earlier, { terms, schedule }])
  return schedule
}

/**
 * The split into baby and giant steps whose rotations cost least. Each giant step serves `sharing` of the result's
 * parts.
 */
export function scheduleOf(
  diagonals: Diagonals,
  cycle: number,
  keyed: readonly number[],
  sharing = 1,
): Schedule {
  const options = Array.from({ length: Math.log2(cycle) + 1 }, (_, bits) =>
    splitAt(diagonals, 2 ** bits, cycle),
  )
  const costs = keyed.length > 0 ? COSTS.keyed : COSTS.free
  const giantCost = (groups: readonly Group[]): number => {
    const parents = parentsOf([...new Set(groups.map(({ first }) => first))], keyed)
    const sums = new Set(parents.values())
    const hops = Array.from(
      parents,
      ([step, parent]) => hopCount(step - parent, keyed) - (sums.has(step) ? 0 : 1 - costs.term),
    )
    return sum(hops)
  }
  return leastBy(options, (each) => costs.baby * babyCount(each) + sum(each.map(giantCost)) / sharing)
}

/** The inputs that a row reads, by where they lie from the first of them. */
interface Reach {
  /** For each input, its part × cycle + its distance. */
  readonly slots: Int32Array
  /** The rows with this reach whose diagonals are marked, by their weights, part and distance to the first input. */
  readonly marked: Set<number>
}

/**
 * Finds the diagonals that are not 0. A row's are marked only if no earlier row had the same, so a convolution costs
 * about its kernels.
 */
function diagonalsOf(
  matrix: Matrix,
  rows: readonly Tile[],
  columns: readonly Tile[],
  cycle: number,
): Diagonals {
  const [{ positions: to, stride: rowSpan }, { positions: from, stride: columnSpan }] = [rows[0], columns[0]]
  const pool = new DistinctArrays<Int32Array>(Int32Array)
  const [bySupport, bySlots] = [new Map<number, Reach>(), new Map<number, Reach>()]
  const reachOf = (at: number, anchor: number): Reach => {
    const [first, offsetsAt, , length] = matrix.rows.subarray(at, at + ROW_FIELDS)
    const slots = matrix.offsets.slice(offsetsAt, offsetsAt + length)
    for (let k = 0; k < length; k++) {
      const position = from[first + slots[k]]
      slots[k] =
        Math.floor(position / columnSpan) * cycle + (((position % columnSpan) - anchor) & (cycle - 1))
    }
    const name = pool.add(slots)
    if (!bySlots.has(name)) bySlots.set(name, { slots, marked: new Set() })
    return bySlots.get(name) as Reach
  }

  const isUsed = rows.map(() => new Uint8Array(columns.length * cycle))
  for (let row = 0, at = 0; row < to.length; row++, at += ROW_FIELDS) {
    if (matrix.rows[at + 3] === 0) continue
    const anchor = from[matrix.rows[at] + matrix.offsets[matrix.rows[at + 1]]] % columnSpan
    const support = supportOf(matrix, row)
    if (!bySupport.has(support)) bySupport.set(support, reachOf(at, anchor))
    const { slots, marked } = bySupport.get(support) as Reach
    const part = Math.floor(to[row] / rowSpan)
    const weightsAt = matrix.rows[at + 2]
    const distance = (anchor - (to[row] % rowSpan)) & (cycle - 1)
    const name = (weightsAt * rows.length + part) * cycle + distance
    if (marked.has(name)) continue
    marked.add(name)
    for (let k = 0; k < slots.length; k++) {
      if (matrix.weights[weightsAt + k] === 0) continue
      isUsed[part][(slots[k] & -cycle) + ((slots[k] + distance) & (cycle - 1))] = 1
    }
  }
  const all = indices(cycle)
  return isUsed.map((flags) =>
    columns.map((_, source) => {
      const own = flags.subarray(source * cycle, (source + 1) * cycle)
      return own.includes(1) ? [...all.filter((diagonal) => own[diagonal])] : []
    }),
  )
}

/** Baby steps take each diagonal's remainder by `size`, counted from the end of the widest gap so that they are short. */
function splitAt(diagonals: Diagonals, size: number, cycle: number): Schedule {
  const remainders = [...new Set(diagonals.flat(2).map((diagonal) => diagonal % size))].sort((a, b) => a - b)
  const gapBefore = (at: number): number => (remainders[at] - (remainders.at(at - 1) as number)) & (size - 1)
  const start = remainders[leastBy([...remainders.keys()], (at) => -gapBefore(at))]
  return grouped(diagonals, (diagonal) => (diagonal - start) & (size - 1), cycle)
}

function grouped(diagonals: Diagonals, babyStepOf: (diagonal: number) => number, cycle: number): Schedule {
  return diagonals.map((sources) => {
    const groups = sources.flatMap((list, source) => {
      const byFirst = new Map<number, number[]>()
      for (const diagonal of list) {
        const first = (diagonal - babyStepOf(diagonal) + cycle) % cycle
        if (!byFirst.has(first)) byFirst.set(first, [])
        byFirst.get(first)?.push(babyStepOf(diagonal))
      }
      return Array.from(byFirst, ([first, offsets]) => ({ first, source, offsets }))
    })
    return groups.sort((a, b) => a.first - b.first)
  })
}

/** The baby steps' cost, in rotations by powers of two. Steps share the hops that they begin with. */
function babyCount(schedule: Schedule): number {
  const babies = new Set<number>()
  for (const { source, offsets } of schedule.flat()) {
    for (let step of offsets) for (; step > 0; step &= step - 1) babies.add(source * 2 ** 16 + step)
  }
  return babies.size
}
