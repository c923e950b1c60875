// The plans in words, for a model owner who knows nothing about CKKS.

import { copyCount } from '../../common/models/copies.js'
import {
  type CertificateSettings,
  type InputDescription,
  isRegression,
} from '../../common/models/description.js'
import type { Performance } from '../calibrate/performance.js'
import { activationsOf, nodesOf } from '../graph/graph.js'
import { compositesOf, inputWidth, layersOf, multipliesOf } from '../graph/network.js'
import { tokensOf } from '../graph/tokens.js'
import type { Planned } from '../plan/plan.js'
import { figure, formatRadius, percent } from './numbers.js'
import { degreesOf, figuresOf, type PlanFigures, type PlanSummary } from './summary.js'
import { describeValueError } from './values.js'

type Row = readonly [heading: string, text: string]

const GUARANTEES = {
  l2: 'robustness to any change of the input whose ℓ₂ length is under',
  l1: 'robustness to any change of the input whose ℓ₁ length is under',
  fairness: "individual fairness, among people whose distance in units of each feature's σ is under",
}
const RANGES = {
  proven: 'proven: no row within the input range can take a layer past its polynomial',
  guarded:
    'guarded: an input that takes a layer far past what calibration saw gets an error, not a wrong answer',
}
const ASSUMPTIONS = {
  usual: 'nothing beyond the usual security of this encryption',
  further: "that the light plan's refreshes leak nothing to a server that cheats (see docs/security.md)",
}
const MOST_LISTED_LAYERS = 6

export function describePlans(summary: PlanSummary): string {
  const { model, planned, misfits } = summary
  const { name, version, certificate } = model.description
  const sections: Row[][] = [
    [
      ['model', `${name}, version ${version}`],
      ['network', shapeOf(model)],
      ...outputRows(summary),
      ...performanceRows(summary),
      ...anomalyRows(summary),
      ...approximationRows(summary),
      ...(certificate ? certificateRows(summary, certificate) : []),
    ],
    ...planned.map((each) => planRows(each, summary)),
    ...misfits.map(({ plan, reason }): Row[] => [[`no ${plan}`, reason]]),
  ]
  return sections
    .map((rows) => rows.map(([heading, text]) => `${heading.padEnd(14)}${text}`).join('\n'))
    .join('\n\n')
}

function shapeOf({ original, network }: PlanSummary['model']): string {
  if (activationsOf(original, 'step').length > 0)
    return `trees, with ${inputWidth(network)} inputs and ${network.width} ${network.width === 1 ? 'output' : 'outputs'}`
  const layers = layersOf(network)
  if (layers.length <= MOST_LISTED_LAYERS)
    return `${inputWidth(network)} inputs, then ${layers.length === 1 ? 'a layer' : 'layers'} of width ${layers.map(({ width }) => width).join(', ')}`
  return `${inputWidth(network)} inputs, ${layers.length} linear layers, ${figure(multipliesOf(network) / 1e6)} million multiplies`
}

function outputRows({ model: { description }, isCutAtHalf }: PlanSummary): Row[] {
  const { ending, link, multiLabel, labels, result } = description
  const rows: Row[] = multiLabel ? [['tags', `${labels.length}, of which any number may apply`]] : []
  if (isCutAtHalf) rows.push(['output', `a probability: the class is ${labels[1]} where it is over ½`])
  if (!ending) return rows
  if (ending.formula.length === 0)
    return [['scales', 'each target is scaled to its own spread, so that small ones keep their digits']]
  const { length } = result.slots
  const made = isRegression(description) ? 'values' : link === 'identity' ? 'probabilities' : 'scores'
  const from = `${length} raw ${length === 1 ? 'score' : 'scores'}`
  return [
    ...rows,
    [
      'ending',
      `the client decrypts ${from}, and makes ${made} with the model's last steps, which are public`,
    ],
  ]
}

/** Words an error in the scores that the server computes. For a regression it is in the values' units. */
function errorIn({ model: { description }, trials }: PlanSummary, error: number): string {
  if (isRegression(description)) return describeValueError(description, trials.fitted, error)
  return `${figure(error)}${description.ending ? " before the client's last steps" : ''}`
}

