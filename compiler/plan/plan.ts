import type { CertificateSettings } from '../../common/models/description.js'
import { serverNoiseOf } from '../../common/models/noise.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { scoreStep } from '../../common/models/verdict.js'
import { leastBy } from '../../engine/math/vectors.js'
import { withBulk } from '../../engine/model/model.js'
import { multipliesOf } from '../graph/network.js'
import { chooseArgmax } from './argmax.js'
import {
  type AssembledPlan,
  baseConfig,
  bestPlanWith,
  depthWith,
  Infeasible,
  lowerWithinLimits,
  primesWith,
  tooDeep,
  unlessInfeasible,
} from './assemble.js'
import { bulkSpecs } from './bulk.js'
import { type Candidate, minimaxCandidates } from './comparison.js'
import { configFor, placeholderComparison, resultPrimes, scoreLimit } from './configure.js'
import { familyFor, WINDOWS } from './families.js'
import { outputError } from './measure.js'
import { SMALLEST_RING } from './primes.js'
import type { Profile } from './profiles.js'
import { rivalryCandidates } from './rivalry.js'
import { type CheonArgmax, isLarge, type ModelSpec, toCorners } from './spec.js'
import { hasSteps, thresholdProbes } from './threshold-probes.js'

/** The share of certificates that a comparison may lose. A deeper one costs every caller bytes and time. */
const ACCEPTABLE_LOSS = 0.0075
const TRIAL_PROBES = 4
/** A large network's noise is the sum of so many terms that it varies little between inputs. */
const LARGE_NETWORK_PROBES = 6
/** Past this many multiplies, a probe takes many seconds and has thousands of such sums, so two are enough. */
const FEW_PROBES = { multiplies: 2 ** 28, count: 2 }
/** A factor on the worst noise that was measured, since other keys and other inputs have more. */
export const SCORE_ERROR_SAFETY = 3

export interface Planned extends AssembledPlan {
  /** The levels that the circuit spends, across any refreshes. */
  readonly depth: number
  /** In logits: the lead under which a vote is unsure or, for scores, a bound on their error. */
  readonly resolution: number
  /** The share of inputs that are expected to lose their certificate to approximation. */
  readonly expectedLoss?: number
  readonly cheon?: CheonArgmax
  /** Whether it is planned for the corners of a table's input range too. */
  readonly coversCorners: boolean
  readonly bulk?: Planned
}

/** Throws `Infeasible` if even the cheapest comparison would not fit, before any slow search. */
export function assertFits(given: ModelSpec, profile: Profile): void {
  const spec = specOn(given, profile)
  const comparison = spec.cheon?.comparison ?? (spec.certificate && placeholderComparison(spec))
  lowerWithinLimits(spec, baseConfig(spec, profile, { inputScale: 1, comparison }))
}

/** Plans for the corners of a table's input range too, unless that would cost too many certificates. */
export function widestPlan(given: ModelSpec, profile: Profile): Planned {
  const spec = specOn(given, profile)
  const whole = !spec.cheon && toCorners(spec)
  if (whole && hasSteps(spec)) return { ...planFor(whole, profile), coversCorners: true }
  const made = whole && unlessInfeasible(() => planFor(whole, profile))
  const isAffordable = made && !(made instanceof Infeasible) && (made.expectedLoss ?? 0) <= ACCEPTABLE_LOSS
  return isAffordable ? { ...made, coversCorners: true } : planFor(spec, profile)
}

export function withBulkPlan(single: Planned, given: ModelSpec, profile: Profile): Planned {
  const spec = specOn(given, profile)
  const basis = single.coversCorners ? (toCorners(spec) as ModelSpec) : spec
  for (const candidate of bulkSpecs({ ...basis, argmax: single.config.argmax }, profile, single.config)) {
    const bulk = unlessInfeasible(() => planFor(candidate, profile))
    if (bulk instanceof Infeasible) continue
    // Skip a bulk form that would lose many more certificates than single calls do.
    if ((bulk.expectedLoss ?? 0) > Math.max(ACCEPTABLE_LOSS, 2 * (single.expectedLoss ?? 0))) break
    return { ...single, bulk, plan: withBulk(single.plan, bulk.plan) }
  }
  return single
}

/**
 * The spec for this profile, which may compare against rivals only. Preselecting first doubles the depth, which only
 * refreshes make cheap, and two classes have only one rival anyway.
 */
function specOn(spec: ModelSpec, { refreshes }: Profile): ModelSpec {
  const facesRivals = refreshes && spec.certificate?.argmax === 'minimax' && spec.network.width > 2
  return facesRivals ? { ...spec, facesRivals } : spec
}

