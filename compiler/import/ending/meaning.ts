// What a model's outputs mean, and so which of its last steps are left to the client.

import type { Formula } from '../../../common/formula.js'
import {
  type Ending,
  type Link,
  MAX_CLASSES,
  MAX_ENDING_STEPS,
  type OutputTerms,
} from '../../../common/models/description.js'
import { applyEnding, endingFaults } from '../../../common/models/ending.js'
import { tabulate } from '../../../engine/math/vectors.js'
import { NodeError } from '../pointwise.js'
import { isConstant, type Tensor } from '../tensor.js'
import { composed, directionOf, logitLine, staysWithin } from './curves.js'
import {
  curveOf,
  type Expression,
  expressionsOf,
  isScore,
  lastCurveOf,
  onLine,
  onServer,
  tensorOfScores,
  wholeGroupOf,
} from './expression.js'
import { type Lowered, lowerOutputs, lowerTogether } from './lower.js'

export type Reveal = 'verdict' | 'scores' | 'values'

/** What the owner asks for, and what the file says of itself. */
export interface Task {
  readonly reveal: Reveal
  /** A pipeline says whether it picks one class or gives several tags. */
  readonly picks?: 'class' | 'tags'
  /** The pipeline's estimators give probabilities with no curve, as a forest does. */
  readonly givesShares?: boolean
}

export interface Meaning extends OutputTerms {
  /** There is one output, and only data can tell whether it is a logit or a probability. */
  readonly isUnclear?: boolean
  /** The scores have the order of the file's outputs, and not their values. */
  readonly keepsOnlyOrder?: boolean
}

type Split = Meaning & Lowered

const EXP: Formula = [{ primitive: 'exp', operands: [{ of: 0 }] }]
const SUM_TOLERANCE = 1e-5
/** The sizes of the scores at which two outputs are tested for adding up to 1. */
const TRIAL_SIZES = [0.01, 0.1, 0.3, 1, 3, 10]

/** The scores for the server to compute, and what they mean. A model of two classes may have one output. */
export function splitEnding(output: Tensor, task: Task): Meaning & { scores: Tensor } {
  if (isConstant(output)) return { scores: output }
  const outputs = expressionsOf(output.node, task.picks !== undefined)
  const { scores, ...meaning } = task.reveal === 'values' ? forClient(outputs) : classified(outputs, task)
  return { ...meaning, scores: tensorOfScores(scores) }
}

function classified(given: readonly Expression[], task: Task): Split {
  const { picks, reveal } = task
  const { outputs, link, multiLabel } = withoutLink(given, task)
  if (multiLabel) return { ...forClient(outputs), link, multiLabel }
  if (outputs.length === 1) return { ...oneOutput(outputs[0], reveal), link, isUnclear: !link && !picks }
  if (reveal !== 'verdict' || outputs.every(isScore)) return { ...forClient(outputs), link }
  return { scores: onServer(inSameOrder(outputs)), keepsOnlyOrder: true }
}

/**
 * Takes off a final softmax or sigmoids, however they are spelt, and gives the logits with that link. Other
 * probabilities stay as they are.
 */
function withoutLink(
  outputs: readonly Expression[],
  task: Task,
): { outputs: readonly Expression[] } & Omit<OutputTerms, 'ending'> {
  const { picks, givesShares } = task
  if (outputs.every(isScore)) {
    const areTags = picks === 'tags' && outputs.length > 1
    return { outputs, link: givesShares ? 'identity' : undefined, ...(areTags && { multiLabel: true }) }
  }
  const group = wholeGroupOf(outputs)
  if (group && outputs.length > 1) {
    const { members, normaliser } = group
    if (normaliser.kind !== 'share') return { outputs: members, link: 'softmax' }
    if (wholeGroupOf(members)?.normaliser.kind === 'softmax') return withoutLink(members, task)
    if (areComplements(members)) return withoutLink(members, task)
    const logits = logitsOf(members)
    return logits ? { outputs: logits, link: 'one-vs-rest' } : { outputs, link: 'identity' }
  }
  if (!picks) assertOverClasses(outputs)

  const isBinary = picks !== 'tags' && areComplements(outputs)
  const own = isBinary ? outputs.slice(1) : outputs
  const logits = logitsOf(own)
  const standAlone = logits !== undefined || own.every(isProbabilityCurve)
  const areTags = own.length > 1 && (picks ? picks === 'tags' : standAlone)
  const areProbabilities = isBinary || standAlone || own.every(isVote)
  const link: Link | undefined = logits ? 'sigmoid' : areProbabilities ? 'identity' : undefined
  return { outputs: logits ?? own, link, ...(areTags && { multiLabel: true }) }
}

