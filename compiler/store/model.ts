import type { Plan, StoredModel } from '../../engine/model/model.js'
import type { Graph } from '../graph/graph.js'

export interface Networks {
  /** The owner's network. */
  readonly original: Graph
  /** The same with a polynomial for each activation. The plans compute it, and are judged against it. */
  readonly network: Graph
}

export interface CompiledModel extends StoredModel, Networks {}

export function compiledModel({ original, network }: Networks, plans: readonly Plan[]): CompiledModel {
  return { description: plans[0].description, plans, original, network }
}
