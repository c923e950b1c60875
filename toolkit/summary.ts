// The plans in words, for a model owner who knows nothing about CKKS, and as figures for a program.

import { MAX_MODULUS_BITS, modulusBits } from '../common/ckks/parameters.js'
import type { CertificateSettings, PlanName } from '../common/models/description.js'
import { type PlanCost, planCost } from '../common/models/traffic.js'
import { activationsOf, type Graph } from '../engine/graph/graph.js'
import { inputWidth, layersOf, multipliesOf } from '../engine/graph/network.js'
import type { Planned, Planning } from '../engine/planner/index.js'
import type { Observations } from './calibration.js'
import type { Approximation } from './fidelity.js'

export interface PlanSummary extends Planning, Observations {
  readonly approximation?: Approximation
}

export interface PlanFigures extends PlanCost {
  readonly plan: PlanName
  readonly refreshes: number
  readonly depth: number
  readonly keySwitches: number
  readonly ringDegree: number
  readonly modulusBits: number
  readonly resolution: number
  readonly expectedLoss: number | null
}

type Row = readonly [heading: string, text: string]

const GUARANTEES = { l2: 'ℓ₂ robustness', l1: 'ℓ₁ robustness', fairness: 'individual fairness' }
const MOST_LISTED_LAYERS = 6
/** The paper allows this much for its two conditions, by raising τ from 0.75 to 0.76. */
const PAPER_VIOLATION_ALLOWANCE = 0.01

/** What `veil compile --json` prints. */
export function summaryFigures({
  model,
  planned,
  misfits,
  servable,
  calibration,
  approximation,
}: PlanSummary): object {
  const { name, version, certificate = null } = model.description
  const plans = planned.map(figuresOf)
  return {
    name,
    version,
    servable,
    certificate,
    calibrationInputs: calibration.inputs,
    activations: approximation ? { degrees: degreesOf(model.network), ...approximation } : null,
    plans,
    misfits,
  }
}

export function describePlans(summary: PlanSummary): string {
  const { model, planned, misfits, servable } = summary
  const { name, version, certificate } = model.description
  const sections: Row[][] = [
    [
      ['model', `${name}, version ${version}`],
      ['network', shapeOf(model.network)],
      ...approximationRows(summary),
      ...(certificate ? certificateRows(summary, certificate) : []),
    ],
    ...planned.map((each) => planRows(each, servable)),
    ...misfits.map(({ plan, reason }): Row[] => [[`no ${plan}`, reason]]),
  ]
  return sections
    .map((rows) => rows.map(([heading, text]) => `${heading.padEnd(14)}${text}`).join('\n'))
    .join('\n\n')
}

function shapeOf(network: Graph): string {
  const layers = layersOf(network)
  if (layers.length <= MOST_LISTED_LAYERS)
    return [inputWidth(network), ...layers.map(({ width }) => width)].join('-')
  return `${inputWidth(network)} inputs, ${layers.length} linear maps, ${figure(multipliesOf(network) / 1e6)} million multiplies`
}

function degreesOf(network: Graph): number[] {
  return activationsOf(network, 'chebyshev').map((activation) => activation.function.series.length - 1)
}

function approximationRows({ model, approximation }: PlanSummary): Row[] {
  if (!approximation) return []
  const { fidelity, wanted, logitError } = approximation
  const degrees = degreesOf(model.network)
  const distinct = [...new Set(degrees)].sort((a, b) => a - b).join(', ')
  // Rounded down, so that it never reads as all.
  const kept = `${Math.floor(Math.min(fidelity, 0.9999) * 1e4) / 100}%`
  const miss =
    fidelity < wanted ? `, short of the ${wanted} asked for: no higher degree fits between refreshes` : ''
  const answer = model.description.certificate ? 'A certificate is' : 'Scores are'
  return [
    [
      'activations',
      `${degrees.length} as polynomials of degree ${distinct}. ${answer} for this compiled network`,
    ],
    [
      'fidelity',
      `about ${kept} of inputs keep the original's class${miss}; logits moved by up to ${figure(logitError)}`,
    ],
  ]
}

