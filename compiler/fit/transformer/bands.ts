// An activation with a polynomial for each ciphertext. A few of a transformer's channels reach ten times as far as the
// others, so channels are sorted by their range into *bands*, and only the last band pays for those few.

import { applyFormula, type Formula } from '../../../common/formula.js'
import { largest, sum, tabulate } from '../../../engine/math/vectors.js'
import type { TransformerObserver } from '../../calibrate/transformer.js'
import type { Extent } from '../../graph/bounds.js'
import type { Elementwise, Node } from '../../graph/graph.js'
import type { Units } from '../../graph/units.js'
import { applySeries, type Series } from '../../math/chebyshev.js'
import { fitSeries } from '../../math/least-squares.js'
import { DEGREES, pointsFor, termsTo } from './curves.js'

/** The share of a fit's weight that is spread over the whole range. */
const SPREAD = 0.02
/** The error that will do, as a share of the results' size. */
const TOLERANCE = 0.001
/**
 * Margins on a channel's own range and on a typical one's: a text of another kind takes a quiet channel about as far
 * past its range as a lively one.
 */
const MARGINS = { ofOwn: 1.4, ofTypical: 0.5 }

interface Fit {
  readonly reach: number
  readonly series: Series
  /** Whether its error is within the tolerance. */
  readonly isClose: boolean
}

/** Fits the polynomials of an activation that reads `map`, with at most `block` channels in a band. */
export function bandedActivation(
  formula: Formula,
  map: Node,
  block: number,
  observer: TransformerObserver,
): { units: Units; applied: Elementwise } {
  const { lowest, highest } = observer.extents.get(map) as Extent
  const reachOf = (channel: number): number => Math.max(-lowest[channel], highest[channel])
  const rising = [...lowest.keys()].sort((a, b) => reachOf(a) - reachOf(b))
  const allowance = MARGINS.ofTypical * reachOf(rising[rising.length >> 1])
  const fitOf = (channels: readonly number[]): Fit => {
    // A channel that has gone far to one side may go as far to the other.
    const reach = MARGINS.ofOwn * largest(channels.map(reachOf)) + allowance || 1
    return fitFor(formula, reach, observer.densityOf(map, channels))
  }
  const members = bandsOf(rising, block, (channels) => fitOf(channels).isClose)
  const bands = new Int32Array(rising.length)
  for (const [band, channels] of members.entries()) for (const channel of channels) bands[channel] = band

  const fits = members.map(fitOf)
  const series = fits.map((fit) => fit.series)
  return {
    units: {
      offset: new Float64Array(map.width),
      factor: tabulate(map.width, (unit) => fits[bands[unit % bands.length]].reach),
    },
    applied:
      members.length > 1
        ? { kind: 'banded', bands, series }
        : { kind: 'chebyshev', series: series[0], isGuarded: true },
  }
}

/**
 * Cuts channels, which rise by range, into equal bands. If no polynomial can be close over the last band's range, the
 * few channels that stretch it get a band of their own, so that only they have its error.
 */
export function bandsOf(
  rising: readonly number[],
  block: number,
  canBeClose: (channels: readonly number[]) => boolean,
): number[][] {
  const equalBands = (length: number): number[][] => {
    const count = Math.ceil(length / block)
    const startOf = (band: number): number => Math.ceil((band * length) / count)
    return Array.from({ length: count }, (_, band) => rising.slice(startOf(band), startOf(band + 1)))
  }
  const all = equalBands(rising.length)
  if (all.length === 1 || canBeClose(all[all.length - 1])) return all
  for (let outliers = 1; outliers <= block / 4; outliers *= 2) {
    const rest = equalBands(rising.length - outliers)
    if (canBeClose(rest[rest.length - 1])) return [...rest, rising.slice(-outliers)]
  }
  return all
}

/** Fits by least squares under the data's density, at the least degree that will do or, failing that, the highest. */
function fitFor(formula: Formula, reach: number, density: (x: number) => number): Fit {
  const isKept = isEvenButForLine(formula, reach)
    ? (term: number) => term === 1 || term % 2 === 0
    : () => true
  let series: Series = []
  for (const degree of DEGREES) {
    const x = pointsFor(degree)
    const own = x.map((u) => reach * u)
    const y = applyFormula(formula, own)
    const masses = own.map((value, at) => density(value) * Math.sin((Math.PI * (at + 0.5)) / x.length))
    const total = sum(masses) || 1
    const weights = masses.map((mass) => mass / total + SPREAD / x.length)
    series = fitSeries(termsTo(degree).filter(isKept), { x, y, weights })
    const error = sum(applySeries(series, x).map((value, at) => weights[at] * (value - y[at]) ** 2))
    if (error <= TOLERANCE ** 2 * sum(y.map((value, at) => (masses[at] / total) * value ** 2)))
      return { reach, series, isClose: true }
  }
  return { reach, series, isClose: false }
}

/**
 * Whether a function is an even one plus a line, as GELU, ReLU and SiLU are. Then only the even terms need products.
 */
function isEvenButForLine(formula: Formula, reach: number): boolean {
  const x = tabulate(64, (at) => reach * 0.9 ** at)
  const [right, left] = [x, x.map((value) => -value)].map((side) => applyFormula(formula, side))
  const slope = (right[0] - left[0]) / reach
  return x.every((value, at) => Math.abs(right[at] - left[at] - slope * value) < 1e-6 * reach)
}
