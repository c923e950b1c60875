// The calibration pass, which watches the network on the owner's data. The survey has seen every input once without
// noise. Noise costs far more, so it is tried on a fair sample and on the most extreme inputs. Each of these has a
// budget, past which a large network sees fewer inputs.

import { encodeRow } from '../../common/models/columns.js'
import {
  type CertificateSettings,
  featureCount,
  type InputDescription,
} from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { drawNoise, serverNoiseOf } from '../../common/models/noise.js'
import { classOf } from '../../common/models/verdict.js'
import { seededRandom } from '../../engine/math/random.js'
import { largest, mean, spaced } from '../../engine/math/vectors.js'
import { magnitudesOf } from '../fit/domain.js'
import { boxOf } from '../fit/proof.js'
import type { Box, Extent } from '../graph/bounds.js'
import { leadOf, spreadOf } from '../graph/exact.js'
import { activationsOf, type Node } from '../graph/graph.js'
import type { PlainNetwork } from '../graph/network.js'
import { needsApproximation, type Ranges } from '../passes/approximate.js'
import type { Calibration } from '../plan/spec.js'
import { demand } from '../settings.js'
import { GROUP_COPIES } from './copies.js'
import { extremeValues, visitCorners } from './corners.js'
import { Observer } from './observer.js'
import { EXTREME_COUNT, type Survey } from './survey.js'
import { fittedRows, type Trials, trialsOf } from './trials.js'

/** This many draws of noise are made once, and shared between inputs. */
const DRAW_COUNT = 1024
/** The most draws that one input of the fair sample is tried with. */
const DRAWS_PER_INPUT = 256
const PROBE_COUNT = 12
const ROW_COUNT = 256
/** A flat input with no names is taken for a table up to this many features. */
const WIDEST_UNNAMED_TABLE = 128

export interface Observations {
  readonly calibration: Calibration
  readonly ranges: Ranges
  readonly trials: Trials
}

export interface Calibrated {
  /** What the data shows. */
  readonly typical: Observations
  /** For a table: what the data and the corners of its input range show together, and that range. */
  readonly whole?: Observations
  readonly box?: Box
  /** The gaps around each tree split, measured without the held-out rows. */
  readonly fittedGaps: Ranges['gaps']
}

interface Leads {
  readonly certifying: number
  readonly drawn: number
  readonly means: Float64Array
}

/**
 * Measures the ranges and leads that fitting and planning need. `detects` marks an anomaly detector, which is planned
 * for the corners of its input range as a table is.
 */
export function calibrate(
  observer: Observer,
  seen: Survey,
  input: InputDescription,
  certificate: CertificateSettings | undefined,
  { detects, onProgress }: { detects?: boolean; onProgress?: (done: number, total: number) => void } = {},
): Calibrated {
  const { network, affordable, affordableCopies } = observer
  const [sample, extremes] = [seen.sample, seen.extremes].map((data) =>
    data.map((datum) => encodeRow(input, datum.input)),
  )
  const hasSteps = observer.gaps.size > 0
  const isNarrow = isFlat(input.shape) && featureCount(input.shape) <= WIDEST_UNNAMED_TABLE
  const isTable =
    detects || hasSteps || input.features || input.columns || (isNarrow && needsApproximation(network.graph))
  const silence = new Float64Array(0)
  const added = serverNoiseOf(certificate)
  const noise = added
    ? [...drawNoise(added, featureCount(input.shape), DRAW_COUNT, seededRandom('calibration noise'))]
    : [silence]
  const draws = noise.map((draw) => network.perturbation(draw))

  const drawsForEach = draws.slice(0, Math.ceil(affordableCopies / 4 / EXTREME_COUNT))
  for (const extreme of added ? extremes : []) observer.copies(extreme, drawsForEach)
  let roughest = { input: extremes[0], spread: 0 }
  for (const row of isTable ? pushedToBounds(seen, input) : []) {
    const spread = spreadOf(observer.copies(row, draws.slice(0, DRAWS_PER_INPUT / 8))[0])
    if (spread > roughest.spread) roughest = { input: row, spread }
  }

  const trials = trialsOf(observer, sample, input, added ? noise : [])
  const leads = certificate
    ? added
      ? noisyLeads(observer, sample, draws, certificate, onProgress)
      : groupLeads(observer, seen, input, certificate)
    : [...trials.fitted, ...trials.heldOut].map(({ logits }) => {
        const lead = leadOf(logits, classOf(logits))
        return { certifying: lead, drawn: lead, means: logits }
      })
  const fitting = new Observer(network.graph, observer.runner)
  for (const row of hasSteps ? fittedRows(sample) : []) fitting.ofData(row)
  const fittedGaps = fitting.gaps

  const { extents, gaps, spread } = observer
  demand(
    !certificate || spread > 0,
    'The network gives every class the same logit on all calibration inputs.',
  )
  const inputs = Math.min(seen.count, affordable)
  const calibration: Calibration = {
    inputs,
    magnitudes: activationsOf(network.graph, 'powers').map(({ operands }) =>
      magnitudesOf(extents.get(operands[0]) as Extent),
    ),
    spread,
    logitRange: [observer.lowest, observer.highest],
    certifyingLeads: leads.map(({ certifying }) => certifying),
    meanLogits: leads.map(({ means }) => means),
    drawnLeads: leads.map(({ drawn }) => drawn),
    probes: [extremes[0], ...sample.slice(0, PROBE_COUNT / 2), roughest.input, ...extremes.slice(1)].slice(
      0,
      PROBE_COUNT,
    ),
    rows: spaced(sample, ROW_COUNT),
  }
  const usual = marginsOf(network, hasSteps ? calibration.rows : [])
  const ranges = { extents, gaps, usual, margin: 1.25 + 8 / Math.sqrt(inputs) }
  if (!isTable) {
    const margin = Math.max(ranges.margin, observer.margin.measured())
    return { typical: { trials, ranges: { ...ranges, margin }, calibration }, fittedGaps }
  }

  const before = new Map(Array.from(extents, ([map, extent]) => [map, structuredClone(extent)]))
  const corners = visitCorners(observer, input)
  const widest = largest(corners.flatMap((row) => observer.copies(row, drawsForEach)).map(spreadOf))
  const corner = { input: corners[0], spread: widest }
  return {
    box: boxOf(network.graph, input, added),
    fittedGaps,
    typical: { trials, ranges: { ...ranges, extents: before }, calibration },
    whole: {
      trials,
      ranges,
      calibration: { ...calibration, logitRange: [observer.lowest, observer.highest], corner },
    },
  }
}

