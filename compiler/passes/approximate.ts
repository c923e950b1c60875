// From the owner's network to the compiled one, which only adds and multiplies. Each inner tensor is scaled into
// [−1, 1], and each activation becomes its Chebyshev interpolant there. `steps.ts` does a tree's splits.

import { VeilError } from '../../common/errors.js'
import { applyFormula, type Formula } from '../../common/formula.js'
import { largest, tabulate } from '../../engine/math/vectors.js'
import { approximateStep, type Gaps, STEP_STAGES } from '../circuits/step.js'
import {
  activationsOf,
  type Elementwise,
  type Graph,
  type Node,
  type NodeOf,
  nodesOf,
} from '../graph/graph.js'
import { layersOf } from '../graph/network.js'
import { inUnits, type Units, uniformUnits } from '../graph/units.js'
import { applySeries, chebyshevNodes, interpolate, type Series } from '../math/chebyshev.js'
import { levelsBeforeRefresh } from './place-levels.js'

/** The least and greatest value that calibration saw of each unit of a linear map. */
export interface Extent {
  readonly lowest: Float64Array
  readonly highest: Float64Array
}

export interface Ranges {
  readonly extents: ReadonlyMap<Node, Extent>
  /** For each step. */
  readonly gaps: ReadonlyMap<Node, Gaps>
  /** For each linear map that a step reads, what it gave for a few ordinary inputs. */
  readonly usual: ReadonlyMap<Node, readonly Float64Array[]>
  /** Later inputs go beyond those seen, so each range is this many times as wide. */
  readonly margin: number
}

/** The highest that each number of levels reaches with an even series. A refresh leaves room for the last. */
export const DEGREES = [6, 14, 30, 62, 126]
/** As a share of an activation's size. It is the encryption's own noise, so a higher degree gains nothing. */
const NEGLIGIBLE_ERROR = 1e-5
/** Under this, a coefficient is rounding's, and is not worth a product. */
const NEGLIGIBLE_COEFFICIENT = 1e-7
/** A channel that calibration hardly woke may still come alive, so it gets this share of the widest one's range. */
const LEAST_RANGE_SHARE = 1 / 16
const TRIAL_POINTS = tabulate(1001, (point) => point / 500 - 1)

/** No activation passes `mostDegree`, nor leaves too few levels for the linear maps after it. */
export function approximate(
  network: Graph,
  { extents, gaps, usual, margin }: Ranges,
  mostDegree: number,
): Graph {
  const extentOf = (map: Node): Extent => extents.get(map) as Extent
  const units = new Map<Node, Units>()
  const functions = new Map<Node, Elementwise[]>()
  // Low powers have no range to keep to, and are conditioned for each plan. A tree's paths are in range already.
  const exact = [...activationsOf(network, 'powers'), ...activationsOf(network, 'chebyshev')]
  const unscaled = [network, ...exact.map(({ operands }) => operands[0])]
  for (const map of layersOf(network).filter((each) => !unscaled.includes(each))) {
    units.set(map, uniformUnits(map.width, margin * (largest(magnitudesOf(extentOf(map))) || 1)))
  }

  const followers = levelsBeforeRefresh(network)
  for (const activation of activationsOf(network, 'formula')) {
    const { formula, origin } = activation.function
    const map = activation.operands[0] as NodeOf<'linear'>
    const scales = isHomogeneous(formula)
    const read = scales ? channelUnits(map, extentOf(map), margin) : layerUnits(extentOf(map), margin)
    const [centre, radius] = scales ? [0, 1] : [read.offset[0], read.factor[0]]
    const apply = (x: Float64Array): Float64Array =>
      applyFormula(
        formula,
        x.map((value) => centre + radius * value),
      )
    const tried = apply(TRIAL_POINTS)
    if (!tried.every(Number.isFinite)) throw undefinedOn(origin, centre - radius, centre + radius)
    const size = largest(tried.map(Math.abs)) || 1

    const room = DEGREES.slice(0, Math.max(1, DEGREES.length + 1 - (followers.get(activation) as number)))
    const degrees = room.filter((degree) => degree <= mostDegree)
    const series = leastSeries((x) => apply(x).map((value) => value / size), degrees)
    functions.set(activation, [{ kind: 'chebyshev', series }])
    units.set(map, read)
    const factor = read.factor.map((gain) => (scales ? gain : 1) * size)
    units.set(activation, { offset: new Float64Array(map.width), factor })
  }

  for (const step of activationsOf(network, 'step')) {
    const [map] = step.operands
    const stages = STEP_STAGES[DEGREES.indexOf(mostDegree)]
    const margins = usual.get(map) as Float64Array[]
    const made = approximateStep(magnitudesOf(extentOf(map)), gaps.get(step) as Gaps, margins, stages)
    functions.set(step, made.functions)
    units.set(map, made.operand).set(step, made.result)
  }

  for (const product of nodesOf(network).filter(({ kind }) => kind === 'product')) {
    const [left, right] = product.operands.map((map) => (units.get(map) as Units).factor[0])
    units.set(product, uniformUnits(product.width, left * right))
  }
  return inUnits(network, units, functions)
}

