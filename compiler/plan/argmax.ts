// Plans the comparison of a model that reveals only its class.

import { leastBy } from '../../engine/math/vectors.js'
import { applyThreshold } from '../circuits/threshold.js'
import { classCount } from '../graph/network.js'
import type { Argmax } from '../passes/config.js'
import { Infeasible } from './assemble.js'
import { shareUnder } from './comparison.js'
import { configFor } from './configure.js'
import { familyFor } from './families.js'
import { firstWhere, LOSS_ERROR, lossAt, MASK_SHAPES, signFor, thresholdFor } from './losses.js'
import { outputError } from './measure.js'
import type { Profile } from './profiles.js'
import { type ModelSpec, rangeMargin } from './spec.js'
import { hasSteps, thresholdProbes } from './threshold-probes.js'

/** Every pair is compared, so past this a call takes over a hundred megabytes. */
export const MAX_ARGMAX_CLASSES = 1000

/**
 * The degrees of the sign's stages, by rising cost. High degrees take more products, but fewer levels and so fewer
 * bytes.
 */
const DEGREES = [
  [13, 5, 13],
  [29, 125],
  [61, 125],
]
/** The share of inputs that may be too close to tell, before a finer comparison is taken. Training data has too few. */
const ACCEPTABLE_ABSTENTIONS = 0.001
/** A loser's slot and a clear winner's are this near 0 and 1, well inside the noise that conceals a result. */
const ERRORS = { leak: 0.005, droop: 0.05 }
/** The worst noise that the two refreshes before the sign add to a difference, as a share of the range. */
const REFRESH_NOISE = 3e-4
/**
 * A factor on the worst noise that was measured: other keys and inputs have more, and a wrong class is no abstention.
 */
const NOISE_SAFETY = 3
const TRIAL_PROBES = 4

export interface ArgmaxChoice {
  readonly argmax: Argmax
  readonly inputScale: number
  /** A top class that leads by less, in logits, may end in an abstention. */
  readonly resolution: number
  /** The share of inputs that are expected to end in one. */
  readonly expectedLoss: number
}

/** The cheapest comparison that seldom abstains or, failing that, the finest. */
export function chooseArgmax(spec: ModelSpec, profile: Profile): ArgmaxChoice {
  if (!profile.refreshes)
    throw new Infeasible('too deep for one round with --reveal class. Use the light plan')
  const classes = classCount(spec.network)
  const range = spec.calibration.spread * rangeMargin(spec.calibration)
  const threshold = thresholdFor(classes, MASK_SHAPES, LOSS_ERROR.pairs, ERRORS)
  if (!threshold) throw new Infeasible(`too wide to compare its ${classes} classes. Use --reveal scores`)

  const bare = { ...spec, argmax: { gain: 1 / range, shift: 0, stages: [[0, 1]], threshold } }
  const probes = hasSteps(spec)
    ? thresholdProbes(spec)
    : { inputs: spec.calibration.probes.slice(0, TRIAL_PROBES) }
  const trials = familyFor(bare, profile)
    .inputScales(spec)
    .map((inputScale) => {
      const config = configFor(bare, profile, { inputScale }, profile.trial.parameters)
      return {
        inputScale,
        error: outputError(bare, { ...config, resultPrimes: 2 }, profile.trial.chooseKeys, probes),
      }
    })
  const { inputScale, error } = leastBy(trials, (trial) => trial.error)
  const shift = REFRESH_NOISE + (NOISE_SAFETY * error) / range
  if (!(2 * shift < 1))
    throw new Infeasible('too noisy under encryption to compare its classes. Use a lower --fidelity')

  const choiceWith = (degrees: readonly number[]): ArgmaxChoice => {
    const { stages, edge } = signFor(classes, degrees, LOSS_ERROR.pairs)
    const gain = (edge - shift) / range
    const leadFor = (share: number): number =>
      (shift + firstWhere((lead) => applyThreshold(threshold, lossAt(stages, lead)) >= share)) / gain
    // The result's noise lowers a slot by up to a fifth, so on average it must reach 0.6 to round to 1.
    const expectedLoss = shareUnder(spec, leadFor(0.6))
    return { argmax: { gain, shift, stages, threshold }, inputScale, resolution: leadFor(0.9), expectedLoss }
  }
  for (const degrees of DEGREES.slice(0, -1)) {
    const choice = choiceWith(degrees)
    if (choice.expectedLoss <= ACCEPTABLE_ABSTENTIONS) return choice
  }
  return choiceWith(DEGREES[DEGREES.length - 1])
}
