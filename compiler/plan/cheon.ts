// The paper's own argmax (its Algorithm 2), on the sign of Cheon, Kim and Kim (ASIACRYPT 2020). It is two-sided, so
// it is right only while the logits stay in their range and the top two differ by a gap.

import type { CertificateSettings } from '../../common/models/description.js'
import { probabilityAtLeast, votesNeededFor } from '../../common/statistics.js'
import type { Graph } from '../graph/graph.js'
import { classCount } from '../graph/network.js'
import { evaluateComposite, seriesOfPowers } from '../math/chebyshev.js'
import { demand } from '../settings.js'
import { percent } from '../summary/numbers.js'
import type { Candidate } from './comparison.js'
import { placeholderComparison } from './configure.js'
import { type Calibration, type ModelSpec, rangeMargin } from './spec.js'

const F = oddSeries([315, -420, 378, -180, 35], 128)
const G = oddSeries([5850, -34974, 97015, -113492, 46623], 1024)

/** A sign counts as settled within this of 1. The second sign cleans up that much. */
const SIGN_TOLERANCE = 0.01

export interface CheonConditions {
  readonly logitRange: readonly [number, number]
  readonly gap: number
}

function conditionsOf(network: Graph, calibration: Calibration): CheonConditions & { stages: number[][] } {
  const [low, high] = calibration.logitRange
  const padding = ((high - low) * (rangeMargin(calibration) - 1)) / 2
  const stages = classCount(network) === 2 ? sign(3, 2) : sign(6, 1)
  // Rescaling logits into [0, 1] divides their differences by the range's width.
  const gap = settledFrom(stages) * (high - low + 2 * padding)
  return { logitRange: [low - padding, high + padding], gap, stages }
}

export function cheonCandidate(spec: ModelSpec): Candidate & { conditions: CheonConditions } {
  const { stages, ...conditions } = conditionsOf(spec.network, spec.calibration)
  const [low, high] = conditions.logitRange
  const scoreStages = classCount(spec.network) > 2 && { scoreStages: sign(2, 2) }
  return {
    comparison: { ...placeholderComparison(spec, high - low), stages, ...scoreStages },
    resolution: conditions.gap,
    conditions,
  }
}

/**
 * A sample that breaks a condition may vote wrongly. So, as in the paper, the votes must show τ plus a bound on the
 * share of such samples. That bound takes half of α, and the test the other half.
 */
export function withViolationCharged(
  certificate: CertificateSettings,
  network: Graph,
  calibration: Calibration,
): CertificateSettings {
  if (certificate.argmax !== 'cheon') return certificate
  const { gap } = conditionsOf(network, calibration)
  const { samples, tau, alpha } = certificate
  // The range was fitted to the calibration inputs, so one more is counted as outside it.
  const trials = calibration.drawnLeads.length + 1
  const kept = calibration.drawnLeads.filter((lead) => lead >= gap).length
  const violation = 1 - probabilityAtLeast(kept, trials, alpha / 2)
  const needed = votesNeededFor({ ...certificate, violation })
  demand(
    needed <= samples,
    `Under --argmax cheon up to ${percent(violation)} of samples may vote wrongly, and then ${samples} samples cannot ` +
      `certify at τ ${tau}. Use more calibration inputs, more --samples, or --argmax minimax.`,
  )
  return { ...certificate, violation, votesNeeded: needed }
}

function oddSeries(numerators: readonly number[], denominator: number): number[] {
  return [...seriesOfPowers(numerators.flatMap((numerator) => [0, numerator / denominator]))]
}

function sign(timesG: number, timesF: number): number[][] {
  return [...new Array(timesG).fill(G), ...new Array(timesF).fill(F)]
}

/** The least x from which the sign stays settled. */
function settledFrom(stages: readonly number[][]): number {
  let x = 1
  while (Math.abs(evaluateComposite(stages, x * 0.99) - 1) <= SIGN_TOLERANCE) x *= 0.99
  return x
}
