// Replaces a network's activations by polynomials, from what calibration saw, and refuses a result too unlike the
// original.

import type { Calibrated } from '../calibrate/calibration.js'
import type { Runner } from '../calibrate/runner.js'
import { activationsOf, type Graph } from '../graph/graph.js'
import { approximate, needsApproximation } from '../passes/approximate.js'
import { type Compiled, Fitter, type Goal } from './fitter.js'
import { assertFaithful, floorOf } from './floor.js'

export const DEFAULT_FIDELITY = 0.999

export function compileActivations(
  original: Graph,
  runner: Runner,
  calibrated: Calibrated,
  goal: Goal,
): Compiled {
  const observations = calibrated.whole ?? calibrated.typical
  if (!needsApproximation(original))
    return { network: approximate(original, observations.ranges), observations }
  const hasSteps = activationsOf(original, 'step').length > 0
  const compileFor = (fidelity: number): Required<Compiled> => {
    const fitter = new Fitter(original, runner, calibrated, { ...goal, fidelity })
    return fitter.measured(hasSteps ? fitter.forTrees(observations) : fitter.widest())
  }
  const first = compileFor(goal.fidelity)
  // Degrees are chosen by an estimate, so the finest are tried before the model is refused.
  const compiled = first.approximation.fidelity >= floorOf(goal) ? first : compileFor(1)
  assertFaithful(compiled.approximation, compiled.observations, goal)
  return { ...compiled, approximation: { ...compiled.approximation, wanted: goal.fidelity } }
}