function planFor(spec: ModelSpec, profile: Profile): Planned {
  // A large network's scores need no search, so their first lowering is the check.
  if (spec.certificate || spec.about.revealsClass || !isLarge(spec)) assertFits(spec, profile)
  if (spec.about.revealsClass) return classPlanFor(spec, profile)
  const { certificate, cheon } = spec
  const { inputScale, error } = chooseInputScale(spec, profile)
  const finish = (candidate?: Pick<Candidate, 'comparison'>): Omit<Planned, 'resolution'> => ({
    ...bestPlanWith(spec, profile, { inputScale, comparison: candidate?.comparison }),
    depth: depthWith(spec, candidate?.comparison),
    coversCorners: false,
  })

  if (!certificate) {
    const assembled = finish()
    const { description } = assembled.plan
    const measured = outputError(
      spec,
      assembled.config,
      () => ({ keys: description.encryption.keys, cost: 0 }),
      { inputs: spec.calibration.probes.slice(0, probeCount(spec)) },
    )
    if (!(measured < (scoreLimit(spec) ?? Number.POSITIVE_INFINITY)))
      throw new Infeasible(
        'too noisy under encryption: the noise would push its activations out of range. Use a lower --fidelity',
      )
    return { ...assembled, resolution: SCORE_ERROR_SAFETY * measured + scoreStep(description) / 2 }
  }
  if (cheon) return { ...finish(cheon), resolution: cheon.gap, cheon }
  const candidate = chooseMinimax(spec, certificate, profile, error)
  return {
    ...finish(candidate),
    resolution: candidate.resolution,
    expectedLoss: candidate.expectedLoss,
  }
}

/** How many probes to measure noise on, or undefined for all of them. */
function probeCount(spec: ModelSpec): number | undefined {
  if (multipliesOf(spec.network) > FEW_PROBES.multiplies) return FEW_PROBES.count
  return isLarge(spec) ? LARGE_NETWORK_PROBES : undefined
}

function classPlanFor(given: ModelSpec, profile: Profile): Planned {
  const { argmax, inputScale, ...figures } = chooseArgmax(given, profile)
  const spec = { ...given, argmax }
  return {
    ...bestPlanWith(spec, profile, { inputScale }),
    ...figures,
    depth: depthWith(spec, undefined),
    coversCorners: false,
  }
}

/** The input scale with the least noise, and the worst noise that the network then gives, in logits. */
export function chooseInputScale(spec: ModelSpec, profile: Profile): { inputScale: number; error: number } {
  const { parameters, chooseKeys } = profile.trial
  const comparison = spec.certificate && placeholderComparison(spec)
  const primes = primesWith(spec, profile, undefined)
  const family = familyFor(spec, profile)
  const scales = family.inputScales(spec)
  // Only a comparison needs the error, so scores with one scale need no trial.
  if (scales.length === 1 && !comparison) return { inputScale: scales[0], error: 0 }
  const probes =
    comparison && hasSteps(spec)
      ? thresholdProbes(spec)
      : { inputs: spec.calibration.probes.slice(0, TRIAL_PROBES), noise: serverNoiseOf(spec.certificate) }
  // The outputs end as high as the network leaves room for, since a key switch is noisiest at the top. But high in the
  // trial's long chain the primes are well under the base scale, and a polynomial of high degree compounds that.
  const top = family === WINDOWS ? parameters.primes.length : profile.mostPrimes
  const room = top - primes + resultPrimes(spec)
  const trials = scales.map((inputScale) => {
    // Scores in the smallest ring are quick to try as they will be served, with far less noise than the trial's keys have.
    const own = comparison ? undefined : baseConfig(spec, profile, { inputScale })
    if (own?.parameters.ringDegree === SMALLEST_RING)
      return { inputScale, error: outputError(spec, own, profile.chooseKeys, probes) }
    const config = configFor(spec, profile, { inputScale, comparison }, parameters)
    const raised = { ...config, resultPrimes: Math.max(profile.refreshes ? 0 : room, REFRESH_PRIMES) }
    return { inputScale, error: outputError(spec, raised, chooseKeys, probes) }
  })
  return leastBy(trials, ({ error }) => error)
}

/** The shallowest comparison that loses few certificates or, failing that, the finest that fits. */
function chooseMinimax(
  spec: ModelSpec,
  certificate: CertificateSettings,
  profile: Profile,
  error: number,
): Candidate {
  let best: Candidate | undefined
  const candidates = spec.facesRivals ? rivalryCandidates : minimaxCandidates
  for (const candidate of candidates(spec, certificate, profile, error)) {
    const primes = primesWith(spec, profile, candidate.comparison)
    if (primes > profile.mostPrimes) {
      if (best) return best
      throw tooDeep(spec, profile, primes)
    }
    best = candidate
    if ((candidate.expectedLoss as number) <= ACCEPTABLE_LOSS) break
  }
  if (best) return best
  throw new Infeasible(
    `too noisy under encryption to count ${certificate.samples} votes safely. Use fewer --samples, a lower --fidelity or a narrower --input-range`,
  )
}
