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
  /** The same for many inputs in one call. */
  readonly bulk?: Plan
}

/** What a server needs of a stored model. */
export interface StoredModel {
  /** The first plan's. */
  readonly description: PhoenixDescription
  /** One for each name, in the order in which clients prefer them. */
  readonly plans: readonly Plan[]
}

/** Without a name, the one that a client would take. */
export function planOf({ description, plans }: StoredModel, name: PlanName = description.plan): Plan {
  const plan = plans.find((each) => each.description.plan === name)
  if (plan) return plan
  throw new VeilError(
    'INVALID_ARGUMENT',
    `${description.name} has no ${name} plan, only ${description.plans.join(', ')}.`,
  )
}

/** The plan with its bulk form, which its description then tells of. */
export function withBulk(plan: Plan, bulk: Plan | undefined): Plan {
  if (!bulk) return plan
  const description = { ...plan.description, bulk: protocolOf(bulk.description) }
  return { ...plan, description, bulk: { ...bulk, description: inBulk(description) as PhoenixDescription } }
}

/** Every program that a server may be asked to run. */
export function programsOf(plans: readonly Plan[]): Plan[] {
  return plans.flatMap((plan) => (plan.bulk ? [plan, plan.bulk] : [plan]))
}

/** Releases 0.1 and 0.2 wrote the paper's argmax for a ring that only their `simulated` ran. */
export function assertRunnable({ encryption: { ringDegree } }: PhoenixDescription): void {
  if (ringDegree > Math.max(...MAX_MODULUS_BITS.keys())) {
    throw new Error(
      `it is planned for ring degree ${ringDegree}, which no server runs. Compile it again: --argmax cheon now fits the light plan`,
    )
  }
}
