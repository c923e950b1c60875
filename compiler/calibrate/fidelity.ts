// Chooses the activations' degree: the lowest at which the compiled network keeps the original's class often enough.
// A regression has no class, so its fidelity is 1 less its mean error in standard deviations of its values.

import { classOf } from '../../common/models/verdict.js'
import { deviationOf, largest, sum } from '../../engine/math/vectors.js'
import { leadNearSplits, STEP_STAGES, stepResolution } from '../circuits/step.js'
import { classLogits, leadOf } from '../graph/exact.js'
import type { Graph } from '../graph/graph.js'
import { PlainNetwork } from '../graph/network.js'
import { approximate, DEGREES, needsApproximation } from '../passes/approximate.js'
import type { Observations } from './calibration.js'
import { inTurn, type Runner } from './runner.js'

export const DEFAULT_FIDELITY = 0.999
const NEGLIGIBLE_FIDELITY = 0.0002

export interface Approximation {
  /** What the owner asked for, and the estimate for the degrees taken. */
  readonly wanted: number
  readonly fidelity: number
  /** The most that a logit moved, on the inputs tried. */
  readonly logitError: number
  /** Of trees: the share of a split's range within which a value may get a blend of both branches. */
  readonly splitResolution?: number
}

export interface Compiled {
  readonly network: Graph
  /** Those that the network was made for. */
  readonly observations: Observations
  /** Without one, the compiled network is the original but for its inner units. */
  readonly approximation?: Approximation
}

interface Goal {
  readonly fidelity: number
  readonly isRegression: boolean
  readonly certifies: boolean
}

/** For the whole input range, unless the wider polynomials would cost fidelity. A split has too thin a margin for less. */
export async function compileActivations(
  original: Graph,
  runner: Runner,
  { typical, whole }: { typical: Observations; whole?: Observations },
  goal: Goal,
): Promise<Compiled> {
  const wide = whole && (await compileFor(original, runner, whole, goal))
  const fidelityOf = ({ approximation }: Compiled): number =>
    Math.min(goal.fidelity, approximation?.fidelity ?? 1)
  if (wide && (fidelityOf(wide) === goal.fidelity || whole.ranges.gaps.size > 0)) return wide
  const narrow = await compileFor(original, runner, typical, goal)
  return wide && fidelityOf(narrow) - fidelityOf(wide) < NEGLIGIBLE_FIDELITY ? wide : narrow
}

async function compileFor(
  original: Graph,
  runner: Runner,
  observations: Observations,
  goal: Goal,
): Promise<Compiled> {
  const { ranges, trials, calibration } = observations
  if (!needsApproximation(original)) return { network: approximate(original, ranges, 0), observations }
  // A class changes where its lead is under the error, and the error goes against it.
  const lossForError = goal.isRegression
    ? 1 / (deviationOf(trials.map(({ logits }) => logits[logits.length - 1])) || 1)
    : densityAtZero(calibration.drawnLeads) / 2
  const hasSteps = ranges.gaps.size > 0
  let best: { compiled: Compiled; loss: number } | undefined
  for (let rung = 0; ; rung++) {
    const network = approximate(original, ranges, DEGREES[rung])
    const plain = new PlainNetwork(network)
    const errors = await inTurn(trials, async ({ input, logits }) =>
      errorOf(logits, classLogits(await runner.logits(plain, input))),
    )
    const total = sum(errors.map(({ lead, logit }) => (goal.isRegression ? logit : lead)))
    // Many rows can share a value beside a threshold, which the estimate does not see. Steps have trials enough to count.
    const counted = errors.filter((_, at) => hasSteps && !goal.isRegression && !trials[at].isNoisy)
    const changed = counted.filter(({ changesClass }) => changesClass).length / (counted.length || 1)
    const fidelity = Math.max(0, 1 - Math.max(changed, (lossForError * total) / errors.length))
    const logitError = largest(errors.map(({ logit }) => logit))
    const splitResolution = hasSteps ? stepResolution(STEP_STAGES[rung]) : undefined
    const approximation = { wanted: goal.fidelity, fidelity, logitError, splitResolution }
    const compiled = { network, observations, approximation }
    if (splitResolution && goal.certifies) {
      // A finer split keeps more classes, but its noise costs certificates.
      const loss = 1 - fidelity + 2 * lossForError * leadNearSplits(logitError, splitResolution)
      if (best && best.loss < loss) return best.compiled
      best = { compiled, loss }
    }
    if (fidelity >= goal.fidelity || rung === DEGREES.length - 1) return compiled
  }
}

function errorOf(
  exact: Float64Array,
  compiled: Float64Array,
): { lead: number; logit: number; changesClass: boolean } {
  const top = classOf(exact)
  return {
    lead: Math.abs(leadOf(compiled, top) - leadOf(exact, top)),
    logit: largest(exact.map((logit, at) => Math.abs(logit - compiled[at]))),
    changesClass: classOf(compiled) !== top && leadOf(exact, top) > 0,
  }
}

/** The share of inputs for each unit of lead, among the closest calls. Too few classes change for them to be counted. */
function densityAtZero(leads: readonly number[]): number {
  const rising = leads.toSorted((a, b) => a - b)
  const closest = Math.max(Math.ceil(Math.sqrt(rising.length)), rising.findIndex((lead) => lead > 0) + 1)
  return closest / rising.length / (rising[closest - 1] || 1)
}
