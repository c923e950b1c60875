// Chooses the activations' degree: the lowest at which the compiled network keeps the original's class often enough.

import { classOf } from '../common/models/verdict.js'
import { classLogits, leadOf } from '../engine/exact.js'
import { activationsOf, type Graph } from '../engine/graph/graph.js'
import { PlainNetwork } from '../engine/graph/network.js'
import { largest, sum } from '../engine/math/vectors.js'
import { approximate, DEGREES } from '../engine/passes/approximate.js'
import type { Observations } from './calibration.js'

export const DEFAULT_FIDELITY = 0.999

export interface Approximation {
  /** What the owner asked for, and the estimate for the degrees taken. */
  readonly wanted: number
  readonly fidelity: number
  /** The most that a logit moved, on the inputs tried. */
  readonly logitError: number
}

/** Without an `approximation`, the compiled network is the original but for its inner units. */
export function compileActivations(
  original: Graph,
  { ranges, trials, calibration }: Observations,
  wanted: number,
): { network: Graph; approximation?: Approximation } {
  if (activationsOf(original, 'formula').length === 0) return { network: approximate(original, ranges, 0) }
  const density = densityAtZero(calibration.drawnLeads)
  for (let rung = 0; ; rung++) {
    const network = approximate(original, ranges, DEGREES[rung])
    const plain = new PlainNetwork(network)
    const errors = trials.map(({ input, logits }) => errorOf(logits, classLogits(plain.logits(input))))
    // A class changes where its lead is under the error, and the error goes against it.
    const fidelity = Math.max(0, 1 - (density * sum(errors.map(({ lead }) => lead))) / errors.length / 2)
    if (fidelity >= wanted || rung === DEGREES.length - 1) {
      return {
        network,
        approximation: { wanted, fidelity, logitError: largest(errors.map(({ logit }) => logit)) },
      }
    }
  }
}

function errorOf(exact: Float64Array, compiled: Float64Array): { lead: number; logit: number } {
  const top = classOf(exact)
  return {
    lead: Math.abs(leadOf(compiled, top) - leadOf(exact, top)),
    logit: largest(exact.map((logit, at) => Math.abs(logit - compiled[at]))),
  }
}

/** The share of inputs for each unit of lead, among the closest calls. Too few classes change for them to be counted. */
function densityAtZero(leads: readonly number[]): number {
  const rising = leads.toSorted((a, b) => a - b)
  const closest = Math.max(Math.ceil(Math.sqrt(rising.length)), rising.findIndex((lead) => lead > 0) + 1)
  return closest / rising.length / (rising[closest - 1] || 1)
}
