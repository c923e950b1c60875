// Evaluates a Phoenix model: deals the data out to a judge on each thread, and adds up what they find.

import { availableParallelism, totalmem } from 'node:os'
import { inOrder } from '../common/in-order.js'
import { copyCount } from '../common/models/copies.js'
import { featureCount, isRegression, type PlanName } from '../common/models/description.js'
import { packagePath } from '../common/paths.js'
import { demand } from '../compiler/settings.js'
import type { CompiledModel } from '../compiler/store/model.js'
import { resolveEvaluator } from '../engine/evaluators/select.js'
import { type Plan, planOf } from '../engine/model/model.js'
import { weightBytes } from '../engine/program/weights.js'
import { Thread } from '../sdk/threads/thread.js'
import { DecisionTally } from './decisions.js'
import type { Example, Finding } from './judge.js'
import type { JudgeOperations } from './judge-thread.js'
import { answerOf, ScoreTally } from './scores.js'
import { type Evaluation, VerdictTally } from './tally.js'

export interface EvaluateOptions {
  readonly backend: Evaluation['backend']
  /** By default, the one that a client would take. */
  readonly plan?: PlanName
  /** Whether to run the plan's bulk form. */
  readonly bulk?: boolean
  /** By default one for each core. Under encryption it is one in all, since the evaluator has threads of its own. */
  readonly threads?: number
  readonly onProgress?: (done: number) => void
}

type Examples = AsyncIterable<Example> | Iterable<Example>

interface Share {
  readonly examples: readonly Example[]
  readonly first: number
  readonly turn: number
}

/**
 * A thread's share is this part of the examples dealt so far, so that messages are few and yet no thread ends long
 * after the others.
 */
const SHARE_OF_DEALT = 1 / 64
const LARGEST_SHARE = 1024
const SHARES_AHEAD = 4
/** A judge makes thousands of small arrays for each input, and a smaller heap would collect them all the time. */
const JUDGE_HEAP_MB = 48

export async function evaluatePhoenix(
  model: CompiledModel,
  data: Examples,
  options: EvaluateOptions,
): Promise<Evaluation> {
  const { backend, plan: name, bulk, onProgress } = options
  const plan = bulk ? planOf(model, name).bulk : planOf(model, name)
  demand(plan !== undefined, `The ${name ?? model.description.plan} plan takes one input at a time.`)
  const { description, range = 0 } = plan
  const { certificate, labels } = description
  const verdicts = certificate && new VerdictTally(certificate, labels.length, range)
  const scores = description.revealsClass ? new DecisionTally() : new ScoreTally(description)
  let [inputs, kept, maxCountDrift] = [0, 0, 0]
  for await (const findings of findingsOn(model, plan, data, options)) {
    for (const finding of findings) {
      const { logits, original, outcome, countDrift = 0 } = finding
      if (outcome) verdicts?.add(outcome)
      else scores.add(finding)
      kept += Number(answerOf(description, logits) === answerOf(description, original))
      maxCountDrift = Math.max(maxCountDrift, countDrift)
    }
    inputs += findings.length
    onProgress?.(inputs)
  }
  const figures = {
    ...(verdicts ?? scores).figures(),
    ...(verdicts && backend === 'encrypted' && { maxCountDrift }),
    fidelity: isRegression(description) ? undefined : kept / inputs,
    plan: description.plan,
  }
  return { backend, figures, ...(verdicts && { details: verdicts.details() }) }
}

/** A thread holds up to twice what the encoded weights take on a server. Together they get half of the memory. */
export function threadsThatFit(
  { program, description }: Plan,
  cores = availableParallelism(),
  memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY),
): number {
  const threadBytes = 2 * weightBytes(program, description.encryption).transformed
  return Math.max(1, Math.min(cores, Math.floor(memoryBytes / 2 / threadBytes)))
}

/**
 * Gives the findings in the data's order. Shares go to the threads in strict rotation, so that the simulated noise
 * repeats.
 */
async function* findingsOn(
  { original, network }: CompiledModel,
  plan: Plan,
  data: Examples,
  { backend, threads: count = backend === 'encrypted' ? 1 : threadsThatFit(plan) }: EvaluateOptions,
): AsyncGenerator<Finding[]> {
  // Resolved here, so that the threads do not each build the add-on.
  const { name: evaluator } = await resolveEvaluator(backend === 'clear' ? 'reference' : 'auto')
  const script = Promise.resolve({
    path: packagePath('dist/evaluation/judge-thread.js'),
    youngHeapMb: JUDGE_HEAP_MB,
  })
  const judges: { thread: Thread<JudgeOperations>; opened: Promise<void> }[] = []
  const judge = async ({ examples, first, turn }: Share): Promise<Finding[]> => {
    if (turn < count) {
      const thread = new Thread<JudgeOperations>('evaluation', script)
      judges.push({ thread, opened: thread.call('open', { original, network }, plan, backend, evaluator) })
    }
    const { thread, opened } = judges[turn % count]
    await opened
    return thread.call('findings', examples, first)
  }
  try {
    yield* inOrder(sharesOf(plan, data), judge, { window: SHARES_AHEAD * count })
  } finally {
    await Promise.all(judges.map(({ thread }) => thread.close()))
  }
}

/** Checks the examples and cuts them into shares. Every share but the last is a whole number of full calls. */
async function* sharesOf({ description }: Plan, data: Examples): AsyncGenerator<Share> {
  const features = featureCount(description.input.shape)
  const classes = description.labels.length
  const examples: Example[] = []
  let [count, turn] = [0, 0]
  const share = (): Share => ({ first: count - examples.length, turn: turn++, examples: examples.splice(0) })
  for await (const { input, label, copies } of data) {
    count++
    demand(
      input.length === features,
      `Input ${count} has ${input.length} values, and the model takes ${features}.`,
    )
    demand(
      isRegression(description) || [label].flat().every((each) => each >= 0 && each < classes),
      `Input ${count} has label ${label}, and the model has ${classes} classes.`,
    )
    demand(
      (copies?.length ?? 1) === copyCount(description),
      `Input ${count} has ${copies?.length ?? 'no'} noisy copies, and the model takes ${copyCount(description)}.`,
    )
    const size = examples.push({ input: input.slice(), label, copies })
    if (
      size % description.upload.rows === 0 &&
      size >= Math.min(LARGEST_SHARE / copyCount(description), SHARE_OF_DEALT * count)
    )
      yield share()
  }
  demand(count > 0, 'The data has no inputs.')
  if (examples.length > 0) yield share()
}
