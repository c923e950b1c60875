// Plans that the planner would not make: with other choices, or on a ring too small to be secure.

import { lower } from '../../compiler/passes/index.js'
import { assemblePlan } from '../../compiler/plan/fit.js'
import { TARGETS } from '../../compiler/plan/targets.js'

/** One of `summary.planned`, put through the passes again with changes to its recipe. */
function replanned({ network }, { recipe, plan: { description } }, changes) {
  const { name, createdAt, labels, input, certificate } = description
  const changed = { ...recipe, ...changes }
  const target = TARGETS[description.plan]
  const lowering = lower(network, changed)
  const { keys } = target.chooseKeys(lowering.draft.operations, changed.parameters)
  const brief = { network, certificate, about: { name, createdAt, labels, input } }
  return assemblePlan(brief, target, changed, lowering, keys)
}

export function withComparison(model, planned, changes) {
  const { smoothing } = planned.recipe
  return replanned(model, planned, {
    smoothing: { ...smoothing, comparison: { ...smoothing.comparison, ...changes } },
  })
}

/** The same primes at ring degree 512. The upload stays a subring's if it was. */
export function insecurePlan(model, planned) {
  const { parameters, uploadPeriod } = planned.recipe
  return replanned(model, planned, {
    parameters: { ...parameters, ringDegree: 512 },
    uploadPeriod: uploadPeriod < parameters.ringDegree / 2 ? 64 : 256,
  })
}
