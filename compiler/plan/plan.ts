// One target's plan: its input's boost, its comparison, whether it reaches the corners, and its bulk form.

import { isSentAsItIs } from '../../common/models/columns.js'
import { type CertificateSettings, isRegression } from '../../common/models/description.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { scoreStep } from '../../common/models/verdict.js'
import { leastBy } from '../../engine/math/vectors.js'
import { withBulk } from '../../engine/model/model.js'
import { classCount, multipliesOf } from '../graph/network.js'
import { isTiled } from './arrangement.js'
import { blendProbes, hasSteps } from './blends.js'
import { type Brief, toCorners } from './brief.js'
import { bulkBriefs } from './bulk.js'
import { type CheonConditions, cheonCandidate } from './cheon.js'
import {
  baseRecipe,
  depthWith,
  type Fitted,
  fitPlan,
  lowerWithinLimits,
  Misfit,
  primesWith,
  tooDeep,
  unlessMisfit,
} from './fit.js'
import { outputError } from './measure.js'
import { type Candidate, expectedLoss, minimaxCandidates } from './minimax.js'
import { bareComparison, recipeFor, resultPrimes, scoreLimit } from './recipes.js'
import { TARGETS, type Target } from './targets.js'

/** A deeper comparison costs every caller bytes and time, so one that loses this share of certificates will do. */
const ACCEPTABLE_LOSS = 0.0075
/** A finer input bears its rotations better, and coarser weights round worse. Which matters depends on the network. */
const INPUT_BOOSTS = [2 ** 6, 2 ** 9, 2 ** 12]
/** Tiles hold tensors that are scaled into [−1, 1], so their first weights are smaller. */
const TILED_BOOSTS = [2 ** 3, 2 ** 6, 2 ** 9]
const STEP_BOOST = 2 ** 5
/** Past this many multiplies, trying each boost or a bulk plan takes longer than it is worth. */
const LARGE_NETWORK = 2 ** 21
const TRIAL_PROBES = 4
/** Other keys and other inputs have more noise than the worst that was measured. */
const SCORE_ERROR_SAFETY = 3

export interface Planned extends Fitted {
  /** The levels that the circuit spends, across any refreshes. */
  readonly depth: number
  /** In logits: the lead under which a vote is unsure or, for scores, a bound on their error. */
  readonly resolution: number
  /** The share of inputs that are expected to lose their certificate to approximation. */
  readonly expectedLoss?: number
  readonly cheon?: CheonConditions
  /** Whether it is planned for the corners of a table's input range too. */
  readonly coversCorners: boolean
  readonly bulk?: Planned
}

/** With the least comparison, so that no slow work is spent on what cannot fit. */
export function tryBare(brief: Brief, target: Target): void {
  const novelty = target.name === 'classic' && noveltyOf(brief)
  if (novelty) throw new Misfit(novelty)
  const comparison = brief.certificate && bareComparison(brief)
  lowerWithinLimits(brief, baseRecipe(brief, target, { inputBoost: 1, comparison }))
}

function noveltyOf(brief: Brief): string | undefined {
  const { about } = brief
  if (scoreLimit(brief))
    return 'approximated, and a client of release 0.1 could not tell scores that have left their range'
  if (isRegression(about)) return 'a regression, which a client of release 0.1 would read as classes'
  if (isSentAsItIs(about.input)) return undefined
  return 'over categories, missing cells or ignored columns, which a client of release 0.1 cannot encode'
}

export function isLarge({ network }: Brief): boolean {
  return multipliesOf(network) > LARGE_NETWORK
}

/** For the corners of the input range, unless that would cost too many certificates. A tree's corners cost none. */
export function widestPlan(brief: Brief, target: Target): Planned {
  const whole = brief.certificate?.argmax !== 'cheon' && toCorners(brief)
  if (whole && hasSteps(brief)) return { ...planFor(whole, target), coversCorners: true }
  const made = whole && unlessMisfit(() => planFor(whole, target))
  const isAffordable = made && !(made instanceof Misfit) && (made.expectedLoss ?? 0) <= ACCEPTABLE_LOSS
  return isAffordable ? { ...made, coversCorners: true } : planFor(brief, target)
}

