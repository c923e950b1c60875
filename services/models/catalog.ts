// Finds the model, version and plan that a request names among those that are served.

import { VeilError } from '../../common/errors.js'
import {
  MODEL_NAME,
  type ModelDescription,
  type PhoenixDescription,
  PLAN_NAME,
} from '../../common/models/description.js'
import type { MainNetwork } from '../csps/model.js'
import type { Caller } from '../identity/model-access.js'
import { checkId } from '../requests.js'

/** What the services need of a plan. Only the code that runs a prediction sees its program. */
export interface ServedPlan {
  readonly description: PhoenixDescription
  readonly bulk?: this
}

interface ModelOfScheme<Plan> {
  /** Its plans are in the order in which clients prefer them, and its description is the first one's. */
  phoenix: { readonly description: PhoenixDescription; readonly plans: readonly Plan[] }
  csps: MainNetwork
}

type Scheme = ModelDescription['scheme']
export type ServedModel<Plan> = ModelOfScheme<Plan>[Scheme]

export interface ModelRef {
  readonly name: string
  readonly version: string
  readonly plan?: string
  readonly bulk?: boolean
}

function byNameThenNewest(a: ModelDescription, b: ModelDescription): number {
  return a.name.localeCompare(b.name) || Date.parse(b.createdAt) - Date.parse(a.createdAt)
}

export class ModelCatalog<Plan extends ServedPlan = ServedPlan> {
  private models: readonly ServedModel<Plan>[] = []

  /** Replaces the served set at once. Calls in progress keep the models that they have. */
  serve(models: readonly ServedModel<Plan>[]): void {
    this.models = models.toSorted((a, b) => byNameThenNewest(a.description, b.description))
  }

  /** The catalog of what a caller may use. In it, other models look exactly like ones that are not served. */
  visibleTo({ models: names }: Pick<Caller, 'models'>): ModelCatalog<Plan> {
    if (!names) return this
    const visible = new ModelCatalog<Plan>()
    visible.models = this.models.filter(({ description }) => names.has(description.name))
    return visible
  }

  /** All models, sorted by name and then newest first. */
  list(): readonly ServedModel<Plan>[] {
    return this.models
  }

  ofScheme<S extends Scheme>(scheme: S): ModelOfScheme<Plan>[S][] {
    return this.models.filter(({ description }) => description.scheme === scheme) as ModelOfScheme<Plan>[S][]
  }

  /**
   * An empty version means the newest, and an empty plan the first. If the newest version lacks the plan, this fails
   * rather than describe an earlier one, which the client would go on using without knowing.
   */
  describe(name: string, version: string, plan: string): ModelDescription {
    const model = version ? this.find(name, version) : this.versionsOf(name)[0]
    return plan && 'plans' in model ? this.planOf(model, plan).description : model.description
  }

  isNewest({ name, version }: ModelDescription): boolean {
    return this.versionsOf(name)[0].description.version === version
  }

  /** The model of a request, which must name its version. */
  require<S extends Scheme>(scheme: S, ref: ModelRef | null | undefined): ModelOfScheme<Plan>[S] {
    if (!ref?.version)
      throw new VeilError('INVALID_ARGUMENT', 'The request must name a model and its version.')
    const model = this.find(ref.name, ref.version)
    if (model.description.scheme === scheme) return model as ModelOfScheme<Plan>[S]
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${ref.name} is a ${model.description.scheme} model, not ${scheme}.`,
    )
  }

  requirePlan(ref: ModelRef | null | undefined): Plan {
    const model = this.require('phoenix', ref)
    if (!ref?.plan) throw new VeilError('INVALID_ARGUMENT', 'The request must name a plan.')
    const plan = this.planOf(model, ref.plan)
    if (!ref.bulk) return plan
    if (plan.bulk) return plan.bulk
    throw new VeilError('NOT_FOUND', `The ${ref.plan} plan of ${ref.name} takes one input at a time.`)
  }

  private planOf({ description, plans }: ModelOfScheme<Plan>['phoenix'], planName: string): Plan {
    checkId('plan', planName, PLAN_NAME)
    const isNamed = (plan: Plan) => plan.description.plan === planName
    const plan = plans.find(isNamed)
    if (plan) return plan

    const { name, version } = description
    const which = this.isNewest(description) ? 'The newest version' : `Version ${version}`
    const other = this.versionsOf(name).find((model) => 'plans' in model && model.plans.some(isNamed))
    const remedy = other ? ` Choose one of those, or pin version ${other.description.version}.` : ''
    throw new VeilError(
      'NOT_FOUND',
      `${which} of ${name} has no ${planName} plan; it has ${description.plans.join(', ')}.${remedy}`,
    )
  }

  /** A model's versions, newest first. Throws if there are none. */
  private versionsOf(name: string): ServedModel<Plan>[] {
    checkId("A model's name", name, MODEL_NAME)
    const versions = this.models.filter(({ description }) => description.name === name)
    if (versions.length === 0) throw new VeilError('NOT_FOUND', `No model named ${name} is served.`)
    return versions
  }

  private find(name: string, version: string): ServedModel<Plan> {
    const versions = this.versionsOf(name)
    const model = versions.find(({ description }) => description.version === version)
    if (model) return model
    const newest = versions[0].description.version
    throw new VeilError('NOT_FOUND', `That version of ${name} is not served; the newest is ${newest}.`)
  }
}
