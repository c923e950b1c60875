// The values that a client may send: what calibration saw, and an allowance for what it did not.

import { columnOf, OTHER } from '../../common/models/columns.js'
import { type InputDescription, MAX_SLOTS } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { sum } from '../../engine/math/vectors.js'
import { demand } from '../settings.js'
import { type Survey, sortedValues } from './survey.js'

export type Range = readonly [min: number, max: number]
/** One for all features, or some features' own by position. */
export type StatedRange = Range | ReadonlyMap<number, Range>

type Features = Pick<InputDescription, 'shape' | 'features' | 'columns'>

/** Every feature may go this share of its observed span beyond it. */
const LEAST_ALLOWANCE = 0.1
/** The share of later inputs that may fall outside the ranges, all features together. */
const REFUSED_SHARE = 0.01
/** Real tails are heavier than an exponential one, and few values show their scale poorly. */
const TAIL_SAFETY = 1.5

export function inputBounds(
  seen: Survey,
  input: Features,
  stated?: StatedRange,
): Pick<InputDescription, 'min' | 'max'> {
  const { least, greatest } = seen
  const numbers = [...least.values.keys()].filter((feature) => !columnOf(input, feature).isText)
  const observed: Range = [
    numbers.reduce((low, feature) => Math.min(low, least.values[feature]), Number.POSITIVE_INFINITY),
    numbers.reduce((high, feature) => Math.max(high, greatest.values[feature]), Number.NEGATIVE_INFINITY),
  ]
  const own = stated && 'get' in stated ? stated : undefined
  const shared =
    stated && !('get' in stated)
      ? holding(stated, observed, 'The input range')
      : observed[0] >= 0 && observed[1] <= 1
        ? ([0, 1] as const)
        : // A pixel that happened to stay dark may take any value that another took.
          (!isFlat(input.shape) || numbers.length > MAX_SLOTS) && widened(observed, [0, 0])
  if (shared && !own && !input.columns) return { min: [shared[0]], max: [shared[1]] }

  const ranges = least.values.map((low, feature): Range => {
    const { isText, categories } = columnOf(input, feature)
    if (isText) return [OTHER, Math.max(0, categories.length - 1)]
    const values = [low, greatest.values[feature], ...categories.map(Number)].filter(Number.isFinite)
    const span: Range = values.length > 0 ? [Math.min(...values), Math.max(...values)] : [0, 0]
    const given = own?.get(feature)
    if (given) return holding(given, span, `The range of ${JSON.stringify(input.features?.[feature])}`)
    return shared || widened(span, tailsOf(seen, feature))
  })
  return { min: ranges.map(([low]) => low), max: ranges.map(([, high]) => high) }
}

function holding(range: Range, [lowest, highest]: Range, subject: string): Range {
  const [low, high] = range
  demand(
    low < high && Math.fround(low) <= lowest && highest <= Math.fround(high),
    `${subject} ${low} to ${high} must hold the calibration data, which runs from ${lowest} to ${highest}.`,
  )
  return range
}

/**
 * How far past each end later values may go. One in n passes the furthest of n, and under an exponential tail that
 * share falls by e for each further mean excess, which the outermost √n values show.
 */
function tailsOf(seen: Survey, feature: number): Range {
  const rising = sortedValues(seen, feature)
  // Two values are a flag, which has no tail.
  if (new Set(rising).size <= 2) return [0, 0]
  const ends = 2 * seen.least.values.length
  const decays = Math.log1p(ends / REFUSED_SHARE / seen.count)
  const outer = Math.min(rising.length - 1, Math.ceil(Math.sqrt(rising.length)))
  const tailOf = (values: Float32Array): number =>
    TAIL_SAFETY * decays * Math.abs(sum(values.subarray(0, outer)) / outer - values[outer])
  return [tailOf(rising), tailOf(rising.toReversed())]
}

/** What was never negative stays so. */
function widened([low, high]: Range, [below, above]: Range): Range {
  const allowance = (high - low) * LEAST_ALLOWANCE
  const from = low - allowance - below
  return [rounded(low >= 0 ? Math.max(0, from) : from, low), rounded(high + allowance + above, high)]
}

/** Four digits read better in a message, unless they would move the bound back to the data or across it. */
function rounded(bound: number, observed: number): number {
  const short = Number(bound.toPrecision(4))
  return Math.sign(short - observed) === Math.sign(bound - observed) ? short : bound
}

/** The least difference between two values of a feature that has few, or only whole ones. Otherwise 0. */
export function stepOf(seen: Survey, feature: number): number {
  const rising = sortedValues(seen, feature)
  const distinct = [...new Set(rising)]
  if (distinct.length < 2 || 4 * distinct.length > rising.length)
    return Number(distinct.every(Number.isInteger))
  return Number(Math.min(...distinct.slice(1).map((value, at) => value - distinct[at])).toPrecision(4))
}
