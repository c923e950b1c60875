// Judges a back end against exact arithmetic on the same noise. The noise is seeded, so an evaluation repeats.

import { VeilError } from '../../common/errors.js'
import { type CertificateSettings, featureCount, type PlanName } from '../../common/models/description.js'
import { classOf, readScores, readVerdict } from '../../common/models/verdict.js'
import { exactVote } from '../../engine/exact.js'
import { PlainNetwork } from '../../engine/graph/network.js'
import { type CompiledModel, type Plan, planOf } from '../../engine/model/model.js'
import { seededDraws } from '../../engine/smoothing.js'
import { demand } from '../settings.js'
import { FidelityTally } from './fidelity.js'
import { encryptedRunner, type Runner, simulatedRunner } from './runners.js'
import { type Evaluation, VerdictTally } from './tally.js'

export interface Example {
  readonly input: Float32Array
  readonly label: number
}

/** With the compiled network's logits. */
export type Computed = Example & { readonly logits: Float64Array }

export interface EvaluateOptions {
  readonly backend: Evaluation['backend']
  /** By default, the one that a client would take. */
  readonly plan?: PlanName
  readonly onProgress?: (done: number) => void
}

export async function evaluatePhoenix(
  model: CompiledModel,
  data: AsyncIterable<Example> | Iterable<Example>,
  { backend, plan: name, onProgress }: EvaluateOptions,
): Promise<Evaluation> {
  const plan = planOf(model, name)
  const network = new PlainNetwork(model.network)
  const { certificate } = plan.description
  const simulated = backend === 'clear' ? undefined : simulatedRunner(plan)
  const encrypted = backend === 'encrypted' ? await encryptedRunner(plan) : undefined
  const faith = new FidelityTally(model)
  const examples = faith.watching(checked(plan, data, onProgress))
  try {
    const judged = certificate
      ? await judgeVerdicts(
          network,
          plan,
          certificate,
          examples,
          encrypted ?? simulated,
          encrypted && simulated,
        )
      : await judgeScores(plan, examples, encrypted ?? simulated)
    return {
      backend,
      ...judged,
      figures: { ...judged.figures, fidelity: faith.share, plan: plan.description.plan },
    }
  } finally {
    encrypted?.close()
    simulated?.close()
  }
}

async function* checked(
  { description }: Plan,
  data: AsyncIterable<Example> | Iterable<Example>,
  onProgress: EvaluateOptions['onProgress'],
): AsyncGenerator<Example> {
  const inputs = featureCount(description.input.shape)
  const classes = description.labels.length
  let count = 0
  for await (const example of data) {
    const { input, label } = example
    count++
    demand(
      input.length === inputs,
      `Input ${count} has ${input.length} values, and the model takes ${inputs}.`,
    )
    demand(
      label >= 0 && label < classes,
      `Input ${count} has label ${label}, and the model has ${classes} classes.`,
    )
    yield example
    onProgress?.(count)
  }
  demand(count > 0, 'The data has no inputs.')
}

/** Without a runner, the verdicts are exact arithmetic's own. Counts are compared with `twin`'s. */
async function judgeVerdicts(
  network: PlainNetwork,
  plan: Plan,
  certificate: CertificateSettings,
  examples: AsyncIterable<Computed>,
  runner: Runner | undefined,
  twin: Runner | undefined,
): Promise<Omit<Evaluation, 'backend'>> {
  const { description, range = 0 } = plan
  const tally = new VerdictTally(certificate, description.labels.length, range)
  let count = 0
  let maxCountDrift = 0
  for await (const { input, label, logits } of examples) {
    const draws = seededDraws(certificate, input.length, `evaluation ${count++}`)
    const exact = exactVote(network, input, draws)
    const slots = runner?.slots(input, draws)
    const exactVerdict = exact.votes >= certificate.votesNeeded ? exact : 'abstained'
    const verdict = slots
      ? unlessOutOfRange(() => readVerdict(description, slots) ?? 'abstained')
      : exactVerdict
    tally.add({ label, cleanClass: classOf(logits), exact, verdict })
    if (slots && twin && verdict !== 'outOfRange') {
      const expected = twin.slots(input, draws)
      const drifts = description.result.slots.map((slot) => Math.abs(slots[slot] - expected[slot]))
      maxCountDrift = Math.max(maxCountDrift, ...drifts)
    }
  }
  return { figures: { ...tally.figures(), ...(twin && { maxCountDrift }) }, details: tally.details() }
}

function unlessOutOfRange<Answer>(read: () => Answer): Answer | 'outOfRange' {
  try {
    return read()
  } catch (error) {
    if (error instanceof VeilError && error.code === 'OUT_OF_PLANNED_RANGE') return 'outOfRange'
    throw error
  }
}

async function judgeScores(
  { description }: Plan,
  examples: AsyncIterable<Computed>,
  runner: Runner | undefined,
): Promise<Omit<Evaluation, 'backend'>> {
  const counts = { inputs: 0, clean: 0, right: 0, agreed: 0, outOfRange: 0 }
  let maxScoreError = 0
  for await (const { input, label, logits: exact } of examples) {
    const scores = runner
      ? unlessOutOfRange(() => readScores(description, runner.slots(input)).scores)
      : exact
    counts.inputs++
    counts.clean += Number(classOf(exact) === label)
    if (scores === 'outOfRange') {
      counts.outOfRange++
      continue
    }
    counts.right += Number(classOf(scores) === label)
    counts.agreed += Number(classOf(scores) === classOf(exact))
    maxScoreError = Math.max(maxScoreError, ...exact.map((logit, index) => Math.abs(logit - scores[index])))
  }
  const { inputs, clean, right, agreed, outOfRange } = counts
  const uncertified = { certified: 0, certifiedAccuracy: 0, unsound: 0, overcounted: 0, outOfRange }
  const shares = { cleanAccuracy: clean / inputs, accuracy: right / inputs, agreement: agreed / inputs }
  return { figures: { inputs, ...shares, ...uncertified, maxScoreError } }
}
