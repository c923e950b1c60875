// An activation with a polynomial for each ciphertext. A few of a transformer's channels reach ten times as far as the
// others, so channels are sorted by their range into *bands*, and only the last band pays for those few.

import { applyFormula, type Formula } from '../../../common/formula.js'
import { largest, sum, tabulate } from '../../../engine/math/vectors.js'
import type { Span, TransformerObserver } from '../../calibrate/transformer.js'
import type { Extent } from '../../graph/bounds.js'
import type { Elementwise, Node } from '../../graph/graph.js'
import type { Units } from '../../graph/units.js'
import { applySeries, type Series } from '../../math/chebyshev.js'
import { fitSeries } from '../../math/least-squares.js'
import { DEGREES, pointIn, pointsFor, termsTo } from './curves.js'

/** Of the weight, this much is spread over the whole range. */
const SPREAD = 0.02
/** The error that will do, as a share of the results' size. */
const TOLERANCE = 0.002
/** Later texts go beyond those seen. */
const MARGIN = 1.4

/** For an activation that reads `map`, with at most `block` channels in a band. */
export function bandedActivation(
  formula: Formula,
  map: Node,
  block: number,
  observer: TransformerObserver,
): { units: Units; applied: Elementwise } {
  const { lowest, highest } = observer.extents.get(map) as Extent
  const reachOf = (channel: number): number => Math.max(-lowest[channel], highest[channel])
  const rising = [...lowest.keys()].sort((a, b) => reachOf(a) - reachOf(b))
  const count = Math.ceil(rising.length / block)
  const bands = new Int32Array(rising.length)
  for (const [rank, channel] of rising.entries()) bands[channel] = Math.floor((rank * count) / rising.length)

  const fits = Array.from({ length: count }, (_, band) => {
    const channels = rising.filter((channel) => bands[channel] === band)
    const [low, high] = [
      -largest(channels.map((each) => -lowest[each])),
      largest(channels.map((each) => highest[each])),
    ]
    // A channel that has gone far to one side may go as far to the other.
    const allowance = (MARGIN - 1) * (Math.max(-low, high) || 1)
    const span = { lowest: low - allowance, highest: high + allowance }
    return { span, series: seriesFor(formula, span, observer.densityOf(map, channels)) }
  })
  const spanAt = (unit: number): Span => fits[bands[unit % bands.length]].span
  const series = fits.map((fit) => fit.series)
  return {
    units: {
      offset: tabulate(map.width, (unit) => pointIn(spanAt(unit), 0)),
      factor: tabulate(map.width, (unit) => (spanAt(unit).highest - spanAt(unit).lowest) / 2),
    },
    applied:
      count > 1
        ? { kind: 'banded', bands, series }
        : { kind: 'chebyshev', series: series[0], isGuarded: true },
  }
}

/** By least squares under the data's density, and of the least degree that will do or, failing that, the highest. */
function seriesFor(formula: Formula, span: Span, density: (x: number) => number): Series {
  let series: Series = []
  for (const degree of DEGREES) {
    const x = pointsFor(degree)
    const own = x.map((u) => pointIn(span, u))
    const y = applyFormula(formula, own)
    const masses = own.map((value, at) => density(value) * Math.sin((Math.PI * (at + 0.5)) / x.length))
    const total = sum(masses) || 1
    const weights = masses.map((mass) => mass / total + SPREAD / x.length)
    series = fitSeries(termsTo(degree), { x, y, weights })
    const error = sum(applySeries(series, x).map((value, at) => weights[at] * (value - y[at]) ** 2))
    if (error <= TOLERANCE ** 2 * sum(y.map((value, at) => (masses[at] / total) * value ** 2))) break
  }
  return series
}
