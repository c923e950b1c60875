// Runs examples on a back end and in exact arithmetic, on the same noise, which is seeded by each one's place in the
// data.

import { VeilError } from '../common/errors.js'
import type { Row } from '../common/models/columns.js'
import { encodeRow } from '../common/models/columns.js'
import { joinCopies } from '../common/models/copies.js'
import { type CertificateSettings, featureCount } from '../common/models/description.js'
import { applyEnding } from '../common/models/ending.js'
import { orOutOfRange } from '../common/models/guard.js'
import { classOf, readClass, readScores, readVerdict } from '../common/models/verdict.js'
import { Runner as PlainRunner } from '../compiler/calibrate/runner.js'
import type { Label } from '../compiler/calibrate/survey.js'
import { type ExactVote, exactVote, exactVoteOfCopies } from '../compiler/graph/exact.js'
import { PlainNetwork } from '../compiler/graph/network.js'
import type { Networks } from '../compiler/store/model.js'
import { type EvaluatorName, loopsOf } from '../engine/evaluators/select.js'
import type { Loops } from '../engine/evaluators/simulated/slots.js'
import { largest } from '../engine/math/vectors.js'
import type { Plan } from '../engine/model/model.js'
import { seededDraws } from '../engine/smoothing.js'
import { encryptedRunner, type Runner, simulatedRunner } from './runners.js'
import type { Evaluation, Outcome } from './tally.js'

export interface Example {
  /** One number for each feature. */
  readonly input: Row
  readonly label: Label
  /** Where the client draws the noise: the encoding of each noisy copy, in the order in which they are sent. */
  readonly copies?: readonly Float32Array[]
}

export interface Finding {
  readonly label: Label
  /**
   * The logits of the compiled network and of the owner's, after any ending. The first are NaN where the guard tripped.
   */
  readonly logits: Float64Array
  readonly original: Float64Array
  /** Absent under a certificate, and for an input that ended out of range. */
  readonly scores?: ArrayLike<number>
  /** Set for a model that reveals only its class. */
  readonly decision?: number | 'abstained' | 'outOfRange'
  readonly outcome?: Outcome
  /** Under encryption: the largest gap between a decrypted count and `simulated`'s. */
  readonly countDrift?: number
}

/** One input's vote in exact arithmetic, and its slots on each back end that ran it. */
interface Trial {
  readonly exact: ExactVote
  readonly slots?: Float64Array
  readonly expected?: Float64Array
  /** Whether a client would have refused the input, and sent a decoy in its place. */
  readonly isRefused?: boolean
}

export class Judge {
  private readonly compiled: PlainNetwork
  private readonly original: PlainNetwork

  /**
   * Without a `runner`, the answers are those of exact arithmetic. `twin` is the simulation that its counts are
   * compared with.
   */
  private constructor(
    { network, original }: Networks,
    private readonly description: Plan['description'],
    loops: Loops,
    private readonly plain: PlainRunner,
    private readonly runner?: Runner,
    private readonly twin?: Runner,
  ) {
    this.compiled = new PlainNetwork(network, loops.fourDots)
    this.original = new PlainNetwork(original)
  }

  static async open(
    networks: Networks,
    plan: Plan,
    backend: Evaluation['backend'],
    evaluator: EvaluatorName,
  ): Promise<Judge> {
    const loops = await loopsOf(evaluator)
    const plain = await PlainRunner.open(networks.original)
    if (backend === 'clear') return new Judge(networks, plan.description, loops, plain)
    const simulated = simulatedRunner(plan, loops)
    const runners = backend === 'encrypted' ? [await encryptedRunner(plan), simulated] : [simulated]
    return new Judge(networks, plan.description, loops, plain, ...runners)
  }

