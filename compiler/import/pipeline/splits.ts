// Turns a tree's split into a margin: a cell that is above 0 exactly where the split holds. Thresholds often lie on
// values of the data, so the pipeline's rounding decides real rows, and is reproduced here.

import type { Call } from '../operators/call.js'
import { type Cell, isSum, scaled, shifted } from './cell-expressions.js'
import type { Scaling, Table } from './table.js'

type Comparison = 'atLeast' | 'atMost'

export interface Split {
  readonly feature: number
  readonly test: Comparison | 'among'
  /** The threshold, or the members. */
  readonly values: readonly number[]
  /** Undefined where the file does not tell. The column then takes no missing number. */
  readonly holdsIfMissing?: boolean
}

/** Arithmetic in 32-bit floats moves a value that was on a threshold by about this share. */
const ROUNDING = 2 ** -22
/** Under half the distance between 32-bit floats. */
const TIE = 2 ** -26
/** Under LightGBM's 10⁻³⁵, which is how it writes a threshold of 0. */
const LEAST_SLACK = 1e-40
const BISECTIONS = 32
const LARGEST_FLOAT = 2 ** 128 - 2 ** 104

const signOf = (holds: boolean): number => (holds ? 1 : -1)

export function marginOf(call: Call, features: readonly Cell[], split: Split): Cell {
  const { table } = call
  const { feature, test, values, holdsIfMissing } = split
  const given = features[feature]
  if (given === undefined) throw new Error(`it splits on feature ${feature} of ${features.length}`)
  if (test === 'among' || table.isCategorical(given)) return ofCategories(call, given, split)
  if (Math.abs(values[0]) >= LARGEST_FLOAT) return ofPresence(table, given, split)

  const margin = marginTo(table, given, test, values[0])
  if (holdsIfMissing === undefined) return margin
  // A missing value gets half the margin's range, where the step is sure of it and its range does not grow.
  return table.imputed(margin, (signOf(holdsIfMissing) * (table.magnitudeOf(margin) || 1)) / 2)
}

/**
 * The margin for an infinite threshold, which sends every number one way, and so asks only whether the number is
 * missing.
 */
function ofPresence(table: Table, cell: Cell, { test, values, holdsIfMissing }: Split): Cell {
  const present = signOf(test === 'atMost' ? values[0] > 0 : values[0] < 0)
  if (holdsIfMissing === undefined) table.refuseMissing(cell)
  if (holdsIfMissing === undefined || !table.takesNaN(cell)) return present
  const jump = signOf(holdsIfMissing) - present
  const [changed, unchanged] = [jump, 0].map((value) => table.imputed(cell, value))
  return jump === 0 ? present : table.algebra.dot([present, changed, unchanged], [1, 1, -1])
}

/** The small shift that puts a 32-bit float that lies on this threshold above it. */
export function slackAt(threshold: number): number {
  return TIE * Math.abs(threshold) + LEAST_SLACK
}

function marginTo(table: Table, given: Cell, test: Comparison, value: number): Cell {
  const stated = { cell: given, threshold: value, direction: signOf(test === 'atLeast') }
  const scaling = table.scalingOf(given)
  const { cell, threshold, direction } = scaling ? { ...stated, ...unscaled(scaling, stated) } : stated
  const slack = table.isRaw(cell)
    ? slackAt(scaling ? 0 : threshold)
    : ROUNDING * (Math.abs(threshold) + Math.abs(table.otherValue(cell))) + LEAST_SLACK
  return shifted(scaled(shifted(cell, -threshold), direction), slack)
}

/**
 * 1 where a cell of one column passes the test, and else 0. The client decides it exactly, by the column's number.
 * Undefined for a cell that is no monotone function of one column.
 */
export function indicatorOf(table: Table, cell: Cell, test: Comparison, value: number): Cell | undefined {
  const holds = (own: number): number => Number(signOf(test === 'atLeast') * (Math.fround(own) - value) >= 0)
  if (!isSum(cell) || table.isCategorical(cell))
    return table.byCases([cell], holds, holds(table.otherValue(cell)))
  const margin = table.curveOf(marginTo(table, cell, test, value))
  if (!margin) return undefined
  // Box-Cox has no value at or below 0, where it would be less than any other.
  const holdsAt = (number: number): boolean =>
    Number.isNaN(margin(number)) ? test === 'atMost' : margin(number) >= 0
  const isRising = holdsAt(LARGEST_FLOAT)
  const passed = table.threshold(
    cell,
    leastFloat((number) => holdsAt(number) === isRising),
  )
  return table.byCases([cell], holds, isRising ? passed : shifted(scaled(passed, -1), 1))
}

/** The least 32-bit float that passes a test which all greater ones pass too. */
function leastFloat(passes: (number: number) => boolean): number {
  let [low, high] = [-LARGEST_FLOAT, LARGEST_FLOAT]
  for (let middle = 0; middle !== low && middle !== high; middle = Math.fround((low + high) / 2)) {
    if (passes(middle)) high = middle
    else low = middle
  }
  return high
}

function ofCategories({ table }: Call, cell: Cell, { test, values, holdsIfMissing }: Split): Cell {
  const holds = (value: number): boolean =>
    test === 'among'
      ? values.includes(Math.fround(value))
      : signOf(test === 'atLeast') * (Math.fround(value) - values[0]) >= 0
  if (test === 'among') table.tellApart(cell, [...values, ...(table.takesNaN(cell) ? [Number.NaN] : [])])
  const otherwise = !table.isRaw(cell) && holds(table.otherValue(cell))
  return table.byCases(
    [cell],
    (value) => signOf(Number.isNaN(value) ? Boolean(holdsIfMissing) : holds(value)),
    signOf(otherwise),
  )
}

/**
 * Moves a test back to the unscaled column. Its threshold lies between the two 32-bit floats that the scaler sends
 * different ways.
 */
function unscaled(
  { cell, offset, scale }: Scaling,
  stated: { threshold: number; direction: number },
): { cell: Cell; threshold: number; direction: number } {
  const { fround } = Math
  const holds = (value: number): boolean =>
    stated.direction * (fround(fround(fround(value) - offset) * scale) - stated.threshold) >= 0
  const direction = stated.direction * Math.sign(scale)
  const guess = stated.threshold / scale + offset
  const doubt = 4 * ROUNDING * direction * (Math.abs(guess) + Math.abs(offset))
  let [inside, outside] = [guess + doubt, guess - doubt]
  for (let step = 0; step < BISECTIONS; step++) {
    const middle = (inside + outside) / 2
    if (holds(middle)) inside = middle
    else outside = middle
  }
  return { cell, threshold: inside, direction }
}
