// Plans that the planner would not make: with other precision, or on a ring too small to be secure.

import { circuitOf, lower } from '../../compiler/passes/index.js'
import { assemblePlan } from '../../compiler/plan/assemble.js'
import { PROFILES } from '../../compiler/plan/profiles.js'

/** One of `summary.planned`, put through the passes again with changes to its config. */
function replanned({ network }, { config, plan: { description } }, changes, certified?) {
  const { name, createdAt, labels, input, certificate } = description
  const changed = { ...config, ...changes }
  const profile = PROFILES[description.plan]
  const lowered = certified ? { circuit: circuitOf(certified, changed) } : lower(network, changed)
  const { keys } = profile.chooseKeys(lowered.circuit.operations, changed.parameters)
  const spec = { network, certificate, about: { name, createdAt, labels, input } }
  return assemblePlan(spec, profile, changed, lowered, keys)
}

export function withComparison(model, planned, changes) {
  const { smoothing } = planned.config
  return replanned(model, planned, {
    smoothing: { ...smoothing, comparison: { ...smoothing.comparison, ...changes } },
  })
}

/** The plan with another graph in place of its verdict's. */
export function withGraph(model, planned, certified) {
  return replanned(model, planned, {}, certified)
}

/** The same primes at ring degree 512. The upload stays a subring's if it was. */
export function insecurePlan(model, planned) {
  const { parameters, uploadPeriod } = planned.config
  return replanned(model, planned, {
    parameters: { ...parameters, ringDegree: 512 },
    uploadPeriod: uploadPeriod < parameters.ringDegree / 2 ? 64 : 256,
  })
}