export function withBulkPlan(single: Planned, brief: Brief, target: Target): Planned {
  const basis = single.coversCorners ? (toCorners(brief) as Brief) : brief
  for (const candidate of bulkBriefs(basis, target, single.recipe)) {
    const bulk = unlessMisfit(() => planFor(candidate, target))
    if (bulk instanceof Misfit) continue
    // Nobody should lose a certificate for the company that they were sent in.
    if ((bulk.expectedLoss ?? 0) > Math.max(ACCEPTABLE_LOSS, 2 * (single.expectedLoss ?? 0))) break
    return { ...single, bulk, plan: withBulk(single.plan, bulk.plan) }
  }
  return single
}

function planFor(brief: Brief, target: Target): Planned {
  tryBare(brief, target)
  const { certificate } = brief
  const { inputBoost, error } = chooseBoost(brief, target)
  const finish = (candidate?: Candidate): Omit<Planned, 'resolution'> => ({
    ...fitPlan(brief, target, { inputBoost, comparison: candidate?.comparison }),
    depth: depthWith(brief, candidate?.comparison),
    coversCorners: false,
  })

  if (!certificate) {
    const fitted = finish()
    const { description } = fitted.plan
    const measured = outputError(
      brief,
      fitted.recipe,
      () => ({ keys: description.encryption.keys, cost: 0 }),
      { inputs: brief.calibration.probes },
    )
    if (!(measured < (scoreLimit(brief) ?? Number.POSITIVE_INFINITY)))
      throw new Misfit(
        'too noisy under encryption for its polynomials to keep their range. Use a lower --fidelity',
      )
    return { ...fitted, resolution: SCORE_ERROR_SAFETY * measured + scoreStep(description) / 2 }
  }
  if (certificate.argmax === 'cheon') {
    if (target.refreshes && classCount(brief.network) > 2) {
      throw new Misfit("too fine for 30-bit primes: the paper's argmax for more than two classes needs 50")
    }
    const candidate = cheonCandidate(brief)
    return { ...finish(candidate), resolution: candidate.resolution, cheon: candidate.conditions }
  }
  const candidate = chooseMinimax(brief, certificate, target, error)
  return {
    ...finish(candidate),
    resolution: candidate.resolution,
    expectedLoss: expectedLoss(brief, candidate.comparison),
  }
}

function boostsFor(brief: Brief, tiled: boolean): number[] {
  if (!tiled) return INPUT_BOOSTS
  // A step hides the noise of all but the rare value on its threshold, so probes cannot tell its boosts apart.
  if (hasSteps(brief)) return [STEP_BOOST]
  return isLarge(brief) ? TILED_BOOSTS.slice(0, 1) : TILED_BOOSTS
}

function chooseBoost(brief: Brief, target: Target): { inputBoost: number; error: number } {
  const { parameters, chooseKeys } = target.trial
  const comparison = brief.certificate && bareComparison(brief)
  const primes = primesWith(brief, target, undefined)
  const tiled = isTiled(brief, target)
  // The outputs end as high as the network leaves room for, since a key switch is noisiest at the top. But high in the
  // trial's long chain the primes are well under the base scale, and a polynomial of high degree compounds that.
  const top = Math.min(
    target.refreshes ? target.mostPrimes : parameters.primes.length,
    tiled ? TARGETS.classic.mostPrimes : Number.POSITIVE_INFINITY,
  )
  const room = top - primes + resultPrimes(brief)
  const probes =
    comparison && hasSteps(brief)
      ? blendProbes(brief)
      : { inputs: brief.calibration.probes.slice(0, TRIAL_PROBES), noise: brief.certificate?.noise }
  const trials = boostsFor(brief, tiled).map((inputBoost) => {
    const recipe = recipeFor(brief, target, { inputBoost, comparison }, parameters)
    const raised = { ...recipe, resultPrimes: Math.max(room, REFRESH_PRIMES) }
    return { inputBoost, error: outputError(brief, raised, chooseKeys, probes) }
  })
  return leastBy(trials, ({ error }) => error)
}

/** The shallowest that loses few certificates or, failing that, the finest that fits. */
function chooseMinimax(
  brief: Brief,
  certificate: CertificateSettings,
  target: Target,
  error: number,
): Candidate {
  let best: Candidate | undefined
  for (const candidate of minimaxCandidates(brief, certificate, target, error)) {
    const primes = primesWith(brief, target, candidate.comparison)
    if (primes > target.mostPrimes) {
      if (best) return best
      throw tooDeep(brief, target, primes)
    }
    best = candidate
    if (expectedLoss(brief, candidate.comparison) <= ACCEPTABLE_LOSS) break
  }
  if (best) return best
  throw new Misfit(
    `too noisy under encryption to count ${certificate.samples} votes soundly. Use fewer samples, a lower --fidelity or a narrower --input-range`,
  )
}
