// Chooses the ranges and degrees of one compiled network, and measures what it costs in fidelity.

import { VeilError } from '../../common/errors.js'
import type { Calibrated, Observations } from '../calibrate/calibration.js'
import type { Runner } from '../calibrate/runner.js'
import { leadNearSplits, STEP_STAGES, stepResolution } from '../circuits/step.js'
import { boundsOf, type Extent, isCheapToBound } from '../graph/bounds.js'
import { activationsOf, type Graph } from '../graph/graph.js'
import { PlainNetwork } from '../graph/network.js'
import { approximate, type Ranges } from '../passes/approximate.js'
import { levelsBeforeRefresh } from '../passes/place-levels.js'
import { type Allowance, approximantsOf } from './approximants.js'
import {
  chooseRungs,
  chooseSparingComposites,
  finestRungs,
  type Ladder,
  type Rungs,
  type Search,
} from './degrees.js'
import { domainOf } from './domain.js'
import { type AnswerKind, FidelityMeter, largestError, outputsOf, type Reading } from './fidelity.js'
import { Histogram } from './histogram.js'
import { isProven, PROOF_MARGIN } from './proof.js'

/** The fidelity on usual rows that is worth giving up, to answer every row of a table. */
const PRICE_OF_WIDTH = { class: 0.002, tags: 0.002, values: 0.02 }
/** On the data's own ranges, composites and their further refreshes are spent only to keep the loss under this. */
const LOSS_WORTH_COMPOSITES = { class: 0.02, tags: 0.02, values: 0.04 }
/** A factor on the largest error that was measured, since other inputs have larger ones. */
const ERROR_SAFETY = 2

export interface Approximation {
  /** The fidelity that the owner asked for. */
  readonly wanted: number
  /**
   * The fidelity on `inputs` calibration inputs that were held out or, with none to spare, on those that were fitted
   * to.
   */
  readonly fidelity: number
  readonly inputs: number
  /** The most that a logit moved on calibration's inputs. */
  readonly logitError: number
  /**
   * Twice the most that a logit moved on any input that was answered, distorted ones too. Trees and transformers have
   * none.
   */
  readonly errorBound?: number
  /** How the polynomials are kept to their ranges. */
  readonly ranges?: 'proven' | 'guarded'
  /** For trees: the share of a split's range within which a value may get a mixture of both branches. */
  readonly splitResolution?: number
}

export interface Compiled {
  readonly network: Graph
  /** The observations that the network was fitted to. */
  readonly observations: Observations
  /** Absent if the compiled network is the original but for the units of its inner values. */
  readonly approximation?: Approximation
}

export interface Goal {
  readonly fidelity: number
  readonly answer: AnswerKind
  readonly reading?: Reading
  readonly certifies: boolean
  /** Whether a refresh may be spent on a finer activation. */
  readonly mayRefresh: boolean
}

/** A compiled network, and the loss of fidelity that is expected of it. */
interface Candidate extends Pick<Approximation, 'ranges' | 'splitResolution'> {
  readonly observations: Observations
  readonly network: Graph
  readonly loss: number
  /** The same network with thresholds placed by the fitted rows alone, on which to measure fidelity. */
  readonly twin?: Graph
}

export class Fitter {
  private readonly meter: FidelityMeter

  constructor(
    private readonly original: Graph,
    private readonly runner: Runner,
    private readonly calibrated: Calibrated,
    private readonly goal: Goal,
  ) {
    const { trials, calibration } = calibrated.typical
    this.meter = new FidelityMeter(goal.answer, trials.fitted, calibration.drawnLeads, goal.reading)
  }

  /**
   * Fits on the widest ranges that cost little fidelity: proven ones, or else a table's furthest corners, or else the
   * data's own.
   */
  widest(): Candidate {
    const { typical, whole } = this.calibrated
    const wider: Candidate[] = []
    for (const attempt of whole ? [() => this.proven(whole), () => this.guarded(whole)] : []) {
      const candidate = unlessUndefinedThere(attempt)
      if (candidate && candidate.loss <= 1 - this.goal.fidelity)
        return wider.find(this.isNear(candidate)) ?? candidate
      if (candidate) wider.push(candidate)
    }
    const narrow = this.guarded(typical, this.goal.mayRefresh && !this.goal.certifies)
    return wider.find(this.isNear(narrow)) ?? narrow
  }

  /**
   * Fits a model with tree splits. A split has too thin a margin for any range but the whole, and all splits share one
   * number of stages.
   */
  forTrees(observations: Observations): Candidate {
    const { original, runner, meter, goal } = this
    const { ranges, trials } = observations
    const ladders = this.laddersFor(observations, { isGuarded: true, mayCompose: false })
    let best: { candidate: Candidate; cost: number } | undefined
    for (const [rung, stages] of STEP_STAGES.entries()) {
      const rungs = finestRungs(ladders).map((finest) => Math.min(finest, rung))
      const network = this.networkAt(ranges, ladders, rungs, stages)
      const outputs = outputsOf(runner, network, trials.fitted)
      // Many rows can share a value beside a threshold, which the estimate does not see. Steps have trials enough to count.
      const counted = meter.counted(outputs.filter((_, at) => !trials.fitted[at].isNoisy))
      const loss = Math.max(meter.estimated(outputs), counted)
      const splitResolution = stepResolution(stages)
      // A finer split keeps more classes, but its noise costs certificates.
      const noise = goal.certifies
        ? 2 * meter.lossForError * leadNearSplits(largestError(outputs), splitResolution)
        : 0
      if (goal.certifies && best && best.cost < loss + noise) break
      const twin = this.networkAt({ ...ranges, gaps: this.calibrated.fittedGaps }, ladders, rungs, stages)
      const hasGuard = activationsOf(original, 'formula').length > 0
      const candidate = {
        observations,
        network,
        loss,
        splitResolution,
        twin,
        ...(hasGuard && { ranges: 'guarded' as const }),
      }
      best = { candidate, cost: loss + noise }
      if (loss <= 1 - goal.fidelity) break
    }
    return (best as { candidate: Candidate }).candidate
  }

