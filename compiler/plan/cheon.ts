// The paper's own argmax (its Algorithm 2), on the sign of Cheon, Kim and Kim (ASIACRYPT 2020). It is two-sided, so
// it is right only while the logits stay in their range and the top two differ by a gap.

import { probabilityAtLeast } from '../../common/statistics.js'
import { classCount } from '../graph/network.js'
import { evaluateComposite, seriesOfPowers } from '../math/chebyshev.js'
import { type Brief, rangeMargin } from './brief.js'
import type { Candidate } from './minimax.js'
import { bareComparison } from './recipes.js'

const F = oddSeries([315, -420, 378, -180, 35], 128)
const G = oddSeries([5850, -34974, 97015, -113492, 46623], 1024)

/** A sign counts as settled within this of 1. The second sign cleans up that much. */
const SIGN_TOLERANCE = 0.01
const CONFIDENCE = 0.999

export interface CheonConditions {
  readonly logitRange: readonly [number, number]
  readonly gap: number
  /** With 99.9% confidence, a noisy sample breaks a condition with at most this probability. */
  readonly violationBound: number
}

export function cheonCandidate(brief: Brief): Candidate & { conditions: CheonConditions } {
  const { calibration, network } = brief
  const [low, high] = calibration.logitRange
  const padding = ((high - low) * (rangeMargin(calibration) - 1)) / 2
  // Rescaling logits into [0, 1] divides their differences by the range's width.
  const range = high - low + 2 * padding
  const twoClasses = classCount(network) === 2
  const stages = twoClasses ? sign(3, 2) : sign(6, 1)
  const gap = settledFrom(stages) * range

  // The range was fitted to the calibration inputs, so one more is counted as outside it.
  const trials = calibration.drawnLeads.length + 1
  const kept = calibration.drawnLeads.filter((lead) => lead >= gap).length
  return {
    comparison: { ...bareComparison(brief, range), stages, ...(!twoClasses && { scoreStages: sign(2, 2) }) },
    resolution: gap,
    conditions: {
      logitRange: [low - padding, high + padding],
      gap,
      violationBound: 1 - probabilityAtLeast(kept, trials, 1 - CONFIDENCE),
    },
  }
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