function performanceRows({ performance, performanceIgnoring, model }: PlanSummary): Row[] {
  const { features = [], columns = [] } = model.description.input
  const ignored = features.filter((_, feature) => columns[feature]?.isIgnored)
  const scoreOf = (each: Performance): string => ('rmse' in each ? figure(each.rmse) : percent(each.accuracy))
  const tried = `${model.description.certificate?.drawnByClient ? 'noisy copies of ' : ''}calibration inputs`
  const rows: Row[] = []
  if (performance) {
    const measure = 'rmse' in performance ? 'error (RMS)' : 'accuracy'
    rows.push([
      measure,
      `${scoreOf(performance)} on ${performance.inputs} ${tried}, for the original network`,
    ])
  }
  if (ignored.length > 0) {
    const cost = performanceIgnoring ? `; accuracy is then ${scoreOf(performanceIgnoring)}` : ''
    rows.push(['ignores', `${ignored.join(', ')}, which clients never send${cost}`])
  }
  return rows
}

function anomalyRows({ anomalySpans }: PlanSummary): Row[] {
  if (anomalySpans === undefined) return []
  const range = anomalySpans
    ? `each column may go ${anomalySpans} times its data's span past either end`
    : 'its input ranges are as usual or as stated, so far outliers are refused'
  return [['anomalies', `the network acts as an anomaly detector: ${range}`]]
}

function approximationRows(summary: PlanSummary): Row[] {
  const { model, approximation } = summary
  if (!approximation) return []
  const { fidelity, inputs, logitError, errorBound, ranges, splitResolution } = approximation
  const { certificate, revealsClass } = model.description
  const answer = certificate ? 'A certificate is' : revealsClass ? 'The class is' : 'Scores are'
  const [heading, made] = splitResolution
    ? [
        'splits',
        `a value nearer to a threshold than 1/${Math.floor(1 / splitResolution)} of its column's range may get a mix of both branches`,
      ]
    : ['activations', activationsIn(model)]
  const tried =
    inputs > 0 ? `${inputs} held-out calibration inputs` : 'the calibration inputs, too few to hold any out,'
  const [output, effect] = isRegression(model.description)
    ? ['value', `values of ${tried} move by ${percent(1 - fidelity)} of their standard deviation on average`]
    : // Rounded down, so that only all reads as all.
      ['logit', `${Math.floor(fidelity * 1e4) / 100}% of ${tried} keep the original's answer`]
  const bound =
    errorBound === undefined ? '' : `. Allow ${errorIn(summary, errorBound)} for inputs unlike those`
  return [
    [heading, `${made}. ${answer} for this compiled network`],
    ...(ranges ? [['inner ranges', RANGES[ranges]] as const] : []),
    ['fidelity', effect],
    [
      'error',
      `the polynomials moved a ${output} by up to ${errorIn(summary, logitError)} on calibration inputs${bound}`,
    ],
  ]
}

function activationsIn({ original, network }: PlanSummary['model']): string {
  const distinct = [...new Set(degreesOf(network))].sort((a, b) => a - b).join(', ')
  const composites = compositesOf(network).length
  const composed = composites > 0 ? ` (${composites} of them several polynomials in a row)` : ''
  const countOf = (kind: string): number => nodesOf(original).filter((each) => each.kind === kind).length
  const others = tokensOf(original)
    ? `, and ${countOf('attention')} softmaxes and ${countOf('normalise')} norms,`
    : ''
  return `${activationsOf(original, 'formula').length}${others} replaced by polynomials of degree ${distinct}${composed}`
}

function planRows(planned: Planned, summary: PlanSummary): Row[] {
  const figures = figuresOf(planned)
  const { plan, rounds, refreshes } = figures
  const trips =
    refreshes === 0
      ? 'in one round trip'
      : `in ${rounds} round trips, for ${refreshes} ${refreshes === 1 ? 'refresh' : 'refreshes'} (the client re-encrypts masked values)`
  const sharing = plan === 'light' ? ' and shared by all models on this plan' : ''
  return [
    ['plan', plan === summary.model.description.plan ? `${plan}, the default` : plan],
    ['keys', `${size(figures.keyBytes)}, uploaded once by each client${sharing}`],
    ['prediction', `${size(figures.bytesSent)} up, ${size(figures.bytesReceived)} down, ${trips}`],
    ...bulkRows(figures),
    errorRow(planned, summary),
    ...cornerRows(figures),
    [
      'encryption',
      `128-bit security (CKKS, ring degree ${figures.ringDegree}, ${figures.modulusBits}-bit modulus, depth ${figures.depth}, ${figures.keySwitches} key switches)`,
    ],
    ['assumes', plan === 'light' ? ASSUMPTIONS.further : ASSUMPTIONS.usual],
  ]
}

