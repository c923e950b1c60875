// A linear map between frames, as a table of diagonals that repeat. One row of the matrix serves as the model for all rows
// at the same place in a block, so each other row is checked to be its model, moved, less what falls on empty slots.

import { type Matrix, ROW_FIELDS } from '../../engine/math/matrix.js'
import { sum } from '../../engine/math/vectors.js'
import type { Tile } from '../../engine/program/program.js'
import { DistinctArrays } from '../math/distinct-arrays.js'
import { rowLength, supportOf } from '../math/stencils.js'
import type { DiagonalProduct } from './layout.js'
import { type Schedule, scheduleOf } from './schedule.js'

/** A map whose rows are no longer than this has few diagonals. They are written out whole, and need no mask. */
const LONGEST_UNREPEATED_ROW = 4
/** The limit on all of one map's diagonals: 512 MiB of doubles. */
const MAX_TABLE_VALUES = 2 ** 26

/** How a map is expected to repeat: with each `block` of slots and, given a `halfTurn`, in both halves of its parts. */
interface Repeating {
  readonly block: number
  readonly halfTurn?: number
  readonly keyedSteps: readonly number[]
}

/** Where a matrix's rows and columns lie. Both have parts of `slots` slots. */
interface Placed extends Repeating {
  readonly matrix: Matrix
  readonly to: Int32Array
  readonly from: Int32Array
  readonly slots: number
  /** The result's parts that have diagonals of their own, and the operand's parts. */
  readonly parts: number
  readonly sources: number
}

interface Repetition {
  readonly period: number
  /** For each part and each slot of its period, the model row, or −1. */
  readonly models: Int32Array
  readonly schedule: Schedule
}

/** Caches repetitions: the planner lowers a network many times, with other gains, which change no repetition. */
const known = new WeakMap<Matrix['rows'], { terms: readonly unknown[]; repetition?: Repetition }[]>()

/**
 * A map's diagonals as a table, with their schedule. Undefined if the map does not repeat as expected, and has too many
 * weights to be written out whole.
 */
export function tabulated(
  matrix: Matrix,
  rows: readonly Tile[],
  columns: readonly Tile[],
  repeating: Repeating,
): Pick<DiagonalProduct, 'schedule' | 'table' | 'spills' | 'halfTurn'> | undefined {
  const [{ positions: to, stride: slots }, { positions: from }] = [rows[0], columns[0]]
  const { block, halfTurn } = repeating
  const halves = halfTurn ? 2 : 1
  const placed = {
    ...repeating,
    matrix,
    to,
    from,
    slots,
    parts: rows.length / halves,
    sources: columns.length,
  }
  const terms = [matrix.weights, matrix.offsets, to, from, halfTurn]
  const earlier = known.get(matrix.rows) ?? []
  let entry = earlier.find((each) => each.terms.every((term, at) => term === terms[at]))
  if (!entry) {
    const isShort = to.every((_, row) => rowLength(matrix, row) <= LONGEST_UNREPEATED_ROW)
    const period = isShort ? slots : block
    entry = { terms, repetition: halfTurn && period === slots ? undefined : repetitionOf(placed, period) }
    known.set(matrix.rows, [...earlier, entry])
  }
  const { repetition } = entry
  if (!repetition) return undefined
  const { period } = repetition
  const repeats = (gains: Float64Array, positions: Int32Array, parts: number): boolean => {
    const seen = new Float64Array(parts * period).fill(Number.NaN)
    for (let unit = 0; unit < gains.length; unit++) {
      const place = placeInPeriod(positions[unit], slots, parts, period)
      if (Number.isNaN(seen[place])) seen[place] = gains[unit]
      if (seen[place] !== gains[unit]) return false
    }
    return true
  }
  if (
    !repeats(matrix.rowGains, to, placed.parts) ||
    !repeats(matrix.columnGains, from, columns.length / halves)
  )
    return undefined
  return { ...tableOf(placed, repetition), spills: period < slots, halfTurn }
}

/** A position's index among the periods of `parts` parts. Later parts repeat those. */
function placeInPeriod(position: number, slots: number, parts: number, period: number): number {
  return (Math.floor(position / slots) % parts) * period + (position & (period - 1))
}

function repetitionOf(placed: Placed, period: number): Repetition | undefined {
  const { matrix, to, slots, parts, sources, halfTurn, keyedSteps } = placed
  const models = new Int32Array(parts * period).fill(-1)
  for (let row = 0; row < to.length; row++) {
    if (to[row] >= parts * slots) continue
    const place = placeInPeriod(to[row], slots, parts, period)
    if (models[place] < 0 || rowLength(matrix, row) > rowLength(matrix, models[place])) models[place] = row
  }
  if (period < slots && !followModels(placed, models, period)) return undefined

  const isUsed = new Uint8Array(sources * slots)
  const diagonals = Array.from({ length: parts }, (_, part) => {
    const used: number[] = []
    forEachModelWeight(placed, models.subarray(part * period, (part + 1) * period), (diagonal) => {
      if (!isUsed[diagonal]) used.push(diagonal)
      isUsed[diagonal] = 1
    })
    const bySource = Array.from({ length: sources }, (): number[] => [])
    for (const diagonal of Int32Array.from(used).sort()) {
      bySource[Math.floor(diagonal / slots)].push(diagonal % slots)
      isUsed[diagonal] = 0
    }
    return bySource
  })
  if (period * sum(diagonals.flat().map(({ length }) => length)) > MAX_TABLE_VALUES) return undefined
  // Two parts that have diagonals of their own still share their giant steps.
  const sharing = halfTurn || parts === 1 ? 1 : 2
  return { period, models, schedule: scheduleOf(diagonals, slots, keyedSteps, sharing) }
}

