// From a network, its calibration and the settings to a model: every plan that fits, and why the others do not.

import { VeilError } from '../../common/errors.js'
import type { PlanName } from '../../common/models/description.js'
import { versioned } from '../store/encode.js'
import { type CompiledModel, compiledModel } from '../store/model.js'
import type { Brief } from './brief.js'
import { Misfit, unlessMisfit } from './fit.js'
import { isLarge, type Planned, tryBare, widestPlan, withBulkPlan } from './plan.js'
import { PAPER_TARGET, type Target } from './targets.js'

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
  { bulk = true, onPlan }: { bulk?: boolean; onPlan?: (plan: PlanName) => void } = {},
): Planning {
  const planned: Planned[] = []
  const misfits: Planning['misfits'][number][] = []
  const attempt = (target: Target): void => {
    onPlan?.(target.name)
    const made = unlessMisfit(() => widestPlan(brief, target))
    if (made instanceof Misfit) return void misfits.push(misfitOf(target, made))
    const packs = bulk && target.packsRows && !isLarge(brief) && brief.certificate?.argmax !== 'cheon'
    planned.push(sharedWithLight(made, planned[0]) ?? (packs ? withBulkPlan(made, brief, target) : made))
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

function misfitOf({ name }: Target, { message }: Misfit): Planning['misfits'][number] {
  return { plan: name, reason: `The network is ${message}.` }
}

/** A `light` plan that never refreshes has one round already. It serves for both unless a smaller ring would. */
function sharedWithLight(own: Planned, first: Planned | undefined): Planned | undefined {
  const [description, light] = [own.plan.description, first?.plan.description]
  const isShared =
    description.plan === 'one-round' &&
    light?.plan === 'light' &&
    light.refreshes.length + (light.bulk?.refreshes.length ?? 0) === 0 &&
    light.encryption.ringDegree <= description.encryption.ringDegree
  return first && isShared
    ? { ...first, plan: { ...first.plan, description: { ...light, plan: 'one-round' } } }
    : undefined
}

function whyNoneFits(misfits: Planning['misfits']): string {
  const reasons = [...new Set(misfits.map(({ reason }) => reason))]
  if (reasons.length === 1) return reasons[0]
  const plansWith = (reason: string): string[] =>
    misfits.filter((each) => each.reason === reason).map(({ plan }) => plan)
  return reasons.map((reason) => `For ${[...new Set(plansWith(reason))].join(' and ')}: ${reason}`).join(' ')
}
