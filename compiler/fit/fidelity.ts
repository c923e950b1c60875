// How far a compiled network's answers are from the owner's. Fidelity is the share of inputs that keep their answer.
// A regression has no class, so its fidelity is 1 less its mean error, in standard deviations of its worst target.

import { classOf } from '../../common/models/verdict.js'
import { deviationOf, largest, sum } from '../../engine/math/vectors.js'
import { inTurn, type Runner } from '../calibrate/runner.js'
import type { Trial } from '../calibrate/trials.js'
import { classLogits, leadOf } from '../graph/exact.js'
import type { Graph } from '../graph/graph.js'
import { PlainNetwork } from '../graph/network.js'

export type AnswerKind = 'class' | 'tags' | 'values'

/** One input's outputs from both networks. The compiled ones are NaN if the guard tripped. */
export interface Outputs {
  readonly exact: Float64Array
  readonly compiled: Float64Array
}

/** A network is surer of its training data than of new inputs, so close calls are taken to be at least this dense. */
const LEAST_DENSITY_BY_MEDIAN = 0.15

export async function outputsOf(
  runner: Runner,
  network: Graph,
  trials: readonly Trial[],
): Promise<Outputs[]> {
  const plain = new PlainNetwork(network)
  return inTurn(trials, async ({ input, logits }) => ({
    exact: logits,
    compiled: classLogits(await runner.logits(plain, input)),
  }))
}

export function isAnswered({ compiled }: Outputs): boolean {
  return compiled.every(Number.isFinite)
}

/** The most that an output moved, on the inputs that were answered. */
export function largestError(outputs: readonly Outputs[]): number {
  const errors = outputs
    .filter(isAnswered)
    .map(({ exact, compiled }) => largest(exact.map((value, at) => Math.abs(value - compiled[at]))))
  return Math.max(0, largest(errors))
}

/** Counts and estimates the loss, which is 1 less the fidelity. */
export class FidelityMeter {
  /** The share of answers that are expected to change, for each unit of error in the lead. */
  readonly lossForError: number
  private readonly deviations: Float64Array

  /** `leads` are of more inputs than the trials, where they are known. */
  constructor(
    private readonly kind: AnswerKind,
    trials: readonly Trial[],
    leads: readonly number[],
  ) {
    this.deviations = trials[0].logits.map(
      (_, at) => deviationOf(trials.map(({ logits }) => logits[at])) || 1,
    )
    const own = kind === 'tags' ? trials.map(({ logits }) => this.lead(logits, logits)) : leads
    // An answer changes where its lead is under the error, and the error goes against it.
    this.lossForError = densityAtZero(own) / 2
  }

  counted(outputs: readonly Outputs[]): number {
    if (this.kind === 'values') return Math.min(1, this.estimated(outputs))
    const changes = (each: Outputs): boolean =>
      !isAnswered(each) ||
      (this.lead(each.exact, each.exact) > 0 && !(this.lead(each.compiled, each.exact) > 0))
    return outputs.filter(changes).length / (outputs.length || 1)
  }

  /** From the size of the errors, since a few inputs change too few answers to tell two good networks apart. */
  estimated(outputs: readonly Outputs[]): number {
    const meanOf = (error: (each: Outputs) => number): number =>
      sum(outputs.map((each) => (isAnswered(each) ? Math.abs(error(each)) : Number.POSITIVE_INFINITY))) /
      outputs.length
    if (this.kind !== 'values')
      return (
        this.lossForError *
        meanOf(({ exact, compiled }) => this.lead(compiled, exact) - this.lead(exact, exact))
      )
    return largest(
      this.deviations.map(
        (deviation, at) => meanOf(({ exact, compiled }) => compiled[at] - exact[at]) / deviation,
      ),
    )
  }

  /** By how much these outputs give the same answer as the exact ones. It is negative if they give another. */
  private lead(outputs: Float64Array, exact: Float64Array): number {
    if (this.kind !== 'tags') return leadOf(outputs, classOf(exact))
    return -largest(outputs.map((score, tag) => (exact[tag] > 0 ? -score : score)))
  }
}

/** The share of inputs for each unit of lead, among the closest calls. */
function densityAtZero(leads: readonly number[]): number {
  const rising = leads.toSorted((a, b) => a - b)
  const closest = Math.max(Math.ceil(Math.sqrt(rising.length)), rising.findIndex((lead) => lead > 0) + 1)
  return Math.max(
    closest / rising.length / (rising[closest - 1] || 1),
    LEAST_DENSITY_BY_MEDIAN / (rising[rising.length >> 1] || 1),
  )
}
