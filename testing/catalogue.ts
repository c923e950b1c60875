import { VeilError } from '../common/errors.js'
import type { PhoenixDescription } from '../common/models/description.js'
import { demand } from '../compiler/settings.js'
import type { ModelRef } from '../services/models/registry.js'
import { ScriptedModel } from './model.js'
import type { ModelSpec } from './specs.js'

type Ref = Partial<ModelRef> | null | undefined

/** The models of a test server, one version of each. */
export class Catalogue {
  readonly models: readonly ScriptedModel[]

  constructor(specs: readonly ModelSpec[]) {
    demand(new Set(specs.map(({ name }) => name)).size === specs.length, 'Two models have the same name.')
    this.models = specs
      .toSorted((a, b) => a.name.localeCompare(b.name))
      .map((spec) => new ScriptedModel(spec))
  }

  find(ref: Ref): ScriptedModel {
    const model = this.models.find(({ description }) => description.name === ref?.name)
    if (!model) throw new VeilError('NOT_FOUND', `No model named ${ref?.name} is served.`)
    const { name, version } = model.description
    if (!ref?.version || ref.version === version) return model
    const hint =
      model.description.scheme === 'csps' ? ` A test opens it with server.model('${name}').head.` : ''
    throw new VeilError(
      'NOT_FOUND',
      `That version of ${name} is not served; the newest is ${version}.${hint}`,
    )
  }

  requirePlan(ref: Ref): { description: PhoenixDescription; script: ScriptedModel['script'] } {
    const { descriptions, script } = this.find(ref)
    const plan = ref?.plan || 'classic'
    for (const description of descriptions) {
      if (description.scheme === 'phoenix' && description.plan === plan) return { description, script }
    }
    throw new VeilError('NOT_FOUND', `${ref?.name} has no ${plan} plan.`)
  }
}
