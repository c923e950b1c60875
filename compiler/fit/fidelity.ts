// How far a compiled network's answers are from the owner's. Fidelity is the share of inputs that keep their answer.
// A regression has no class, so its fidelity is 1 less its mean error, in standard deviations of its worst target.

import type { OutputTerms } from '../../common/models/description.js'
import { applyEnding } from '../../common/models/ending.js'
import { classOf } from '../../common/models/verdict.js'
import { deviationOf, largest, sum } from '../../engine/math/vectors.js'
import type { Runner } from '../calibrate/runner.js'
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

/** From a trial's logits to what the answer is read from: the values, or a score for each class or tag. */
export type Reading = (logits: Float64Array) => Float64Array

/**
 * How to read a model's answer, or undefined where the logits decide a class as they are. A tag applies where its
 * reading is over 0.
 */
export function readingOf(
  { network, ending, link, multiLabel }: OutputTerms & { readonly network: Graph },
  isRegression: boolean,
): Reading | undefined {
  const { width } = network
  if (!isRegression && !multiLabel && (!ending || width === 1)) return undefined
  const boundary = multiLabel && link === 'identity' ? 0.5 : 0
  return (logits) => {
    const outputs = applyEnding(ending, logits.slice(-width)).map((output) => output - boundary)
    return isRegression ? outputs : classLogits(outputs)
  }
}

/** A network is surer of its training data than of new inputs, so close calls are taken to be at least this dense. */
const LEAST_DENSITY_BY_MEDIAN = 0.15

export function outputsOf(runner: Runner, network: Graph, trials: readonly Trial[]): Outputs[] {
  const plain = new PlainNetwork(network)
  return trials.map(({ input, logits }) => ({
    exact: logits,
    compiled: classLogits(runner.logits(plain, input)),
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

  /** `leads` are the inputs' leads over their runners-up, which may be known for more inputs than the trials. */
  constructor(
    private readonly kind: AnswerKind,
    trials: readonly Trial[],
    leads: readonly number[],
    private readonly reading?: Reading,
  ) {
    const answers = trials.map(({ logits }) => reading?.(logits) ?? logits)
    this.deviations = answers[0].map((_, at) => deviationOf(answers.map((each) => each[at])) || 1)
    const own = reading ? answers.map((each) => this.lead(each, each)) : leads
    // An answer changes where its lead is under the error, and the error goes against it.
    this.lossForError = densityAtZero(own) / 2
  }

  counted(outputs: readonly Outputs[]): number {
    if (this.kind === 'values') return Math.min(1, this.estimated(outputs))
    const changes = (each: Outputs): boolean =>
      !isAnswered(each) ||
      (this.lead(each.exact, each.exact) > 0 && !(this.lead(each.compiled, each.exact) > 0))
    return this.read(outputs).filter(changes).length / (outputs.length || 1)
  }

  /**
   * Estimates the loss from the size of the errors, since a few inputs change too few answers to tell two good networks
   * apart.
   */
  estimated(given: readonly Outputs[]): number {
    const outputs = this.read(given)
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

  private read(outputs: readonly Outputs[]): readonly Outputs[] {
    const { reading } = this
    if (!reading) return outputs
    return outputs.map((each) => {
      const exact = reading(each.exact)
      return { exact, compiled: isAnswered(each) ? reading(each.compiled) : exact.map(() => Number.NaN) }
    })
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
