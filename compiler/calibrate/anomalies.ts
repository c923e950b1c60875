// An anomaly detector is calibrated on normal rows, and exists to answer the others. It is known by what it does,
// whatever its layers: it gives the data the most ordinary of all its scores, or gives the data back.

import { encodeRow } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { seededRandom } from '../../engine/math/random.js'
import { deviationOf, spaced } from '../../engine/math/vectors.js'
import { extremeValues, randomCorner } from './corners.js'
import type { Observer } from './observer.js'
import { inTurn } from './runner.js'
import type { Survey } from './survey.js'

/** How many of its data's spans a detector's range goes past each end. The widest that keeps its precision is taken. */
export const ANOMALY_SPANS = [8, 4, 2, 1]

const TRIALS = 128
/** Nearly all corners must score beyond this share of the data, and on the same side. */
const NEARLY_ALL = 0.95
/** A reconstruction follows each of most features at least this well. */
const LEAST_CORRELATION = 0.5

export async function detectsAnomalies(
  { network, runner, affordable }: Observer,
  { sample }: Survey,
  input: InputDescription,
): Promise<boolean> {
  const { width } = network.graph
  const choices = isFlat(input.shape) ? extremeValues(input) : []
  if (choices.length < 2 || (width !== 1 && width !== choices.length)) return false
  const rows = spaced(sample, Math.min(TRIALS, affordable / 8)).map((datum) => encodeRow(input, datum.input))
  const outputs = await inTurn(rows, (row) => runner.logits(network, row))
  if (width > 1) {
    const followed = choices.filter((_, at) => correlationAt(rows, outputs, at) > LEAST_CORRELATION)
    return followed.length > width / 2
  }

  const random = seededRandom('anomalies')
  const corners = await inTurn(rows, () =>
    runner.logits(network, encodeRow(input, randomCorner(input, choices, random))),
  )
  return [1, -1].some((sign) => {
    const rising = outputs.map(([score]) => sign * score).sort((a, b) => a - b)
    const usual = rising[Math.floor(NEARLY_ALL * rising.length)]
    return corners.filter(([score]) => sign * score > usual).length >= NEARLY_ALL * corners.length
  })
}

function correlationAt(
  inputs: readonly Float32Array[],
  outputs: readonly Float64Array[],
  at: number,
): number {
  const [xs, ys] = [inputs, outputs].map((rows) => rows.map((row) => row[at]))
  const [x, y] = [xs, ys].map(deviationOf)
  return (x ** 2 + y ** 2 - deviationOf(xs.map((value, row) => value - ys[row])) ** 2) / (2 * x * y)
}