function bulkRows({ bulk }: PlanFigures): Row[] {
  if (!bulk) return []
  const each = figure((bulk.bytesSent + bulk.bytesReceived) / bulk.rows / 1000)
  return [
    [
      'in bulk',
      `up to ${bulk.rows} inputs in a call, at ${each} kB each, with ${size(bulk.keyBytes)} of keys`,
    ],
  ]
}

function cornerRows({ coversCorners }: PlanFigures): Row[] {
  if (coversCorners === null) return []
  const reach = coversCorners
    ? 'planned for, up to the most extreme that a search of the input range found'
    : 'a row that is extreme in several columns at once may get no answer. A narrower --input-range may help'
  return [['extreme rows', reach]]
}

/** The row on errors, for the worse of the plan and its bulk form. */
function errorRow(planned: Planned, summary: PlanSummary): Row {
  const { cheon, bulk = planned } = planned
  const resolution = Math.max(planned.resolution, bulk.resolution)
  const expectedLoss =
    planned.expectedLoss === undefined ? undefined : Math.max(planned.expectedLoss, bulk.expectedLoss ?? 0)
  if (planned.plan.description.revealsClass) {
    const close = `about ${percent(expectedLoss ?? 0)} of inputs abstain, since their top two logits are under ${figure(resolution)} apart`
    return ['answer', `the class alone, with no certificate; ${close}`]
  }
  if (expectedLoss !== undefined) {
    return [
      'close calls',
      `about ${percent(expectedLoss)} of inputs lose their certificate, since logits under ${figure(resolution)} apart give no vote`,
    ]
  }
  if (!cheon) {
    const what = isRegression(planned.plan.description) ? 'values' : 'scores with no certificate'
    const unless = summary.approximation?.splitResolution ? ', unless they mix two branches' : ''
    return ['answer', `${what}, which encryption moves by under ${errorIn(summary, resolution)}${unless}`]
  }
  const { violation = 0 } = planned.plan.description.certificate ?? {}
  return [
    'close calls',
    `a noisy copy breaks the conditions, and may vote wrongly, with probability at most ${percent(violation)}. The votes needed allow for that`,
  ]
}

function certificateRows(
  { calibration, planned, model }: PlanSummary,
  certificate: CertificateSettings,
): Row[] {
  const [{ plan, cheon }] = planned
  const { noise, radius, votesNeeded, samples, tau, alpha } = certificate
  const certifiable =
    calibration.certifyingLeads.filter((lead) => lead > 0).length / calibration.certifyingLeads.length
  const rows: Row[] = [
    ['certificate', `${GUARANTEES[noise.guarantee]} ${formatRadius(radius)}`],
    ...(certificate.drawnByClient ? [copiesRow(certificate, model.description.input)] : []),
    [
      'voting',
      `noisy copies of an input vote, and ${votesNeeded} of ${samples} votes certify a class (--tau ${tau}, --alpha ${alpha})`,
    ],
    [
      'calibration',
      `about ${percent(certifiable)} of ${calibration.inputs} inputs would be certified without encryption, and any others would abstain`,
    ],
    [
      'logit range',
      `planned for logits up to ${figure(plan.range ?? 0)} apart, where calibration saw up to ${figure(calibration.spread)}`,
    ],
  ]
  if (!cheon) return rows
  return [
    ...rows,
    [
      'conditions',
      `a vote is right if logits lie from ${cheon.logitRange.map((bound) => figure(bound)).join(' to ')}, and the top two are ${figure(cheon.gap)} apart`,
    ],
  ]
}

function copiesRow(certificate: CertificateSettings, { encoder }: InputDescription): Row {
  const where =
    encoder?.kind === 'image'
      ? 'pixels from 0 to 1, once resized and cropped and before any --mean and --std'
      : "the encoder's input"
  return [
    'noise',
    `the client adds it to ${where}, and sends ${copyCount({ certificate })} noisy copies. The radius is in those units`,
  ]
}

function size(bytes: number): string {
  if (bytes < 1e6) return `${figure(bytes / 1e3)} kB`
  return bytes < 1e9 ? `${figure(bytes / 1e6)} MB` : `${figure(bytes / 1e9)} GB`
}