function assertOverClasses([first]: readonly Expression[]): void {
  if (first.kind !== 'normalised') return
  const { origin, axes, operand } = first.group.normaliser
  throw new NodeError(
    `${origin}: it runs over axis ${axes} of [${operand.shape}], not over the classes. For its numbers, give --reveal values`,
  )
}

/** The logits, if each output is a sigmoid, or each is the logarithm of one. */
function logitsOf(outputs: readonly Expression[]): Expression[] | undefined {
  const logitOf = (expression: Expression, after: Formula): Expression | undefined => {
    const last = lastCurveOf(expression)
    if (!last) return undefined
    const formula = composed(last.formula, after)
    const line = logitLine(formula)
    return line ? onLine(last.of, line) : logitOf(last.of, formula)
  }
  return [[], EXP]
    .map((after) => (logitOf(outputs[0], after) ? outputs.flatMap((each) => logitOf(each, after) ?? []) : []))
    .find(({ length }) => length === outputs.length)
}

function isProbabilityCurve(expression: Expression): boolean {
  const { formula, of } = curveOf(expression)
  return isScore(of) && staysWithin(formula, 0, 1)
}

/** Whether it is a share, or a mean of shares or other probabilities. */
function isVote(expression: Expression): boolean {
  if (expression.kind === 'normalised') return expression.group.normaliser.kind !== 'log-softmax'
  return expression.kind === 'sum' && expression.terms.some(({ of }) => isVote(of) || isProbabilityCurve(of))
}

/** Whether there are two outputs, which always add up to 1. */
function areComplements(outputs: readonly Expression[]): boolean {
  if (outputs.length !== 2) return false
  const { ending } = lowerTogether(outputs)
  return TRIAL_SIZES.every((size, trial) => {
    const [first, second] = applyEnding(
      ending,
      tabulate(ending.arity, (at) => size * Math.sin(1 + trial + 7 * at * at)),
    )
    return Math.abs(first + second - 1) < SUM_TOLERANCE
  })
}

/**
 * Splits a single output. A certificate needs the class to change at one value of one score, so for a verdict the
 * server keeps an ending that is not monotone.
 */
function oneOutput(output: Expression, reveal: Reveal): Lowered {
  const lowered = forClient([output])
  const { ending } = lowered
  const isMonotone = !ending || (ending.arity === 1 && directionOf(ending.formula) !== 0)
  return reveal !== 'verdict' || isMonotone ? lowered : { scores: onServer([output]) }
}

/** Takes off the last steps that do not change which output is greatest. */
function inSameOrder(outputs: readonly Expression[]): readonly Expression[] {
  const group = wholeGroupOf(outputs)
  if (group) return inSameOrder(group.members)
  const curves = outputs.flatMap((each) => lastCurveOf(each) ?? [])
  const spellings = new Set(curves.map(({ formula }) => JSON.stringify(formula)))
  if (curves.length < outputs.length || spellings.size > 1) return outputs
  const gain = directionOf(curves[0].formula)
  return inSameOrder(curves.map(({ of }) => (gain > 0 ? of : onLine(of, { gain, offset: 0 }))))
}

/**
 * Leaves the last steps to the client. If they are too long for a description, the server computes them where it can.
 */
function forClient(outputs: readonly Expression[]): Lowered {
  const lowered = lowerOutputs(outputs)
  const { scores, ending } = lowered
  if (!ending || fits(ending, scores.length)) return lowered
  if (outputs.every((each) => isScore(curveOf(each).of))) return { scores: onServer(outputs) }
  throw new Error(
    `its last steps come to ${ending.formula.length} operations, and a client takes ${MAX_ENDING_STEPS}. ` +
      'Export it without them, or calibrate with method="sigmoid" or ensemble=False',
  )
}

function fits(ending: Ending, scores: number): boolean {
  const { formula, arity, outputs } = ending
  const [fault] = endingFaults(ending, scores)
  // Two classes' probabilities take one step more.
  return !fault && formula.length < MAX_ENDING_STEPS && Math.max(arity, outputs.length) <= MAX_CLASSES
}
