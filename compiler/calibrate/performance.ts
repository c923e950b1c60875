// How the owner's network does on the calibration sample, which shows at once if its columns are misread.

import { encodeRow } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { classOf } from '../../common/models/verdict.js'
import { deviationOf, largest, spaced, sum } from '../../engine/math/vectors.js'
import type { Observer } from './observer.js'
import { inTurn } from './runner.js'
import type { Datum } from './survey.js'

/** Of the observer's budget. */
const BUDGET_SHARE = 1 / 8

/** Each beside what a constant answer gets. */
export type Performance = { readonly inputs: number; readonly baseline: number } & (
  | { readonly accuracy: number }
  | { readonly rmse: number }
)

/** Undefined unless every input has a label. */
export async function performanceOf(
  { network, affordable, runner }: Observer,
  input: InputDescription,
  sample: readonly Datum[],
  isRegression: boolean,
): Promise<Performance | undefined> {
  const data = spaced(sample, affordable * BUDGET_SHARE)
  const labels = data.flatMap(({ label }) => label ?? [])
  const { length: inputs } = data
  if (labels.length < inputs || (isRegression && network.graph.width > 1)) return undefined
  const outputs = await inTurn(data, (datum) => runner.logits(network, encodeRow(input, datum.input)))
  if (isRegression) {
    const rmse = Math.sqrt(sum(outputs.map(([value], at) => (value - labels[at]) ** 2)) / inputs)
    return { inputs, rmse, baseline: deviationOf(labels) }
  }
  const shareOf = (holds: (label: number, at: number) => boolean): number =>
    labels.filter(holds).length / inputs
  return {
    inputs,
    accuracy: shareOf((label, at) => label === classOf(outputs[at])),
    baseline: largest([...new Set(labels)].map((each) => shareOf((label) => label === each))),
  }
}
