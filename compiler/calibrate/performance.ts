// How the owner's network does on the calibration sample, which shows at once if its columns are misread.

import { encodeRow } from '../../common/models/columns.js'
import {
  type InputDescription,
  isRegression,
  type OutputTerms,
  type PhoenixDescription,
} from '../../common/models/description.js'
import { applyEnding } from '../../common/models/ending.js'
import { decisionOf } from '../../common/models/verdict.js'
import { deviationOf, largest, spaced, sum } from '../../engine/math/vectors.js'
import type { Observer } from './observer.js'
import type { Datum } from './survey.js'

/** The share of the observer's budget that this may spend. */
const BUDGET_SHARE = 1 / 8

/** The accuracy or the error, beside the `baseline` that a constant answer gets. */
export type Performance = { readonly inputs: number; readonly baseline: number } & (
  | { readonly accuracy: number }
  | { readonly rmse: number }
)

/** Undefined unless every input has a label. A multi-label model is right where all of its tags are. */
export function performanceOf(
  { network, affordable, runner }: Observer,
  input: InputDescription,
  sample: readonly Datum[],
  terms: OutputTerms & Pick<PhoenixDescription, 'labels'>,
): Performance | undefined {
  const data = spaced(sample, affordable * BUDGET_SHARE)
  const { length: inputs } = data
  if (data.some(({ label }) => label === undefined)) return undefined
  const outputs = data.map((datum) => runner.logits(network, encodeRow(input, datum.input)))
  if (isRegression(terms)) {
    const values = outputs.map((scores) => applyEnding(terms.ending, scores))
    if (values[0].length > 1) return undefined
    const targets = data.map(({ label }) => Number(label))
    const rmse = Math.sqrt(sum(values.map(([value], at) => (value - targets[at]) ** 2)) / inputs)
    return { inputs, rmse, baseline: deviationOf(targets) }
  }
  const labels = data.map(({ label }) => String(label))
  const shareOf = (holds: (label: string, at: number) => boolean): number =>
    labels.filter(holds).length / inputs
  return {
    inputs,
    accuracy: shareOf((label, at) => label === decisionOf(terms, outputs[at])),
    baseline: largest([...new Set(labels)].map((each) => shareOf((label) => label === each))),
  }
}