function figuresOf({
  plan: { description, program },
  depth,
  resolution,
  expectedLoss,
}: Planned): PlanFigures {
  return {
    plan: description.plan,
    ...planCost(description),
    refreshes: description.refreshes.flat().length,
    depth,
    keySwitches: program.instructions.filter((instruction) => 'key' in instruction).length,
    ringDegree: description.encryption.ringDegree,
    modulusBits: modulusBits(description.encryption),
    resolution,
    expectedLoss: expectedLoss ?? null,
  }
}

function planRows(planned: Planned, servable: boolean): Row[] {
  const figures = figuresOf(planned)
  const { plan, rounds, refreshes } = figures
  const trips =
    refreshes === 0
      ? 'in one round'
      : `in ${rounds} rounds, with ${refreshes} ${refreshes === 1 ? 'refresh' : 'refreshes'} by the client`
  const sharing = plan === 'light' ? ', and shared by all light models' : ''
  const [largestRing, limit] = [...MAX_MODULUS_BITS].at(-1) ?? []
  const unservable: Row = [
    'not servable',
    `it would need the parameters and keys above, and a server runs at most ring degree ${largestRing} with ` +
      `${limit} bits. Evaluate it on the simulated back end, or compile with --argmax minimax.`,
  ]
  return [
    ['plan', plan],
    ['keys', `${size(figures.keyBytes)}, uploaded once by each client${sharing}`],
    ['prediction', `${size(figures.bytesSent)} up, ${size(figures.bytesReceived)} down, ${trips}`],
    errorRow(planned),
    ['depth', `${figures.depth} levels, ${figures.keySwitches} key switches`],
    [
      'parameters',
      `ring degree ${figures.ringDegree}, ${figures.modulusBits}-bit modulus${servable ? ', 128-bit security' : ''}`,
    ],
    ...(servable ? [] : [unservable]),
  ]
}

function errorRow({ cheon, expectedLoss, resolution }: Planned): Row {
  if (expectedLoss !== undefined) {
    return [
      'approximation',
      `about ${percent(expectedLoss)} of inputs lose their certificate, to leads under ${figure(resolution)}`,
    ]
  }
  if (!cheon)
    return ['answer', `scores with no certificate, which encryption moves by under ${figure(resolution)}`]
  const verdict = cheon.violationBound <= PAPER_VIOLATION_ALLOWANCE ? 'within' : 'over'
  return [
    'approximation',
    `two-sided: a sample breaks a condition with probability at most ${percent(cheon.violationBound)} ` +
      `(99.9% confidence), ${verdict} the paper's ${percent(PAPER_VIOLATION_ALLOWANCE)}`,
  ]
}

function certificateRows({ calibration, planned }: PlanSummary, certificate: CertificateSettings): Row[] {
  const [{ plan, cheon }] = planned
  const { noise, radius, votesNeeded, samples, tau, alpha } = certificate
  const certifiable =
    calibration.certifyingLeads.filter((lead) => lead > 0).length / calibration.certifyingLeads.length
  const rows: Row[] = [
    ['certificate', `${GUARANTEES[noise.guarantee]}, radius ${radius.toFixed(4)}`],
    ['test', `${votesNeeded} of ${samples} votes, for τ ${tau} and α ${alpha}`],
    [
      'calibration',
      `${calibration.inputs} inputs, of which about ${percent(certifiable)} certify in exact arithmetic`,
    ],
    [
      'range',
      `logits may differ by ${figure(plan.range ?? 0)}; the most seen was ${figure(calibration.spread)}`,
    ],
  ]
  if (!cheon) return rows
  return [
    ...rows,
    [
      'conditions',
      `logits from ${cheon.logitRange.map(figure).join(' to ')}, the top two ${figure(cheon.gap)} apart`,
    ],
  ]
}

function figure(value: number): string {
  return String(Number(value.toPrecision(3)))
}

function percent(share: number): string {
  return `${figure(100 * share)}%`
}

function size(bytes: number): string {
  return bytes < 1e9 ? `${figure(bytes / 1e6)} MB` : `${figure(bytes / 1e9)} GB`
}
