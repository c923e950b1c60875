// The values that a client may send: what calibration saw, and an allowance for what it did not.

import { columnOf, OTHER } from '../../common/models/columns.js'
import {
  type Column,
  type InputDescription,
  MAX_SLOTS,
  type PixelRange,
} from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { DERIVED_DIGITS, imageShapeOf } from '../../common/models/pixels.js'
import { largest, leastBy, sum } from '../../engine/math/vectors.js'
import type { Graph } from '../graph/graph.js'
import { demand } from '../settings.js'
import { embeddingRanges, unitRange } from './embedding-range.js'
import { type Range, scaleOf, withPixels } from './pixel-range.js'
import { sensitivitiesOf } from './sensitivity.js'
import { type Survey, sortedValues } from './survey.js'

/** One range for all features, or ranges for some features, by position. */
export type StatedRange = Range | ReadonlyMap<number, Range>

export interface RangeOptions {
  readonly network: Graph
  readonly inputRange?: StatedRange
  /** The values of black and white, if the owner stated them. */
  readonly pixels?: PixelRange
}

type Features = Pick<InputDescription, 'shape' | 'features' | 'columns' | 'encoder'>

/** Every feature may go this share of its observed span beyond it. */
const LEAST_ALLOWANCE = 0.1
/** The share of later inputs that may fall outside the ranges, all features together. */
const REFUSED_SHARE = 0.01
/**
 * A factor on each tail's estimate: real tails are heavier than an exponential one, and few values show their scale
 * poorly.
 */
const TAIL_SAFETY = 1.5
/** Features share a range unless that lets them move the first layer this many times as far as their data does. */
const MOST_WIDENING = 8
/** A feature that varies under this share of the usual span may be an embedding's dead dimension. */
const DEAD_SHARE = 1e-5
/** How far a range stays from a Box-Cox pole, as a share of the data's own distance from it. */
const POLE_DISTANCE = 1 / 4

/** Gives each feature its range. `beyond` widens those that come from the data by that many spans at each end. */
export function withRanges(
  seen: Survey,
  input: Features,
  { network, inputRange, pixels }: RangeOptions,
  beyond = 0,
): InputDescription {
  const [all, each] = inputRange && 'get' in inputRange ? [undefined, inputRange] : [inputRange, undefined]
  const spans = spansOf(seen, input)
  const numbers = [...spans.keys()].filter((feature) => !columnOf(input, feature).isText)
  const observed = hull(numbers.map((feature) => [seen.least.values[feature], seen.greatest.values[feature]]))
  const sensitivities = sensitivitiesOf(network, spans.map(widthOf))
  const reachOf = (ranges: readonly Range[]): number =>
    sum(numbers.map((feature) => sensitivities[feature] * widthOf(ranges[feature])))
  const isWide = numbers.length > MAX_SLOTS
  const mayBeImage = !input.encoder && (!isFlat(input.shape) || isWide || imageShapeOf(input) !== undefined)
  const scale = mayBeImage ? scaleOf(observed, all) : undefined
  const shades = pixels && hull([...pixels.black, ...pixels.white].map((value) => [value, value]))

  const ofEmbedding = (): Range[] => {
    const own = embeddingRanges(
      input.shape.length === 3 || isWide ? channelSpans(spans, input.shape, true)[0] : spans,
    )
    const unit = unitRange(seen)
    const shared = unit ?? hull(own)
    const alike = spans.map(() => shared)
    const fits = reachOf(alike) <= MOST_WIDENING * reachOf(own) || (isWide && isFlat(input.shape))
    return unit || fits ? alike : own
  }
  const derived = (): Range[] => {
    if (input.encoder) return ofEmbedding()
    const isUnit = observed[0] >= 0 && observed[1] <= 1
    const usual = shades ? hull([shades, observed]) : beyond ? undefined : isUnit ? ([0, 1] as const) : scale
    // A pixel that happened to stay dark may take any value that another took.
    const shared = usual ?? (isFlat(input.shape) && !isWide ? undefined : widened(observed, [0, 0]))
    const finest = isFlat(input.shape) ? spans : leastBy(channelSpans(spans, input.shape, isWide), reachOf)
    const alike = shared && spans.map(() => shared)
    if (alike && (shades || reachOf(alike) <= MOST_WIDENING * reachOf(finest))) return alike
    if (!isFlat(input.shape)) return finest.map((span) => widened(span, [0, 0]))
    if (alike && isWide) return alike
    return withDeadRevived(spans, sensitivities).map((span, feature) =>
      widened(span, tailsOf(seen, feature, beyond * widthOf(span))),
    )
  }
  if (all) holding(all, observed, 'The input range')
  if (all && shades) holding(all, shades, 'The input range', 'the pixel range')
  const ranges = (all ? spans.map(() => all) : derived()).map((range, feature): Range => {
    const column = columnOf(input, feature)
    if (column.isText) return spans[feature]
    const given = each?.get(feature)
    const subject = `The range of ${JSON.stringify(input.features?.[feature])}`
    return inDomain(given ? holding(given, spans[feature], subject) : range, spans[feature], column)
  })
  const isOne = !input.columns && ranges.every(([low, high]) => low === ranges[0][0] && high === ranges[0][1])
  const [min, max] = [0, 1].map((end) => (isOne ? [ranges[0]] : ranges).map((range) => range[end]))
  const known = pixels ?? (scale && { black: [scale[0]], white: [scale[1]] })
  const described = { ...input, min, max }
  return mayBeImage || pixels ? withPixels(described, known) : described
}

