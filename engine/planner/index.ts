// From a network, its calibration and the settings to a model: every plan that fits, and why the others do not.

import { VeilError } from '../../common/errors.js'
import type { CertificateSettings, PlanName } from '../../common/models/description.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { classCount } from '../graph/network.js'
import { leastBy } from '../math/vectors.js'
import { versioned } from '../model/format-2.js'
import { type CompiledModel, compiledModel } from '../model/model.js'
import type { Brief } from './brief.js'
import { type CheonConditions, cheonCandidate } from './cheon.js'
import { assertNarrowEnough, depthWith, type Fitted, fitPlan, Misfit, primesWith, tooDeep } from './fit.js'
import { outputError } from './measure.js'
import { type Candidate, expectedLoss, minimaxCandidates } from './minimax.js'
import { bareComparison, recipeFor, resultPrimes } from './recipes.js'
import { PAPER_TARGET, type Target } from './targets.js'

/** A deeper comparison costs every caller bytes and time, so one that loses this share of certificates will do. */
const ACCEPTABLE_LOSS = 0.0075
/** A finer input bears its rotations better, and coarser weights round worse. Which matters depends on the network. */
const INPUT_BOOSTS = [2 ** 6, 2 ** 9, 2 ** 12]

export interface Planned extends Fitted {
  /** The levels that the circuit spends, across any refreshes. */
  readonly depth: number
  /** In logits: the lead under which a vote is unsure or, for scores, their largest measured error. */
  readonly resolution: number
  /** The share of inputs that are expected to lose their certificate to approximation. */
  readonly expectedLoss?: number
  readonly cheon?: CheonConditions
}

export interface Planning {
  readonly model: CompiledModel
  /** For each of the model's plans. */
  readonly planned: readonly Planned[]
  readonly misfits: readonly { readonly plan: PlanName; readonly reason: string }[]
  /** False when no 128-bit ring holds the circuit, and only `simulated` runs it. */
  readonly servable: boolean
}

/** `targets` are in the order in which clients prefer them. */
export function planModel(brief: Brief, targets: readonly Target[]): Planning {
  const planned: Planned[] = []
  const misfits: Planning['misfits'][number][] = []
  const attempt = (target: Target): void => {
    try {
      planned.push(sharedWithLight(planFor(brief, target), planned[0]))
    } catch (error) {
      if (!(error instanceof Misfit)) throw error
      misfits.push({ plan: target.name, reason: `The network is ${error.message}.` })
    }
  }
  targets.forEach(attempt)
  const servable = planned.length > 0
  if (!servable && brief.certificate?.argmax === 'cheon') attempt(PAPER_TARGET)
  if (planned.length === 0) throw new VeilError('INVALID_ARGUMENT', whyNoneFits(misfits))

  const model = versioned(
    compiledModel(
      brief.network,
      planned.map(({ plan }) => plan),
    ),
  )
  return {
    model,
    planned: planned.map((each, index) => ({ ...each, plan: model.plans[index] })),
    misfits: servable ? misfits : [],
    servable,
  }
}

function planFor(brief: Brief, target: Target): Planned {
  assertNarrowEnough(brief, target)
  const { certificate } = brief
  const { inputBoost, error } = chooseBoost(brief, target)
  const finish = (candidate?: Candidate): Fitted & { depth: number } => ({
    ...fitPlan(brief, target, { inputBoost, comparison: candidate?.comparison }),
    depth: depthWith(brief, candidate?.comparison),
  })

  if (!certificate) {
    const fitted = finish()
    const { keys } = fitted.plan.description.encryption
    return { ...fitted, resolution: outputError(brief, fitted.recipe, () => ({ keys, cost: 0 })) }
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

function chooseBoost(brief: Brief, target: Target): { inputBoost: number; error: number } {
  const { parameters, chooseKeys } = target.trial
  const comparison = brief.certificate && bareComparison(brief)
  const primes = primesWith(brief, target, undefined)
  if (primes > target.mostPrimes) throw tooDeep(brief, target, primes)
  // The outputs end as high as the network leaves room for, since a key switch is noisiest at the top.
  const room =
    (target.refreshes ? target.mostPrimes : parameters.primes.length) - primes + resultPrimes(brief)
  const trials = INPUT_BOOSTS.map((inputBoost) => {
    const recipe = recipeFor(brief, target, { inputBoost, comparison }, parameters)
    return {
      inputBoost,
      error: outputError(brief, { ...recipe, resultPrimes: Math.max(room, REFRESH_PRIMES) }, chooseKeys),
    }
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
    `too noisy under encryption to count ${certificate.samples} votes soundly. Use fewer samples`,
  )
}

/** A `light` plan that never refreshes has one round already. It serves for both unless a smaller ring would. */
function sharedWithLight(own: Planned, first: Planned | undefined): Planned {
  const [description, light] = [own.plan.description, first?.plan.description]
  const isShared =
    description.plan === 'one-round' &&
    light?.plan === 'light' &&
    light.refreshes.length === 0 &&
    light.encryption.ringDegree <= description.encryption.ringDegree
  return first && isShared
    ? { ...first, plan: { ...first.plan, description: { ...light, plan: 'one-round' } } }
    : own
}

function whyNoneFits(misfits: Planning['misfits']): string {
  const reasons = [...new Set(misfits.map(({ reason }) => reason))]
  if (reasons.length === 1) return reasons[0]
  const plansWith = (reason: string): string[] =>
    misfits.filter((each) => each.reason === reason).map(({ plan }) => plan)
  return reasons.map((reason) => `For ${[...new Set(plansWith(reason))].join(' and ')}: ${reason}`).join(' ')
}
