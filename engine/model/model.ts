import { MAX_MODULUS_BITS } from '../../common/ckks/parameters.js'
import { VeilError } from '../../common/errors.js'
import {
  inBulk,
  type PhoenixDescription,
  type PlanName,
  protocolOf,
} from '../../common/models/description.js'
import type { Program } from '../program/program.js'

/** One way to run a model: what its clients are told, and what its server does. It is plain data. */
export interface Plan {
  readonly description: PhoenixDescription
  readonly program: Program
  /** How far two logits of one sample may differ. Absent when the model reveals its scores. */
  readonly range?: number
  /** The form of this plan that takes many inputs in one call. */
  readonly bulk?: Plan
}

/** What a server needs of a stored model. */
export interface StoredModel {
  /** The description of the first plan. */
  readonly description: PhoenixDescription
  /** One plan for each name, in the order in which clients prefer them. */
  readonly plans: readonly Plan[]
}

/** Finds a plan by name. Without a name, gives the one that a client would take. */
export function planOf({ description, plans }: StoredModel, name: PlanName = description.plan): Plan {
  const plan = plans.find((each) => each.description.plan === name)
  if (plan) return plan
  throw new VeilError(
    'INVALID_ARGUMENT',
    `${description.name} has no ${name} plan, only ${description.plans.join(', ')}.`,
  )
}

/** Attaches a bulk form to a plan, and announces it in the plan's description. */
export function withBulk(plan: Plan, bulk: Plan | undefined): Plan {
  if (!bulk) return plan
  const description = { ...plan.description, bulk: protocolOf(bulk.description) }
  return { ...plan, description, bulk: { ...bulk, description: inBulk(description) as PhoenixDescription } }
}

/** Every program that a server may be asked to run. */
export function programsOf(plans: readonly Plan[]): Plan[] {
  return plans.flatMap((plan) => (plan.bulk ? [plan, plan.bulk] : [plan]))
}

/**
 * Refuses a ring that is too large for any server. Stored models from 0.1 and 0.2 with `--argmax cheon` may have one.
 */
export function assertRunnable({ encryption: { ringDegree } }: PhoenixDescription): void {
  if (ringDegree > Math.max(...MAX_MODULUS_BITS.keys())) {
    throw new Error(
      `it is planned for ring degree ${ringDegree}, which no server runs. Compile it again: --argmax cheon now fits the light plan`,
    )
  }
}