  measured({ observations, network, twin, ranges, splitResolution }: Candidate): Required<Compiled> {
    const { runner, meter, goal } = this
    const { fitted, heldOut, distorted } = observations.trials
    const [own, others, unusual] = [
      outputsOf(runner, network, fitted),
      outputsOf(runner, twin ?? network, heldOut),
      outputsOf(runner, network, distorted),
    ]
    const logitError = largestError([...own, ...others])
    const approximation = {
      wanted: goal.fidelity,
      fidelity: 1 - meter.counted(others.length > 0 ? others : own),
      inputs: others.length,
      logitError,
      ranges,
      ...(splitResolution
        ? { splitResolution }
        : { errorBound: ERROR_SAFETY * Math.max(logitError, largestError(unusual)) }),
    }
    return { network, observations, approximation }
  }

  private isNear({ loss }: Candidate): (wider: Candidate) => boolean {
    const { fidelity, answer } = this.goal
    return (wider) => wider.loss <= Math.max(1 - fidelity, loss) + PRICE_OF_WIDTH[answer]
  }

  private proven(whole: Observations): Candidate | undefined {
    const { original, goal } = this
    const { box } = this.calibrated
    if (!box || !isCheapToBound(original)) return undefined
    const ranges = { ...whole.ranges, extents: boundsOf(original, box), margin: PROOF_MARGIN }
    const candidate = this.cheapest({ ...whole, ranges }, { isGuarded: false, mayCompose: goal.mayRefresh })
    return isProven(original, candidate.network, box) ? { ...candidate, ranges: 'proven' } : undefined
  }

  private guarded(observations: Observations, mayCompose = false): Candidate {
    return { ...this.cheapest(observations, { isGuarded: true, mayCompose }), ranges: 'guarded' }
  }

  private cheapest(observations: Observations, allowance: Omit<Allowance, 'levelsAfter'>): Candidate {
    const { runner, meter, goal } = this
    const ladders = this.laddersFor(observations, allowance)
    const networkAt = (rungs: Rungs): Graph => this.networkAt(observations.ranges, ladders, rungs)
    const search: Search = { ladders, networkAt, runner, meter, trials: observations.trials.fitted }
    const wanted = 1 - goal.fidelity
    // When the finest fit is asked for, take composites wherever they help.
    const tolerated = wanted === 0 ? 0 : Math.max(wanted, LOSS_WORTH_COMPOSITES[goal.answer])
    const { rungs, loss } = allowance.isGuarded
      ? chooseSparingComposites(search, wanted, tolerated)
      : chooseRungs(search, wanted)
    return { observations, network: networkAt(rungs), loss }
  }

  /** A ladder of approximants for each activation, in order. */
  private laddersFor({ ranges, trials }: Observations, allowance: Omit<Allowance, 'levelsAfter'>): Ladder[] {
    const { original, runner } = this
    const activations = activationsOf(original, 'formula')
    const maps = activations.map(({ operands }) => operands[0])
    const domains = activations.map((each, at) =>
      domainOf(each, ranges.extents.get(maps[at]) as Extent, ranges.margin),
    )
    const histograms = domains.map((domain) => new Histogram(domain))
    const plain = new PlainNetwork(original)
    for (const { input } of activations.length > 0 ? trials.fitted : []) {
      const first = runner.firstLayer(plain, input)
      runner.logitsAfter(plain, first, (map, values) => histograms[maps.indexOf(map)]?.add(values))
    }
    const levelsAfter = levelsBeforeRefresh(original)
    return activations.map((each, at) => ({
      width: each.width,
      approximants: approximantsOf(domains[at], histograms[at], {
        ...allowance,
        levelsAfter: levelsAfter.get(each) as number,
      }),
    }))
  }

  private networkAt(ranges: Ranges, ladders: readonly Ladder[], rungs: Rungs, stages?: number): Graph {
    const activations = activationsOf(this.original, 'formula')
    const chosen = new Map(activations.map((each, at) => [each, ladders[at].approximants[rungs[at]]]))
    return approximate(this.original, ranges, chosen, stages)
  }
}

/** Swallows the refusal of a wide range: a root or a logarithm may be undefined there and yet fine on the data's. */
function unlessUndefinedThere(attempt: () => Candidate | undefined): Candidate | undefined {
  try {
    return attempt()
  } catch (error) {
    if (error instanceof VeilError) return undefined
    throw error
  }
}