  /** Judges examples that share one call. `first` is the position of the first of them in the data. */
  findings(examples: readonly Example[], first: number): Finding[] {
    const { input: described, certificate, ending } = this.description
    const ended = (scores: Float64Array): Float64Array =>
      scores.every(Number.isFinite) ? applyEnding(ending, scores) : scores.map(() => Number.NaN)
    const inputs = examples.map(({ input }) => encodeRow(described, input))
    const plain = inputs.map((input, row) => ({
      label: examples[row].label,
      logits: ended(this.plain.logits(this.compiled, input)),
      original: ended(this.plain.logits(this.original, input)),
    }))
    if (this.description.revealsClass) return this.withDecisions(plain, inputs)
    if (!certificate) return this.withScores(plain, inputs)
    const trials = certificate.drawnByClient
      ? examples.map(({ copies = [] }) => this.onCopies(copies, certificate))
      : this.onDraws(inputs, certificate, first)
    return plain.map((finding, row) => this.withVerdict(finding, trials[row], certificate))
  }

  private withScores(plain: readonly Finding[], inputs: readonly Float32Array[]): Finding[] {
    const { runner, description } = this
    const scores = runner
      ? runner.rows(inputs).map((slots) => unlessOutOfRange(() => readScores(description, slots).scores))
      : plain.map(({ logits }) => (logits.every(Number.isFinite) ? logits : undefined))
    return plain.map((finding, row) => ({ ...finding, scores: scores[row] }))
  }

  private withDecisions(plain: readonly Finding[], inputs: readonly Float32Array[]): Finding[] {
    const { runner, description } = this
    const decisions = runner
      ? runner
          .rows(inputs)
          .map((slots) => unlessOutOfRange(() => readClass(description, slots) ?? 'abstained'))
      : plain.map(({ logits }) => (logits.every(Number.isFinite) ? classOf(logits) : undefined))
    return plain.map((finding, row) => ({ ...finding, decision: decisions[row] ?? 'outOfRange' }))
  }

  private onDraws(inputs: readonly Float32Array[], certificate: CertificateSettings, first: number): Trial[] {
    const features = featureCount(this.description.input.shape)
    const draws = inputs.map((_, row) => seededDraws(certificate, features, `evaluation ${first + row}`))
    const [rows, expected] = [this.runner, this.twin].map((runner) => runner?.rows(inputs, draws))
    return inputs.map((input, row) => ({
      exact: exactVote(this.compiled, input, draws[row]),
      slots: rows?.[row],
      expected: expected?.[row],
    }))
  }

  private onCopies(copies: readonly Float32Array[], { samples }: CertificateSettings): Trial {
    const { input } = this.description
    const encoded = copies.map((copy) => encodeRow(input, copy))
    const exact = exactVoteOfCopies(this.compiled, encoded, samples)
    const joined = unlessOutOfRange(() => joinCopies(input, copies))
    if (!joined) return { exact, isRefused: true }
    return { exact, slots: this.runner?.slots(joined), expected: this.twin?.slots(joined) }
  }

  private withVerdict(
    finding: Finding,
    { exact, slots, expected, isRefused }: Trial,
    { votesNeeded }: CertificateSettings,
  ): Finding {
    const { description } = this
    const exactVerdict = exact.votes >= votesNeeded ? exact : 'abstained'
    const inClear = Number.isFinite(exact.spread) && !isRefused ? exactVerdict : undefined
    const read = slots ? unlessOutOfRange(() => readVerdict(description, slots) ?? 'abstained') : inClear
    const verdict = read ?? 'outOfRange'
    const countDrift =
      slots && expected && verdict !== 'outOfRange'
        ? largest(description.result.slots.map((slot) => Math.abs(slots[slot] - expected[slot])))
        : undefined
    const outcome: Outcome = {
      label: Number(finding.label),
      cleanClass: classOf(finding.logits),
      exact,
      verdict,
    }
    return { ...finding, outcome, countDrift }
  }
}

function unlessOutOfRange<Answer>(read: () => Answer): Answer | undefined {
  const answer = orOutOfRange(read)
  return answer instanceof VeilError ? undefined : answer
}
