// Plans the paper's own argmax (its Algorithm 2). It is two-sided, so it is right only while the logits stay in their
// range and the top two differ by a gap. The gap is the finest that encryption's noise allows.

import type { CertificateSettings } from '../../common/models/description.js'
import { probabilityAtLeast, votesNeededFor } from '../../common/statistics.js'
import { largest } from '../../engine/math/vectors.js'
import { cheonSign, settledFrom } from '../circuits/cheon-sign.js'
import { classCount } from '../graph/network.js'
import type { Comparison } from '../passes/config.js'
import { demand } from '../settings.js'
import { percent } from '../summary/numbers.js'
import { Infeasible, unlessInfeasible } from './assemble.js'
import { overshoot, tieNoise } from './cheon-noise.js'
import { placeholderComparison } from './configure.js'
import { assertFits, chooseInputScale } from './plan.js'
import type { Profile } from './profiles.js'
import type { ModelSpec } from './spec.js'

/** Noise has long tails, and other keys and inputs have more, so the worst that was measured is multiplied by this. */
const SAFETY = 3
/** The errors of all votes together, of all signs in a score, and of a losing mask times 1 − k. Each must stay under ½. */
const MOST_ERROR = 0.25
/** The most repeats of g, which is the paper's own for MNIST. Noise stops the planner sooner. */
const MOST_TIMES_G = 6

type Signs = Pick<Comparison, 'stages' | 'scoreStages'>

/** The spec with its argmax planned, and a certificate that allows for it. Both hold on every profile that fits. */
export function withCheon(
  given: ModelSpec,
  certificate: CertificateSettings,
  profiles: readonly Profile[],
): ModelSpec {
  const [low, high] = given.calibration.logitRange
  // Rescaling logits into [0, 1] divides their differences by the width of their range.
  const spec = { ...given, calibration: { ...given.calibration, spread: high - low } }
  const bare = placeholderComparison(spec)
  const padding = (bare.range - (high - low)) / 2
  const logitRange = [low - padding, high + padding] as const

  const options = signsFor(classCount(spec.network), certificate.samples)
  const shallowest = { comparison: { ...bare, ...options[0].signs }, logitRange, gap: 0 }
  const fitting = profiles.filter(
    (profile) =>
      !(unlessInfeasible(() => assertFits({ ...spec, cheon: shallowest }, profile)) instanceof Infeasible),
  )
  if (fitting.length === 0) return { ...spec, cheon: shallowest }

  const noise =
    SAFETY *
    largest(fitting.map((profile) => chooseInputScale(spec, profile).error / bare.range + tieNoise(profile)))
  // Once a sign resolves the noise, no further stage could halve the gap.
  const { signs, resolution } =
    options.find((each) => each.resolution <= noise) ?? options[options.length - 1]
  const gap = (resolution + noise) * bare.range
  const charged = withViolationCharged(certificate, spec, gap)
  const maskError =
    SAFETY * largest(fitting.map((profile) => overshoot(profile, signs.scoreStages ?? signs.stages)))
  const squareMask = (charged.votesNeeded - 1) * maskError >= MOST_ERROR
  return {
    ...spec,
    certificate: charged,
    cheon: { comparison: { ...bare, ...signs, squareMask }, logitRange, gap },
  }
}

/**
 * The signs to choose from, by rising depth, each with the least difference that it settles without noise, as a share
 * of the range.
 */
function signsFor(classes: number, samples: number): { signs: Signs; resolution: number }[] {
  // A vote is half a sign.
  const voteTolerance = (2 * MOST_ERROR) / samples
  if (classes === 2) {
    // The paper's choice for Adult, which fits one round.
    const stages = cheonSign(3, 2)
    return [{ signs: { stages }, resolution: settledFrom(stages, voteTolerance) }]
  }
  const rivals = classes - 1
  const tolerance = MOST_ERROR / rivals
  // A score is scaled by 1 / (2 · rivals), and is then at least this far from 0.
  const margin = (1 - 2 * MOST_ERROR) / (2 * rivals)
  let timesG = 2
  while (settledFrom(cheonSign(timesG, 2), voteTolerance) > margin) timesG++
  const scoreStages = cheonSign(timesG, 2)
  // One f leaves g's dips too deep for many classes.
  const timesF = settledFrom(cheonSign(1, 1), tolerance) < 0.25 ? 1 : 2
  return Array.from({ length: MOST_TIMES_G }, (_, index) => {
    const stages = cheonSign(index + 1, timesF)
    return { signs: { stages, scoreStages }, resolution: settledFrom(stages, tolerance) }
  }).slice(2)
}

/**
 * A sample that breaks a condition may vote wrongly. So, as in the paper, the votes must show τ plus a bound on the
 * share of such samples. That bound takes half of α, and the test the other half.
 */
function withViolationCharged(
  certificate: CertificateSettings,
  { calibration }: ModelSpec,
  gap: number,
): CertificateSettings {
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
