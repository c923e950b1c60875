// Plans the verdict against the preselected class's rivals. It is one-sided: a tie or a loss counts as half a loss or
// more, where the threshold is 0, so approximation can lose a vote but not invent one.

import type { CertificateSettings } from '../../common/models/description.js'
import { classOf } from '../../common/models/verdict.js'
import { sum } from '../../engine/math/vectors.js'
import { LOGIT_GAIN } from '../circuits/rivals.js'
import type { Sign } from '../circuits/sign.js'
import { applyThreshold } from '../circuits/threshold.js'
import type { Rivalry } from '../passes/config.js'
import { cellsOf } from '../passes/lay-out.js'
import { baseConfig } from './assemble.js'
import { type Candidate, shareUnder, TIE_SAFETY } from './comparison.js'
import { placeholderComparison } from './configure.js'
import { firstWhere, LOSS_ERROR, lossAt, MASK_SHAPES, signFor, thresholdFor, VOTE_SHAPES } from './losses.js'
import { leadError } from './measure.js'
import type { Profile } from './profiles.js'
import type { ModelSpec } from './spec.js'

/**
 * The degrees of the sign's stages, by rising cost. The seven levels between two small refreshes hold degrees 13 and 5,
 * or 125. Under that, a difference just outside the range would distort the mask and not ruin the result.
 */
const PAIR_DEGREES = [[125], [13, 5, 13, 5], [13, 13, 13, 13]]
const LEAD_DEGREES = [
  [13, 5, 13, 5],
  [125, 13, 5],
  [13, 13, 13, 13],
]

/** All the votes' errors together, either way. With the result's own noise, it still rounds to nothing. */
const COUNT_ERROR = 0.2
/** The most that what the mask leaks to other classes moves a lead, as a share of the range. */
const LEAK_ERROR = 6e-5
/** A mask under 1 only shortens the leads, so its root may droop this far. */
const MASK_DROOP = 0.03
/** The share of inputs that may lose their certificate to preselection, before a finer one is taken. */
const ACCEPTABLE_PRESELECTION_LOSS = 0.002

/** Sound comparisons, from the cheapest to the finest. `differenceError` is the noise on a difference, in logits. */
export function* rivalryCandidates(
  spec: ModelSpec,
  { samples }: CertificateSettings,
  profile: Profile,
  differenceError: number,
): Generator<Candidate> {
  const classes = spec.network.width
  const bare = placeholderComparison(spec)
  const { range } = bare
  const voters = { width: classes, samples: { draws: 'voting', count: samples, afterMean: false } } as const
  const { batches } = cellsOf(voters, baseConfig(spec, profile, { inputScale: 1, comparison: bare }))
  // Empty cells are counted too.
  const cells = sum(batches.map(({ count }) => count))
  const droop = COUNT_ERROR / samples
  const vote = thresholdFor(classes, VOTE_SHAPES, LOSS_ERROR.leads, { leak: COUNT_ERROR / cells, droop })
  // A lead adds up the mask's slots over two cells, and the mask is this threshold's square.
  const leak = Math.sqrt(LEAK_ERROR / (2 * classes))
  const mask = thresholdFor(classes, MASK_SHAPES, LOSS_ERROR.pairs, { leak, droop: MASK_DROOP })
  if (!vote || !mask) return
  // With room for as much again, from the refresh that comes between the logits and their comparison.
  const noise = (Math.SQRT2 * differenceError) / range
  const shift = LEAK_ERROR + TIE_SAFETY * Math.hypot(noise, leadError(profile, classes))
  // Preselection's draws add the noise of their mean, and it can afford to be coarse.
  const pairShift = 2 * shift + (TIE_SAFETY * LOGIT_GAIN * noise) / 2
  const gainOf = ({ edge }: Sign, own: number): number => (edge - own) / range
  if (2 * shift >= 1) return

  for (const degrees of LEAD_DEGREES) {
    const sign = signFor(classes, degrees, LOSS_ERROR.leads)
    const gain = gainOf(sign, shift)
    const leadFor = (share: number): number =>
      (shift + firstWhere((lead) => applyThreshold(vote, lossAt(sign.stages, lead)) >= share)) / gain
    const halfLost = leadFor(0.5)

    let preselection: { rivalry: Rivalry; loss: number } | undefined
    for (const pairDegrees of PAIR_DEGREES) {
      const pairSign = signFor(classes, pairDegrees, LOSS_ERROR.pairs)
      const pairGain = gainOf(pairSign, pairShift)
      const rivalry = { pairStages: pairSign.stages, pairGain, pairShift, mask, vote }
      preselection = { rivalry, loss: preselectionLoss(spec, rivalry, halfLost) }
      if (preselection.loss <= ACCEPTABLE_PRESELECTION_LOSS) break
    }
    const { rivalry, loss } = preselection as NonNullable<typeof preselection>
    yield {
      comparison: { ...bare, gain, shift, stages: sign.stages.map((stage) => [...stage]), rivalry },
      resolution: leadFor(1 - 2 * droop),
      expectedLoss: shareUnder(spec, halfLost) + loss,
    }
  }
}

/** The share of calibration inputs that would certify under a whole mask, and do not under their own. */
function preselectionLoss(
  { calibration: { certifyingLeads, meanLogits } }: ModelSpec,
  { pairStages: stages, pairGain, pairShift, mask }: Rivalry,
  halfLost: number,
): number {
  const isLost = (logits: Float64Array, input: number): boolean => {
    if (certifyingLeads[input] < halfLost) return false
    const top = classOf(logits)
    const losses = logits.map((logit, rival) =>
      rival === top ? 0 : lossAt(stages, (logits[top] - logit) * pairGain - pairShift),
    )
    return applyThreshold(mask, sum(losses)) ** 2 * certifyingLeads[input] < halfLost
  }
  return meanLogits.filter(isLost).length / meanLogits.length
}