/**
 * For some inputs, measures the lead that just enough noisy copies have for a certificate, and the lead of one copy.
 */
function noisyLeads(
  observer: Observer,
  sample: readonly Float32Array[],
  draws: readonly Float64Array[],
  certificate: CertificateSettings,
  onProgress?: (done: number, total: number) => void,
): Leads[] {
  const tries = Math.min(certificate.samples, DRAWS_PER_INPUT)
  const rows = spaced(sample, observer.affordableCopies / tries)
  return rows.map((row, index) => {
    const own = Array.from({ length: tries }, (_, draw) => draws[(index * (tries + 1) + draw) % draws.length])
    const voters = observer.copies(row, own)
    onProgress?.(index + 1, rows.length)
    return leadsOf(voters, certificate)
  })
}

/** Like `noisyLeads`, where the data came with its noisy copies. */
function groupLeads(
  observer: Observer,
  { groups }: Survey,
  input: InputDescription,
  certificate: CertificateSettings,
): Leads[] {
  demand(groups.length > 0, `No calibration input has ${GROUP_COPIES} noisy copies.`)
  return spaced(groups, observer.affordable / GROUP_COPIES).map((copies) =>
    leadsOf(
      copies.map((copy) => observer.logits(encodeRow(input, copy))),
      certificate,
    ),
  )
}

function leadsOf(voters: readonly Float64Array[], { samples, votesNeeded }: CertificateSettings): Leads {
  const means = mean(voters)
  const top = classOf(means)
  const falling = voters.map((logits) => leadOf(logits, top)).sort((a, b) => b - a)
  const rank = Math.ceil((voters.length * votesNeeded) / samples) - 1
  return { certifying: falling[rank], drawn: leadOf(voters[0], classOf(voters[0])), means }
}

/** A table's rare values are valid too, so some rows are also tried with one feature at a time at each of its extremes. */
function* pushedToBounds({ extremes, sample }: Survey, input: InputDescription): Generator<Float32Array> {
  const choices = extremeValues(input)
  for (const { input: row } of [...extremes, ...sample.slice(0, EXTREME_COUNT)]) {
    for (const [feature, values] of choices.entries()) {
      for (const value of values) yield encodeRow(input, row.with(feature, value))
    }
  }
}

/** For each layer of tree splits, the margins that it reads for each of these rows. */
function marginsOf(network: PlainNetwork, rows: readonly Float32Array[]): Ranges['usual'] {
  const steps = activationsOf(network.graph, 'step')
  const margins = new Map<Node, Float64Array[]>(steps.map(({ operands }) => [operands[0], []]))
  for (const row of rows) network.logits(row, (map, given) => margins.get(map)?.push(given))
  return margins
}
