// Attention in polynomials. Its softmax needs no maximum (Cho, Hanrot, Kim, Park and Stehlé, CCS 2024): the scores are
// halved until their exponentials are of a modest size, and each halving is undone by normalising a row and squaring it.
// Only the last normalisation must be precise, and that waits until the values are mixed, when there are levels to spare.

import { largest } from '../../../engine/math/vectors.js'
import { type HeadSpan, MOST_HALVINGS } from '../../calibrate/transformer.js'
import { elementwise, type Node, node } from '../../graph/graph.js'
import { demand } from '../../settings.js'
import { type Curve, fitCurve, ofRowSums, squareOf } from './curves.js'

/** The most that a row's first sum may be, where the least is 1. Past it, a refresh's noise shows in the smallest. */
const WIDEST_SUM = 160
/** A row's weights are scaled to add up to at most this, which keeps the smallest well above the noise. */
const TOP_SUM = 64
/** A factor on the mixed values, so that they are no larger than a refresh bears. */
const MIX_GAIN = 1 / 8
/** Relative errors of a normalisation that another follows, of the last, and of an exponential. */
const TOLERANCES = { rough: 0.22, last: 3e-3, exponential: 3e-3 }
/** Noise may take a sum this far under the least that is proven. */
const SLACK = 0.9

/**
 * Margins, since later texts go beyond those seen. A mean of exponentials has a long tail, so its margin grows with it.
 * A text of a word or two may also raise a score by about 5, which counts for more with fewer halvings.
 */
const widenedMean = (mean: number, halvings: number): number =>
  mean * Math.max(4 * mean ** 0.15, Math.min(10, Math.exp(5 / 2 ** halvings)))
/** A text of another kind may rouse a head that was quiet, so each gets this many times its own room, up to the most of any. */
const QUIET_HEAD_MARGIN = 8
const widenedScore = (score: number): number => 1.5 * score + 2 * Math.sign(score)

/**
 * Builds one attention layer. The owner's q·k is `unit` times that of these operands. The result is in the units of
 * `values`.
 */
export function attentionOf(
  [queries, keys, values, tokens]: readonly Node[],
  unit: number,
  heads: readonly HeadSpan[],
): Node {
  const [count] = tokens.shape
  const rows = count * heads.length
  const sumsAfter = (halvings: number): number[] => {
    const own = heads.map(({ means }) => widenedMean(means[halvings], halvings))
    return own.map((each) => Math.min(QUIET_HEAD_MARGIN * each, largest(own)))
  }
  const halvings = [...heads[0].means.keys()].find((each) => largest(sumsAfter(each)) <= WIDEST_SUM) as number
  demand(
    halvings !== undefined,
    `Its attention's scores are too far apart to compute under encryption, even when halved ${MOST_HALVINGS} times. Publish those layers with --public-until.`,
  )

  // The exponentials are squared once more before they are summed, and each head's are scaled so that its sum is at most 1.
  const divisor = 2 ** (halvings + 1)
  const shifts = sumsAfter(halvings).map((most) => Math.log(most) / 2)
  const lowest = -largest(heads.map((head, at) => shifts[at] - widenedScore(head.lowest) / divisor))
  const highest = largest(heads.map((head, at) => widenedScore(head.highest) / divisor - shifts[at]))
  const radius = (highest - lowest) / 2 || 1
  const exact = (z: number): number => Math.sqrt(TOP_SUM) * Math.exp(z)
  const { series } = fitCurve({
    span: { lowest, highest: lowest + 2 * radius },
    exact,
    size: (z) => exact(Math.max(z, -largest(shifts))),
    tolerance: TOLERANCES.exponential / 2 ** halvings,
  })
  const scores = node(
    {
      kind: 'scores',
      heads: heads.length,
      gain: unit / divisor / radius,
      offsets: shifts.map((shift) => (-shift - lowest) / radius - 1),
      shape: [count, heads.length, count],
    },
    queries,
    keys,
    tokens,
  )
  const exponentials = elementwise(scores, { kind: 'chebyshev', series, isGuarded: true })
  let weights = squareOf(node({ kind: 'masked' }, exponentials, tokens))

  // The mean of exponentials of centred scores is at least 1, and n shares that add up to 1 have squares of at least 1/n.
  let least = TOP_SUM / largest(sumsAfter(halvings))
  for (let squarings = 0; squarings < halvings; squarings++) {
    const inverse = inverseFrom(least, TOLERANCES.rough)
    const top = Math.sqrt(SLACK * TOP_SUM) / (1 + inverse.error)
    weights = squareOf(node({ kind: 'scaleRows' }, weights, ofRowSums(weights, rows, 1, inverse, top)))
    least = (top * (1 - inverse.error)) ** 2 / count
  }
  const shape = [count, values.width / count]
  const mixed = node({ kind: 'mix', heads: heads.length, gain: MIX_GAIN, shape }, weights, values)
  const factors = ofRowSums(weights, rows, 1, inverseFrom(least, TOLERANCES.last), 1 / MIX_GAIN)
  return node({ kind: 'scaleRows' }, mixed, factors)
}

function inverseFrom(least: number, tolerance: number): Curve {
  const exact = (x: number): number => 1 / x
  return fitCurve({
    span: { lowest: SLACK * least, highest: TOP_SUM },
    exact,
    size: exact,
    tolerance,
    hasFloor: true,
  })
}
