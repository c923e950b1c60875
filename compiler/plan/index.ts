// Plans a model from a network, its calibration and the settings: every plan that fits, and why the others do not.

import { VeilError } from '../../common/errors.js'
import type { PlanName } from '../../common/models/description.js'
import type { Graph } from '../graph/graph.js'
import { versioned } from '../store/encode.js'
import { type CompiledModel, compiledModel } from '../store/model.js'
import { Infeasible, unlessInfeasible } from './assemble.js'
import { withCheon } from './cheon.js'
import { assertFits, type Planned, widestPlan, withBulkPlan } from './plan.js'
import { SMALLEST_RING } from './primes.js'
import type { Profile } from './profiles.js'
import { isLarge, type ModelSpec } from './spec.js'

export interface Planning {
  readonly model: CompiledModel
  /** The details of each of the model's plans. */
  readonly planned: readonly Planned[]
  readonly misfits: readonly { readonly plan: PlanName; readonly reason: string }[]
}

/** `profiles` are in the order in which clients prefer them. `isPreferred` may move `one-round` to the front. */
export function planModel(
  given: ModelSpec,
  profiles: readonly Profile[],
  { bulk = true, onPlan }: { bulk?: boolean; onPlan?: (plan: PlanName) => void } = {},
): Planning {
  const spec = given.certificate?.argmax === 'cheon' ? withCheon(given, given.certificate, profiles) : given
  const planned: Planned[] = []
  const misfits: Planning['misfits'][number][] = []
  // No bulk form where the client draws the noise: one input's copies fill its ciphertexts already.
  const packs = bulk && !isLarge(spec) && !spec.cheon && !spec.certificate?.drawnByClient
  for (const profile of profiles) {
    onPlan?.(profile.name)
    const made = unlessInfeasible(() => widestPlan(spec, profile))
    if (made instanceof Infeasible) misfits.push(misfitOf(profile, made))
    else planned.push(sharedWithLight(made, planned[0]) ?? (packs ? withBulkPlan(made, spec, profile) : made))
  }
  if (planned.length === 0) throw new VeilError('INVALID_ARGUMENT', whyNoneFits(misfits))

  planned.sort((a, b) => Number(isPreferred(b, planned)) - Number(isPreferred(a, planned)))
  const model = versioned(
    compiledModel(
      spec,
      planned.map(({ plan }) => plan),
    ),
  )
  return {
    model,
    planned: planned.map((each, index) => ({ ...each, plan: model.plans[index] })),
    misfits,
  }
}

/**
 * The first of these forms of a network that some profile may hold, as far as can be told before calibration. If there is
 * none, it refuses with the first form's reasons. `specOf` need be true only to a form's shape.
 */
export function firstFeasible(
  forms: readonly (() => Graph)[],
  specOf: (network: Graph) => ModelSpec,
  profiles: readonly Profile[],
): Graph {
  const misfits: Planning['misfits'][number][] = []
  for (const form of forms) {
    const network = form()
    const spec = specOf(network)
    for (const profile of profiles) {
      const made = unlessInfeasible(() => assertFits(spec, profile))
      if (!(made instanceof Infeasible)) return network
      misfits.push(misfitOf(profile, made))
    }
  }
  throw new VeilError('INVALID_ARGUMENT', whyNoneFits(misfits.slice(0, profiles.length)))
}

function misfitOf({ name }: Profile, { message }: Infeasible): Planning['misfits'][number] {
  return { plan: name, reason: `The network is ${message}.` }
}

/**
 * Whether a plan is `one-round` and should be the default, because refreshes would save nothing. Its secret never
 * answers one, so it needs none of `light`'s further assumption.
 */
function isPreferred({ plan: { description } }: Planned, all: readonly Planned[]): boolean {
  return (
    description.plan === 'one-round' &&
    (description.encryption.ringDegree === SMALLEST_RING || !all.some(refreshes))
  )
}

function refreshes({ plan: { description } }: Planned): boolean {
  return description.refreshes.length + (description.bulk?.refreshes.length ?? 0) > 0
}

/** A `light` plan with no refresh serves as `one-round` too, unless `one-round` has found a smaller ring. */
function sharedWithLight(own: Planned, first: Planned | undefined): Planned | undefined {
  const [description, light] = [own.plan.description, first?.plan.description]
  const isShared =
    description.plan === 'one-round' &&
    light?.plan === 'light' &&
    light.encryption.ringDegree <= description.encryption.ringDegree
  return first && isShared && !refreshes(first)
    ? { ...first, plan: { ...first.plan, description: { ...light, plan: 'one-round' } } }
    : undefined
}

function whyNoneFits(misfits: Planning['misfits']): string {
  const reasons = [...new Set(misfits.map(({ reason }) => reason))]
  if (reasons.length === 1) return reasons[0]
  const plansWith = (reason: string): string[] =>
    misfits.filter((each) => each.reason === reason).map(({ plan }) => plan)
  return reasons.map((reason) => `For ${plansWith(reason).join(' and ')}: ${reason}`).join(' ')
}
