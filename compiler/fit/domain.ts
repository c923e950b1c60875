// The range on which an activation is approximated, and the change of units that makes it [−1, 1].

import { VeilError } from '../../common/errors.js'
import { applyFormula, type Formula } from '../../common/formula.js'
import { largest, tabulate } from '../../engine/math/vectors.js'
import type { Extent } from '../graph/bounds.js'
import type { Elementwise, Node, NodeOf } from '../graph/graph.js'
import { type Units, uniformUnits } from '../graph/units.js'

export type Activation = Node & { readonly function: Elementwise & { readonly kind: 'formula' } }

export interface Domain {
  /** The units that take the activation's operand into [−1, 1]. */
  readonly operand: Units
  /** What each unit of `apply`'s result is multiplied by. */
  readonly factor: Float64Array
  /** The activation in those units, in which it stays within [−1, 1] too. */
  readonly apply: (x: Float64Array) => Float64Array
  /** Each unit's channel. Without a grid, each unit is one. */
  readonly channels: Int32Array
  /** Whether f(c·x) = c·f(x) for c > 0, as for ReLU. Then one series serves every channel's own range. */
  readonly isHomogeneous: boolean
  /** Whether the range stops short of 0, where a root or a logarithm would not bear going further. */
  readonly hasOneSign: boolean
}

/**
 * A channel that was hardly active in calibration may still become so, and gets at least this share of the widest one's
 * range.
 */
const LEAST_RANGE_SHARE = 1 / 16
export const TRIAL_POINTS = tabulate(1001, (point) => point / 500 - 1)

/** The domain of an activation whose operand had this extent. Its range is `margin` times as wide. */
export function domainOf(activation: Activation, extent: Extent, margin: number): Domain {
  const { formula, origin } = activation.function
  const isHomogeneous = scalesFreely(formula)
  const operand = operandUnits(activation, extent, margin)
  const [centre, radius] = isHomogeneous ? [0, 1] : [operand.offset[0], operand.factor[0]]
  const unscaled = (x: Float64Array): Float64Array =>
    applyFormula(
      formula,
      x.map((value) => centre + radius * value),
    )
  const tried = unscaled(TRIAL_POINTS)
  if (!tried.every(Number.isFinite)) throw undefinedOn(origin, centre - radius, centre + radius)
  const size = largest(tried.map(Math.abs)) || 1
  return {
    operand,
    factor: operand.factor.map((gain) => (isHomogeneous ? gain : 1) * size),
    apply: (x) => unscaled(x).map((value) => value / size),
    channels: channelsOf(activation),
    isHomogeneous,
    hasOneSign: centre !== 0,
  }
}

export function operandUnits(activation: Activation, extent: Extent, margin: number): Units {
  return scalesFreely(activation.function.formula)
    ? channelUnits(channelsOf(activation), extent, margin)
    : layerUnits(extent, margin)
}

function channelsOf({ operands }: Activation): Int32Array {
  const { map, width } = operands[0] as NodeOf<'linear'>
  return map.grid?.channels ?? new Int32Array(width).map((_, unit) => unit)
}

export function magnitudesOf({ lowest, highest }: Extent): Float64Array {
  return highest.map((high, unit) => Math.max(high, -lowest[unit]))
}

function scalesFreely(formula: Formula): boolean {
  const scales = tabulate(81, (power) => 2 ** (power - 40))
  return [-1, 1].every((sign) => {
    const slopes = applyFormula(
      formula,
      scales.map((scale) => sign * scale),
    ).map((value, at) => value / scales[at])
    return slopes.every((slope) => Number.isFinite(slope) && Math.abs(slope - slopes[0]) <= 1e-9)
  })
}

/** A range about 0 for each channel. */
function channelUnits(channels: Int32Array, extent: Extent, margin: number): Units {
  const magnitudes = magnitudesOf(extent)
  const { length } = channels
  const sizes = new Float64Array(length).fill((largest(magnitudes) || 1) * LEAST_RANGE_SHARE)
  for (const [unit, size] of magnitudes.entries())
    sizes[channels[unit]] = Math.max(sizes[channels[unit]], size)
  return {
    offset: new Float64Array(length),
    factor: tabulate(length, (unit) => margin * sizes[channels[unit]]),
  }
}

/** One range for all units. If it spans 0 it is centred there, since a symmetric function then has half the terms. */
function layerUnits({ lowest, highest }: Extent, margin: number): Units {
  const [low, high] = [-largest(lowest.map((value) => -value)), largest(highest)]
  if (low * high <= 0) return uniformUnits(lowest.length, margin * (Math.max(high, -low) || 1))
  // Values of one sign keep it, as a root or a logarithm needs.
  const [from, to] = low > 0 ? [low / margin, high * margin] : [low * margin, high / margin]
  return uniformUnits(lowest.length, (to - from) / 2, (to + from) / 2)
}

function undefinedOn(origin: string, from: number, to: number): VeilError {
  return new VeilError(
    'INVALID_ARGUMENT',
    `Cannot compile ${origin}: it is not finite everywhere from ${from.toPrecision(3)} to ${to.toPrecision(3)}, ` +
      "which is its argument's range in calibration with a margin. Keep the argument clear of that, as with an epsilon.",
  )
}