/** Visits each weight of the model rows that is not 0. `diagonal` is the operand's part × slots + the distance. */
function forEachModelWeight(
  { matrix, to, from, slots }: Placed,
  models: Int32Array,
  visit: (diagonal: number, place: number, weight: number) => void,
): void {
  const { rows, offsets, weights, rowGains, columnGains } = matrix
  for (let place = 0; place < models.length; place++) {
    const row = models[place]
    const at = ROW_FIELDS * row
    for (let k = 0; row >= 0 && k < rows[at + 3]; k++) {
      const weight = weights[rows[at + 2] + k]
      if (weight === 0) continue
      const column = rows[at] + offsets[rows[at + 1] + k]
      const diagonal = (from[column] & -slots) + ((from[column] - to[row]) & (slots - 1))
      visit(diagonal, place, rowGains[row] * weight * columnGains[column])
    }
  }
}

/**
 * Whether every row is its model row, moved. Columns are compared once for each pixel, and weights once for each
 * stencil, so it takes far less work than the multiplies do.
 */
function followModels(
  { matrix, to, from, slots, parts, sources, halfTurn = 0 }: Placed,
  models: Int32Array,
  period: number,
): boolean {
  const { rows, offsets, weights } = matrix
  const columnAt = new Int32Array(sources * slots).fill(-1)
  for (let column = 0; column < from.length; column++) columnAt[from[column]] = column
  const distinctPicks = new DistinctArrays<Int32Array>(Int32Array)

  const half = (sources * slots) / 2
  const turned = (position: number): number =>
    position < half ? position + half : ((position - half) & -slots) + ((position + halfTurn) & (slots - 1))

  /** Which of the model's entries the row has. Undefined unless it has just those that land on a unit. */
  const picksOf = (model: number, row: number): { picks: Int32Array; name: number } | undefined => {
    const [own, other, picks] = [ROW_FIELDS * row, ROW_FIELDS * model, [] as number[]]
    for (let k = 0; k < rows[other + 3]; k++) {
      const read = from[rows[other] + offsets[rows[other + 1] + k]]
      const position = to[row] < parts * slots ? read : turned(read)
      const column = columnAt[(position & -slots) + ((position + to[row] - to[model]) & (slots - 1))]
      if (column < 0) continue
      if (column !== rows[own] + offsets[rows[own + 1] + picks.length]) return undefined
      picks.push(k)
    }
    if (picks.length !== rows[own + 3]) return undefined
    // The length comes first, so that an empty list has a name of its own too.
    return {
      picks: Int32Array.from(picks),
      name: distinctPicks.add(Int32Array.from([picks.length, ...picks])),
    }
  }

  type Move = { support: number; picks: Int32Array; name: number }
  const moves = new Map<number, Map<number, Move>>()
  /** For each model, by where a row's weights start: the picks under which they were found to be the model's. */
  const matched = Array.from(models, () => new Map<number, number>())
  for (let row = 0; row < to.length; row++) {
    const place = placeInPeriod(to[row], slots, parts, period)
    const model = models[place]
    if (model < 0 || rowLength(matrix, model) === 0) {
      if (rowLength(matrix, row) > 0) return false
      continue
    }
    const [modelSupport, support] = [supportOf(matrix, model), supportOf(matrix, row)]
    const ofModel = moves.get(modelSupport) ?? new Map<number, Move>()
    moves.set(modelSupport, ofModel)
    // A row in the second half can be as far from its model as one in the first is from another.
    const distance = 2 * (to[row] - to[model]) + Number(to[row] >= parts * slots)
    let move = ofModel.get(distance)
    if (move?.support !== support || move.picks.length !== rowLength(matrix, row)) {
      const found = picksOf(model, row)
      if (!found) return false
      move = { ...found, support }
      ofModel.set(distance, move)
    }
    const [own, other] = [rows[ROW_FIELDS * row + 2], rows[ROW_FIELDS * model + 2]]
    if (matched[place].get(own) === move.name) continue
    const { picks } = move
    for (let k = 0; k < picks.length; k++) if (weights[own + k] !== weights[other + picks[k]]) return false
    matched[place].set(own, move.name)
  }
  return true
}

/**
 * Writes out the diagonals, each moved right by its group's giant step. Equal ones, as all rows of the image have, are
 * there once.
 */
function tableOf(placed: Placed, repetition: Repetition): Pick<DiagonalProduct, 'schedule' | 'table'> {
  const { slots, sources } = placed
  const { period, models } = repetition
  const pool = new DistinctArrays<Float64Array>(Float64Array)
  const [starts, moves] = [0, 1].map(() => new Int32Array(sources * slots))
  const schedule = repetition.schedule.map((groups, part) => {
    let count = 0
    for (const { first, source, offsets } of groups) {
      for (const offset of offsets) {
        const diagonal = source * slots + ((first + offset) % slots)
        starts[diagonal] = period * count++
        moves[diagonal] = first
      }
    }
    const values = new Float64Array(count * period)
    forEachModelWeight(
      placed,
      models.subarray(part * period, (part + 1) * period),
      (diagonal, place, weight) => {
        values[starts[diagonal] + ((place + moves[diagonal]) & (period - 1))] = weight
      },
    )
    let next = 0
    const stored = (): number => pool.add(values.subarray(period * next, period * ++next)) / period
    return groups.map((group) => ({ ...group, rows: group.offsets.map(stored) }))
  })
  return { schedule, table: { kind: 'table', period, values: pool.values() } }
}
