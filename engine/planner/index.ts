// From a network, its calibration and the settings to a model: every plan that fits, and why the others do not.

import { VeilError } from '../../common/errors.js'
import type { CertificateSettings, PlanName } from '../../common/models/description.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { scoreStep } from '../../common/models/verdict.js'
import { classCount, multipliesOf } from '../graph/network.js'
import { leastBy } from '../math/vectors.js'
import { versioned } from '../model/format-2.js'
import { type CompiledModel, compiledModel } from '../model/model.js'
import { isTiled } from './arrangement.js'
import type { Brief } from './brief.js'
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
import { PAPER_TARGET, TARGETS, type Target } from './targets.js'

/** A deeper comparison costs every caller bytes and time, so one that loses this share of certificates will do. */
const ACCEPTABLE_LOSS = 0.0075
/** A finer input bears its rotations better, and coarser weights round worse. Which matters depends on the network. */
const INPUT_BOOSTS = [2 ** 6, 2 ** 9, 2 ** 12]
/** Tiles hold tensors that are scaled into [−1, 1], so their first weights are smaller. */
const TILED_BOOSTS = [2 ** 3, 2 ** 6, 2 ** 9]
/** Past this many multiplies, trying each boost takes longer than it is worth. */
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
export function planModel(
  brief: Brief,
  targets: readonly Target[],
  onPlan?: (plan: PlanName) => void,
): Planning {
  const planned: Planned[] = []
  const misfits: Planning['misfits'][number][] = []
  const attempt = (target: Target): void => {
    onPlan?.(target.name)
    const made = unlessMisfit(() => planFor(brief, target))
    if (made instanceof Misfit) misfits.push(misfitOf(target, made))
    else planned.push(sharedWithLight(made, planned[0]))
  }
  targets.forEach(attempt)
  const servable = planned.length > 0
  if (!servable && brief.certificate?.argmax === 'cheon') attempt(PAPER_TARGET)
  if (planned.length === 0) throw new VeilError('INVALID_ARGUMENT', whyNoneFits(misfits))

  const model = versioned(
    compiledModel(
      brief,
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

/** Refuses a network that no target could hold whatever its calibration. `brief` need be true only to its shape. */
export function assertFeasible(brief: Brief, targets: readonly Target[]): void {
  const misfits: Planning['misfits'][number][] = []
  for (const target of brief.certificate?.argmax === 'cheon' ? [...targets, PAPER_TARGET] : targets) {
    const made = unlessMisfit(() => tryBare(brief, target))
    if (!(made instanceof Misfit)) return
    misfits.push(misfitOf(target, made))
  }
  throw new VeilError('INVALID_ARGUMENT', whyNoneFits(misfits))
}

/** With the least comparison, so that no slow work is spent on what cannot fit. */
function tryBare(brief: Brief, target: Target): void {
  if (target.name === 'classic' && scoreLimit(brief)) {
    throw new Misfit(
      'approximated, and a client of release 0.1 could not tell scores that have left their range',
    )
  }
  const comparison = brief.certificate && bareComparison(brief)
  lowerWithinLimits(brief, baseRecipe(brief, target, { inputBoost: 1, comparison }))
}

function misfitOf({ name }: Target, { message }: Misfit): Planning['misfits'][number] {
  return { plan: name, reason: `The network is ${message}.` }
}

function planFor(brief: Brief, target: Target): Planned {
  tryBare(brief, target)
  const { certificate } = brief
  const { inputBoost, error } = chooseBoost(brief, target)
  const finish = (candidate?: Candidate): Fitted & { depth: number } => ({
    ...fitPlan(brief, target, { inputBoost, comparison: candidate?.comparison }),
    depth: depthWith(brief, candidate?.comparison),
  })

  if (!certificate) {
    const fitted = finish()
    const { encryption, result } = fitted.plan.description
    const measured = outputError(
      brief,
      fitted.recipe,
      () => ({ keys: encryption.keys, cost: 0 }),
      brief.calibration.probes,
    )
    return { ...fitted, resolution: SCORE_ERROR_SAFETY * measured + scoreStep(result) / 2 }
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
  const tiled = isTiled(brief, target)
  const boosts = tiled ? TILED_BOOSTS : INPUT_BOOSTS
  const isLarge = tiled && multipliesOf(brief.network) > LARGE_NETWORK
  // The outputs end as high as the network leaves room for, since a key switch is noisiest at the top. But high in the
  // trial's long chain the primes are well under the base scale, and a polynomial of high degree compounds that.
  const top = Math.min(
    target.refreshes ? target.mostPrimes : parameters.primes.length,
    tiled ? TARGETS.classic.mostPrimes : Number.POSITIVE_INFINITY,
  )
  const room = top - primes + resultPrimes(brief)
  const probes = brief.calibration.probes.slice(0, TRIAL_PROBES)
  const trials = (isLarge ? boosts.slice(0, 1) : boosts).map((inputBoost) => {
    const recipe = recipeFor(brief, target, { inputBoost, comparison }, parameters)
    return {
      inputBoost,
      error: outputError(
        brief,
        { ...recipe, resultPrimes: Math.max(room, REFRESH_PRIMES) },
        chooseKeys,
        probes,
      ),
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
    `too noisy under encryption to count ${certificate.samples} votes soundly. Use fewer samples, a lower --fidelity or a narrower --input-range`,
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