function widthOf([low, high]: Range): number {
  return high - low
}

function hull(ranges: readonly Range[]): Range {
  return [-largest(ranges.map(([low]) => -low)), largest(ranges.map(([, high]) => high))]
}

/** For each feature, from the least to the greatest of its data and its categories. */
function spansOf({ least, greatest }: Survey, input: Features): Range[] {
  return least.values.map((low, feature): Range => {
    const { isText, categories } = columnOf(input, feature)
    if (isText) return [OTHER, Math.max(0, categories.length - 1)]
    const values = [low, greatest.values[feature], ...categories.map(Number)].filter(Number.isFinite)
    return values.length > 0 ? [Math.min(...values), Math.max(...values)] : [0, 0]
  })
}

/**
 * For each axis that may hold the channels, as of several sensors over time, each feature's span over its channel.
 * The description of a wide input has room only for ranges that come in long runs.
 */
function channelSpans(spans: readonly Range[], shape: readonly number[], isWide: boolean): Range[][] {
  const sizes = shape.filter((size) => size > 1)
  const [channels, last] = [sizes[0], sizes[sizes.length - 1]]
  const firstAxis = (feature: number): number => Math.floor((feature * channels) / spans.length)
  return (isWide ? [firstAxis] : [firstAxis, (feature: number) => feature % last]).map((channelOf) => {
    const hulls: Range[] = []
    for (const [feature, span] of spans.entries())
      hulls[channelOf(feature)] = hull([hulls[channelOf(feature)] ?? span, span])
    return spans.map((_, feature) => hulls[channelOf(feature)])
  })
}

/**
 * Widens the spans of an embedding's dead dimensions, which hold only rounding that another machine does differently.
 * Each gets a share of the usual span, unless the network magnifies it. The weights are private, so they decide only
 * whether a span is widened, and not by how much.
 */
function withDeadRevived(spans: readonly Range[], sensitivities: readonly number[]): Range[] {
  const widths = spans.map(widthOf)
  const alive = widths.filter((width) => width > 0).sort((a, b) => a - b)
  const usual = alive[alive.length >> 1] ?? 0
  const strongest = largest(widths.map((width, feature) => width * sensitivities[feature]))
  return spans.map(([low, high], feature) => {
    const isDead =
      high - low < DEAD_SHARE * usual && usual * sensitivities[feature] <= MOST_WIDENING * strongest
    return isDead ? [low - LEAST_ALLOWANCE * usual, high + LEAST_ALLOWANCE * usual] : [low, high]
  })
}

/** Box-Cox has no value at or below its pole, so a range that gets there stops well short of it. */
function inDomain([low, high]: Range, [lowest]: Range, { transforms = [] }: Column): Range {
  const pole = largest(transforms.flatMap((each) => (each.kind === 'box-cox' ? each.offset : [])))
  return [low > pole ? low : rounded(pole + POLE_DISTANCE * (lowest - pole), lowest), high]
}

function holding(
  range: Range,
  [lowest, highest]: Range,
  subject: string,
  held = 'the calibration data',
): Range {
  const [low, high] = range
  demand(
    low < high && Math.fround(low) <= Math.fround(lowest) && Math.fround(highest) <= Math.fround(high),
    `${subject} ${low} to ${high} must hold ${held}, which runs from ${lowest} to ${highest}.`,
  )
  return range
}

/**
 * Estimates how far past each end of its data a feature's later values may go. One value in n passes the furthest of n.
 * Under an exponential tail that share falls by e for each further mean excess, which the outermost √n values show.
 */
function tailsOf(seen: Survey, feature: number, least: number): Range {
  const rising = sortedValues(seen, feature)
  // Two values are a flag, which has no tail.
  if (new Set(rising).size <= 2) return [0, 0]
  const ends = 2 * seen.least.values.length
  const decays = Math.log1p(ends / REFUSED_SHARE / seen.count)
  const outer = Math.min(rising.length - 1, Math.ceil(Math.sqrt(rising.length)))
  const tailOf = (values: Float32Array): number =>
    TAIL_SAFETY * decays * Math.abs(sum(values.subarray(0, outer)) / outer - values[outer])
  return [Math.max(least, tailOf(rising)), Math.max(least, tailOf(rising.toReversed()))]
}

/** Adds the least allowance and the tails to a span. What was never negative stays so. */
function widened([low, high]: Range, [below, above]: Range): Range {
  const allowance = (high - low) * LEAST_ALLOWANCE
  const from = low - allowance - below
  return [rounded(low >= 0 ? Math.max(0, from) : from, low), rounded(high + allowance + above, high)]
}

/**
 * Rounds a bound to four digits, which read better in a message, unless that would move it back to the data or across
 * it.
 */
function rounded(bound: number, observed: number): number {
  const short = Number(bound.toPrecision(DERIVED_DIGITS))
  return Math.sign(short - observed) === Math.sign(bound - observed) ? short : bound
}

/**
 * A feature's step: the least difference between two of its values if it has few, 1 if they are all whole, and
 * otherwise 0.
 */
export function stepOf(seen: Survey, feature: number): number {
  const rising = sortedValues(seen, feature)
  const distinct = [...new Set(rising)]
  if (distinct.length < 2 || 4 * distinct.length > rising.length)
    return Number(distinct.every(Number.isInteger))
  return Number(Math.min(...distinct.slice(1).map((value, at) => value - distinct[at])).toPrecision(4))
}
