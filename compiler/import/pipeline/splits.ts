// A tree's split as a margin: a cell that is above 0 exactly where the split holds. Thresholds often lie on values of the
// data, so how the pipeline rounds decides real rows.

import type { Call } from '../operators/call.js'
import { type Cell, scaled, shifted } from './cells.js'
import type { Scaling } from './table.js'

export interface Split {
  readonly feature: number
  readonly test: 'atLeast' | 'atMost' | 'among'
  /** The threshold, or the members. */
  readonly values: readonly number[]
  readonly holdsIfMissing: boolean
}

/** Arithmetic in 32-bit floats moves a value that was on a threshold by about this share. */
const ROUNDING = 2 ** -22
/** Under half the distance between 32-bit floats. */
const TIE = 2 ** -26
/** Under LightGBM's 10⁻³⁵, which is how it writes a threshold of 0. */
const LEAST_SLACK = 1e-40
const BISECTIONS = 32

const signOf = (holds: boolean): number => (holds ? 1 : -1)

export function marginOf(call: Call, features: readonly Cell[], split: Split): Cell {
  const { table } = call
  const { feature, test, values, holdsIfMissing } = split
  const given = features[feature]
  if (given === undefined) throw new Error(`it splits on feature ${feature} of ${features.length}`)
  if (test === 'among' || table.isCategorical(given)) return ofCategories(call, given, split)

  const stated = { cell: given, threshold: values[0], direction: signOf(test === 'atLeast') }
  const scaling = table.scalingOf(given)
  const { cell, threshold, direction } = scaling ? { ...stated, ...unscaled(scaling, stated) } : stated
  const slack = table.isRaw(cell)
    ? Number(!scaling) * TIE * Math.abs(threshold)
    : ROUNDING * (Math.abs(threshold) + Math.abs(table.otherValue(cell)))
  const margin = shifted(scaled(shifted(cell, -threshold), direction), slack + LEAST_SLACK)
  // A missing value goes where a step is sure of it, and leaves the step's range as it is.
  return table.imputed(margin, (signOf(holdsIfMissing) * (table.magnitudeOf(margin) || 1)) / 2)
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
    (value) => signOf(Number.isNaN(value) ? holdsIfMissing : holds(value)),
    signOf(otherwise),
  )
}

/** The same test on the column as it came: between the two 32-bit floats that the scaler sends different ways. */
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
