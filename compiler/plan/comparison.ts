// Plans the one-sided comparison of all pairs: a tie or a loss gives 0, so approximation can lose a vote but not invent one.

import type { CertificateSettings } from '../../common/models/description.js'
import { designSign } from '../circuits/sign.js'
import { classCount } from '../graph/network.js'
import type { Comparison } from '../passes/config.js'
import { placeholderComparison } from './configure.js'
import { stepError } from './measure.js'
import type { Profile } from './profiles.js'
import type { ModelSpec } from './spec.js'
import { hasSteps } from './threshold-probes.js'

/**
 * The degrees of the sign's stages, by rising depth. With fewer stages, a logit just outside the range would distort
 * votes and not ruin the result.
 */
const DEGREES = [
  [13, 13, 5, 13],
  [13, 13, 13, 13],
  [13, 13, 13, 13, 5],
  [13, 13, 13, 13, 13],
]
/** All the votes' errors together. It is under ½, so that rounding never adds a vote, and leaves room for noise. */
const COUNT_ERROR = 0.3
/** A losing mask times a loser's 1 − k must round to 0. */
const MASK_ERROR = 0.25
/** Noise has long tails, so the worst that was measured is multiplied by these, at a tie and in a mask. */
export const TIE_SAFETY = 1.5
const MASK_SAFETY = 4
/** The worst noise among some 10⁵ slots, in standard deviations. */
const WORST_IN_DEVIATIONS = 4.5
/** The worst noise, as a share of the range, whose imaginary part the shallowest comparison still damps. */
const BEARABLE_NOISE = 3e-4
/** The most that the range is widened to bear noise. Past this, few inputs would have a lead that counts. */
const MOST_WIDENING = 100
const ENOUGH_CLOSE_CALLS = 30

export interface Candidate {
  readonly comparison: Comparison
  /** Leads smaller than this, in logits, may lose their vote. */
  readonly resolution: number
  /** The share of inputs that are expected to lose their certificate to that. */
  readonly expectedLoss?: number
}

/** Sound comparisons, from the shallowest to the finest. `differenceError` is the noise on a difference, in logits. */
export function* minimaxCandidates(
  spec: ModelSpec,
  certificate: CertificateSettings,
  profile: Profile,
  differenceError: number,
): Generator<Candidate> {
  const { network } = spec
  const { samples, votesNeeded } = certificate
  const rivals = classCount(network) - 1
  const { range } = placeholderComparison(spec)
  // Noise is a share of the range, so a wider one bears more, and resolves less.
  const widening = Math.min(MOST_WIDENING, Math.max(1, differenceError / range / BEARABLE_NOISE))
  const bare = placeholderComparison(spec, hasSteps(spec) ? widening * range : range)
  const tieRoom = (TIE_SAFETY * differenceError) / bare.range
  const tolerance = Math.min(COUNT_ERROR / rivals, MASK_ERROR / 2) / samples

  for (const degrees of DEGREES) {
    // A step is half a sign.
    const sign = designSign(degrees, 2 * tolerance)
    const shift = sign.resolution + tieRoom
    const measured = stepError(profile, sign, shift, differenceError / bare.range / WORST_IN_DEVIATIONS)
    const maskError = tolerance + MASK_SAFETY * Math.max(0, measured - tolerance)
    const squareMask = (votesNeeded - 1) * maskError >= MASK_ERROR
    if ((votesNeeded - 1) * maskError ** 2 >= MASK_ERROR) continue
    const gain = (sign.edge - shift) / bare.range
    const stages = sign.stages.map((stage) => [...stage])
    const maskGain = (1 + Math.max(measured, tolerance)) ** -rivals
    yield {
      comparison: { ...bare, gain, shift, stages, squareMask, maskGain },
      resolution: (shift + sign.resolution) / gain,
      // A vote is half lost at the shift.
      expectedLoss: shareUnder(spec, shift / gain),
    }
  }
}

/** The share of calibration inputs that certify by a lead under this, in logits. */
export function shareUnder({ calibration }: ModelSpec, halfLost: number): number {
  const { certifyingLeads: leads } = calibration
  const within = (band: number): number => leads.filter((lead) => lead > 0 && lead < band * halfLost).length
  // Where too few are that close to be counted, their density is taken from a wider band.
  const band = [1, 2, 4].find((width) => within(width) >= ENOUGH_CLOSE_CALLS) ?? 8
  return within(band) / band / leads.length
}
