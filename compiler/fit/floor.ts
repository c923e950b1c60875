// Refuses a model whose answers would too often differ from the owner's network's, unless the owner asked for that little.

import { deviationOf } from '../../engine/math/vectors.js'
import type { Observations } from '../calibrate/calibration.js'
import { demand } from '../settings.js'
import { figure, percent } from '../summary/numbers.js'
import { type AnswerKind, FidelityMeter } from './fidelity.js'
import type { Approximation, Goal } from './fitter.js'

/** The least fidelity accepted by default. For values, it is an error of a tenth of their spread. */
const LEAST_FIDELITY: Record<AnswerKind, number> = { class: 0.95, tags: 0.95, values: 0.9 }

export function floorOf({ fidelity, answer }: Pick<Goal, 'fidelity' | 'answer'>): number {
  return Math.min(fidelity, LEAST_FIDELITY[answer])
}

export function assertFaithful(
  { fidelity, logitError, splitResolution }: Approximation,
  { calibration }: Observations,
  goal: Goal,
): void {
  const made = splitResolution ? "the trees' splits" : 'the activations'
  const cause = splitResolution
    ? `Many values lie within 1/${Math.floor(1 / splitResolution)} of their column's range of a threshold. Leave out ` +
      'outliers, or scale long-tailed columns as with a logarithm'
    : goal.reading
      ? "The outputs vary too little beside the network's inner values. Leave out outliers, or retrain with weight decay"
      : `The top two scores usually differ by ${figure(median(calibration.drawnLeads))}, and polynomials move them by ` +
        `up to ${figure(logitError)}. Train the network further, or make it shallower`
  demand(
    fidelity >= floorOf(goal),
    `With ${made} as polynomials, ${shortfall(fidelity, goal)} ${cause}${remedy(fidelity, goal)}`,
  )
}

/**
 * Refuses a model whose answers encryption's noise would change too often. `error` is about the largest that encryption
 * and rounding add to a score.
 */
export function assertAboveNoise(error: number, { calibration, trials }: Observations, goal: Goal): void {
  const { drawnLeads: leads } = calibration
  const spread = deviationOf(trials.fitted.map(({ logits }) => logits[logits.length - 1]))
  // Half of the calls that are closer than the error go the other way, and a usual error is half of the largest.
  const moved = trials.fitted.map(({ logits }, row) => ({
    exact: logits,
    compiled: logits.map((logit, at) => logit + (Math.sign(Math.sin(1 + row + 7 * at * at)) * error) / 2),
  }))
  const loss = goal.reading
    ? new FidelityMeter(goal.answer, trials.fitted, leads, goal.reading).counted(moved)
    : leads.filter((lead) => lead > 0 && lead < error / 2).length / leads.length / 2
  const fidelity = Math.max(0, 1 - loss)
  const usual = goal.reading
    ? `scores vary by ${figure(spread)}`
    : `top two scores usually differ by ${figure(median(leads))}`
  demand(
    fidelity >= floorOf(goal),
    `Under encryption, ${shortfall(fidelity, goal)} The ${usual}, and encryption moves them by up to ` +
      `${figure(error)}. Narrow the input range or leave out outliers${remedy(fidelity, goal)}`,
  )
}

function shortfall(fidelity: number, goal: Goal): string {
  const finding =
    goal.answer === 'values'
      ? `values move by ${percent(1 - fidelity)} of their standard deviation`
      : `${percent(fidelity)} of calibration inputs keep their answer`
  return `${finding}: a fidelity of ${figure(fidelity)}, where the least is ${floorOf(goal)}.`
}

/**
 * The end of a refusal, with the `--fidelity` that would accept the loss. That must be above 0, so a total loss has
 * none.
 */
function remedy(fidelity: number, { answer }: Goal): string {
  const least = Math.floor(fidelity * 100) / 100
  if (least > 0) return `, or accept the loss with --fidelity ${least}.`
  return answer === 'values' ? '. If one target is all but constant, export the model without it.' : '.'
}

function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1]
}
