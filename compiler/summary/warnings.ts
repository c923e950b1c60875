// What a model's owner should know before trusting a plan. Each warning names its likely cause.

import { columnOf } from '../../common/models/columns.js'
import {
  forFeature,
  hidesScores,
  type InputDescription,
  isRegression,
} from '../../common/models/description.js'
import { deviationOf, largest, leastBy } from '../../engine/math/vectors.js'
import { type Survey, sortedValues } from '../calibrate/survey.js'
import { demand } from '../settings.js'
import { figure, percent } from './numbers.js'
import type { PlanSummary } from './summary.js'

/** A value is an outlier this many spans beyond the span of nearly all the others. */
const OUTLIER_SPANS = 10
const OUTER_SHARE = 0.005
/** Fewer rows than this say too little of what is usual, or of accuracy. */
const LEAST_ROWS = 30
/**
 * Errors as a share of an answer's usual size: one past the first gets a warning, and one past the second is refused.
 */
const NOTABLE_ERROR = 0.05
const RUINOUS_ERROR = 1
const NOTABLE_LOSS = 0.05
const NOTABLE_WIDENING = 20

type Warnings = Generator<string>

/** The warnings about a compiled model. Throws if its scores would be only noise. */
export function warningsOn(summary: Omit<PlanSummary, 'warnings'>, seen: Survey): string[] {
  const { input } = summary.model.description
  return [
    ...performanceWarnings(summary),
    ...(input.features && seen.count >= LEAST_ROWS ? outlierWarnings(input, seen) : []),
    ...precisionWarnings(summary, seen),
    ...sigmaWarnings(summary),
  ]
}

function nameOf({ features }: InputDescription, feature: number): string {
  return features ? JSON.stringify(features[feature]) : `value ${feature}`
}

function* performanceWarnings({ performance, model }: Omit<PlanSummary, 'warnings'>): Warnings {
  if (!performance || performance.inputs < LEAST_ROWS) return
  const { baseline } = performance
  if ('rmse' in performance ? performance.rmse <= baseline : performance.accuracy >= baseline) return
  const finding =
    'rmse' in performance
      ? `its error on the calibration data is ${figure(performance.rmse)}, where always giving the mean has ${figure(baseline)}`
      : `it is right on ${percent(performance.accuracy)} of the calibration data, where always naming one class gets ${percent(baseline)}`
  const { features } = model.description.input
  const cause = features
    ? `The column order may not be the network's: it is taken to be ${features.join(', ')}, and --features gives another. Or the`
    : "The inputs' scale, or the"
  yield `the network does worse than a constant: ${finding}. ${cause} labels may not be the network's.`
}

function* outlierWarnings(input: InputDescription, seen: Survey): Warnings {
  for (const feature of seen.least.values.keys()) {
    const { isText, isIgnored } = columnOf(input, feature)
    if (isText || isIgnored) continue
    const rising = sortedValues(seen, feature)
    const outer = Math.ceil(OUTER_SHARE * rising.length)
    const [low, high] = [rising[outer], rising[rising.length - 1 - outer]]
    for (const { values, names } of [seen.least, seen.greatest]) {
      const beyond = Math.max(low - values[feature], values[feature] - high)
      if (!(high > low && beyond > OUTLIER_SPANS * (high - low))) continue
      yield `${names[feature]} has ${figure(values[feature], 6)} in ${nameOf(input, feature)}, where nearly all rows lie ` +
        `between ${figure(low)} and ${figure(high)}. The ranges are planned to hold it, which costs every input ` +
        'precision. If it is a mistake, leave it out.'
    }
  }
}

function* precisionWarnings(
  { model, planned, calibration, trials, approximation }: Omit<PlanSummary, 'warnings'>,
  seen: Survey,
): Warnings {
  const { input, certificate, ending, multiLabel } = model.description
  const all = planned.flatMap((each) => [each, each.bulk ?? each])
  const cause = widestRange(input, seen)
  if (hidesScores(model.description)) {
    const loss = largest(all.map(({ expectedLoss = 0 }) => expectedLoss))
    const reason = approximation?.splitResolution
      ? "the trees' sharp splits magnify the noise of encryption. A lower --fidelity may lose fewer"
      : 'their top logits are close for so wide a range of logits. Leave outliers out of calibration, or train for a smaller spread'
    if (loss > NOTABLE_LOSS)
      yield `about ${percent(loss)} of inputs lose their ${certificate ? 'certificate' : 'class'}, because ${reason}.${cause}`
    return
  }
  const error = largest(all.map(({ resolution }) => resolution))
  const usual =
    isRegression(model.description) || ending || multiLabel
      ? deviationOf(trials.fitted.map(({ logits }) => logits[logits.length - 1]))
      : calibration.drawnLeads.toSorted((a, b) => a - b)[calibration.drawnLeads.length >> 1]
  if (!(usual > 0 && error > NOTABLE_ERROR * usual)) return
  const finding = `may move a score by ${figure(error)}, where scores usually differ by ${figure(usual)}.${cause}`
  demand(!cause || error < RUINOUS_ERROR * usual, `The scores would be noise: encryption ${finding}`)
  yield `encryption ${finding}`
}

/** A sentence on the feature whose range is furthest beyond its data, if any is far. */
function widestRange(input: InputDescription, { least, greatest }: Survey): string {
  const spanOf = (feature: number): number => greatest.values[feature] - least.values[feature]
  const rangeOf = (feature: number): number[] =>
    [input.min, input.max].map((bounds) => forFeature(bounds, feature))
  const wideningOf = (feature: number): number =>
    (rangeOf(feature)[1] - rangeOf(feature)[0]) / spanOf(feature)
  const varied = input.features ? [...least.values.keys()].filter((feature) => spanOf(feature) > 0) : []
  const feature = leastBy(varied, (each) => -wideningOf(each))
  if (feature === undefined || wideningOf(feature) < NOTABLE_WIDENING) return ''
  return (
    ` The input range of ${nameOf(input, feature)}, ${rangeOf(feature).join(' to ')}, is ${figure(wideningOf(feature))} ` +
    'times as wide as its data. Leave out --input-range, or give it for each column, as COLUMN=MIN:MAX.'
  )
}

function* sigmaWarnings({ model, stepless }: Omit<PlanSummary, 'warnings'>): Warnings {
  const { input, certificate } = model.description
  const remedy = (feature: number): string =>
    `so the certificate holds only for people with the same value in it. For a decision that does not depend on it, give ${input.features?.[feature]}=any.`
  for (const feature of stepless)
    yield `${nameOf(input, feature)} holds categories, and noise cannot turn one into another, ${remedy(feature)}`
  if (certificate?.noise.guarantee !== 'fairness') return
  for (const [feature, sigma] of certificate.noise.sigma.entries()) {
    const [limit, { step }] = [sigma * certificate.radius, columnOf(input, feature)]
    if (sigma === 0 || limit > step) continue
    yield `the σ of ${nameOf(input, feature)} covers no step between its values: it covers differences under ` +
      `${figure(limit)}, and they differ by at least ${figure(step)}, ${remedy(feature)}`
  }
}
