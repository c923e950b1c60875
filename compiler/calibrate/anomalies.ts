// Recognises an anomaly detector, which is calibrated on normal rows but exists to answer the others, and so needs a
// wider input range. It is known by its behaviour, whatever its layers: either rows far from the data get more extreme
// scores than the data does, or it gives the data back, as an autoencoder does.

import { columnOf, encodeRow, hasCategories, type Row } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { seededRandom } from '../../engine/math/random.js'
import { deviationOf, spaced } from '../../engine/math/vectors.js'
import type { Observer } from './observer.js'
import type { Survey } from './survey.js'

/**
 * The widenings to try for a detector's input range, in spans of its data past each end. The widest that keeps its
 * precision is taken.
 */
export const ANOMALY_SPANS = [8, 4, 2, 1]

const TRIALS = 128
/** Nearly all rows that are moved far off must score beyond this share of the data, and on the same side. */
const NEARLY_ALL = 0.95
/** An autoencoder's output is at least this correlated with its input, for most features. */
const LEAST_CORRELATION = 0.5

export function detectsAnomalies(
  { network, runner, affordable }: Observer,
  { sample, least, greatest }: Survey,
  input: InputDescription,
): boolean {
  const { width } = network.graph
  const spans = least.values.map((low, feature) =>
    hasCategories(columnOf(input, feature)) ? 0 : Math.max(0, greatest.values[feature] - low),
  )
  if (!isFlat(input.shape) || spans.length < 2 || (width !== 1 && width !== spans.length)) return false
  const rows = spaced(sample, Math.min(TRIALS, affordable / 8)).map((datum) => datum.input)
  const outputsOf = (some: readonly Row[]): Float64Array[] =>
    some.map((row) => runner.logits(network, encodeRow(input, row)))
  const outputs = outputsOf(rows)
  if (width > 1) {
    const followed = spans.filter((_, at) => correlationAt(rows, outputs, at) > LEAST_CORRELATION)
    return followed.length > width / 2
  }

  // Each feature moves up or down at random. At the corners of skewed columns, an ordinary regression would be high
  // too.
  const random = seededRandom('anomalies')
  const moved = outputsOf(
    rows.map((row) => {
      const words = random(row.length)
      return row.map((value, feature) => value + (words[feature] % 2 ? 1 : -1) * spans[feature])
    }),
  )
  return [1, -1].some((sign) => {
    const rising = outputs.map(([score]) => sign * score).sort((a, b) => a - b)
    const usual = rising[Math.floor(NEARLY_ALL * rising.length)]
    return moved.filter(([score]) => sign * score > usual).length >= NEARLY_ALL * moved.length
  })
}

function correlationAt(inputs: readonly Row[], outputs: readonly Float64Array[], at: number): number {
  const [xs, ys] = [inputs, outputs].map((rows) => rows.map((row) => row[at]))
  const [x, y] = [xs, ys].map(deviationOf)
  return (x ** 2 + y ** 2 - deviationOf(xs.map((value, row) => value - ys[row])) ** 2) / (2 * x * y)
}