/** Whether the compiled network will differ from this one. */
export function needsApproximation(network: Graph): boolean {
  return activationsOf(network, 'formula').length + activationsOf(network, 'step').length > 0
}

export function magnitudesOf({ lowest, highest }: Extent): Float64Array {
  return highest.map((high, unit) => Math.max(high, -lowest[unit]))
}

/** Whether f(c·x) = c·f(x) for c > 0, as for ReLU. Then one series serves every range. */
function isHomogeneous(formula: Formula): boolean {
  const scales = tabulate(81, (power) => 2 ** (power - 40))
  return [-1, 1].every((sign) => {
    const slopes = applyFormula(
      formula,
      scales.map((scale) => sign * scale),
    ).map((value, at) => value / scales[at])
    return slopes.every((slope) => Number.isFinite(slope) && Math.abs(slope - slopes[0]) <= 1e-9)
  })
}

/** A range about 0 for each channel. Without a grid, each unit is one. */
function channelUnits({ map, width }: NodeOf<'linear'>, extent: Extent, margin: number): Units {
  const magnitudes = magnitudesOf(extent)
  const channelOf = (unit: number): number => map.grid?.channels[unit] ?? unit
  const sizes = new Float64Array(width).fill((largest(magnitudes) || 1) * LEAST_RANGE_SHARE)
  for (const [unit, size] of magnitudes.entries())
    sizes[channelOf(unit)] = Math.max(sizes[channelOf(unit)], size)
  return {
    offset: new Float64Array(width),
    factor: tabulate(width, (unit) => margin * sizes[channelOf(unit)]),
  }
}

/** One range for all units. It is about 0 if it spans 0, since a symmetric function then has half the terms. */
function layerUnits({ lowest, highest }: Extent, margin: number): Units {
  const [low, high] = [-largest(lowest.map((value) => -value)), largest(highest)]
  if (low * high <= 0) return uniformUnits(lowest.length, margin * (Math.max(high, -low) || 1))
  // Values of one sign keep it, as a root or a logarithm needs.
  const [from, to] = low > 0 ? [low / margin, high * margin] : [low * margin, high / margin]
  return uniformUnits(lowest.length, (to - from) / 2, (to + from) / 2)
}

/** Of the first degree that leaves no error to speak of, or else of the last. */
function leastSeries(apply: (x: Float64Array) => Float64Array, degrees: readonly number[]): Series {
  const exact = apply(TRIAL_POINTS)
  const all = degrees.map((degree) =>
    interpolate(apply(chebyshevNodes(degree + 1))).map((term) =>
      Math.abs(term) < NEGLIGIBLE_COEFFICIENT ? 0 : term,
    ),
  )
  const isExact = (series: Series): boolean =>
    applySeries(series, TRIAL_POINTS).every((value, at) => Math.abs(value - exact[at]) < NEGLIGIBLE_ERROR)
  const series = all.find(isExact) ?? all[all.length - 1]
  // A constant has no ciphertext to be added to, so it keeps a trace of a slope.
  const length = series.findLastIndex((term) => term !== 0) + 1
  return length > 1 ? series.slice(0, length) : [series[0], NEGLIGIBLE_COEFFICIENT]
}

function undefinedOn(origin: string, from: number, to: number): VeilError {
  return new VeilError(
    'INVALID_ARGUMENT',
    `Cannot compile ${origin}: it is not finite everywhere from ${from.toPrecision(3)} to ${to.toPrecision(3)}, ` +
      "which is its argument's range in calibration with a margin. Keep the argument clear of that, as with an epsilon.",
  )
}
