import {
  featureCount,
  type InputDescription,
  type Link,
  MODEL_NAME,
  PLAN_NAMES,
  type PlanName,
  parseDescription,
} from '../common/models/description.js'
import { isFlat } from '../common/models/input.js'
import type { Graph } from '../engine/graph/graph.js'
import { classCount, inputWidth } from '../engine/graph/network.js'
import type { CompiledModel } from '../engine/model/model.js'
import { sketchOf } from '../engine/planner/brief.js'
import { assertFeasible, planModel } from '../engine/planner/index.js'
import { TARGETS } from '../engine/planner/targets.js'
import { validateProgram } from '../engine/program/validate.js'
import { calibrate, type Survey, survey } from './calibration.js'
import { compileActivations, DEFAULT_FIDELITY } from './fidelity.js'
import { type CertificateRequest, demand, settleCertificate } from './settings.js'
import type { PlanSummary } from './summary.js'
import { Watcher } from './watcher.js'

export interface CompileOptions {
  readonly network: Graph
  readonly inputShape: readonly number[]
  readonly link?: Link
  readonly name: string
  readonly calibration: AsyncIterable<{ input: Float32Array }> | Iterable<{ input: Float32Array }>
  readonly labels?: readonly string[]
  readonly features?: readonly string[]
  readonly inputRange?: readonly [number, number]
  /** Absent for a model that reveals its scores. */
  readonly certificate?: CertificateRequest
  /** By default, all that fit. */
  readonly plans?: readonly PlanName[]
  /** The share of inputs on which polynomials must keep the original's class. */
  readonly fidelity?: number
  readonly onProgress?: (stage: string, done?: number, total?: number) => void
}

/** A feature with no stated range may go this share of its observed span beyond it. */
const INPUT_ALLOWANCE = 0.1

export async function compile(
  options: CompileOptions,
): Promise<{ model: CompiledModel; summary: PlanSummary }> {
  const { network: original, name, features, inputShape, onProgress } = options
  const { plans = PLAN_NAMES, fidelity = DEFAULT_FIDELITY } = options
  const inputs = inputWidth(original)
  const classes = classCount(original)
  const labels = options.labels ?? Array.from({ length: classes }, (_, index) => String(index))
  demand(
    MODEL_NAME.test(name),
    `The name ${JSON.stringify(name)} must be at most 64 lower-case letters, digits, dots, dashes and underscores.`,
  )
  demand(
    labels.length === classes,
    `There are ${labels.length} labels, and the network has ${classes} classes.`,
  )
  demand(
    featureCount(inputShape) === inputs,
    `The shape ${inputShape.join(' × ')} does not hold ${inputs} values.`,
  )
  demand(
    !features || features.length === inputs,
    `There are ${features?.length} feature names, and the network takes ${inputs}.`,
  )
  demand(fidelity > 0 && fidelity <= 1, `The fidelity must be above 0 and at most 1, and is ${fidelity}.`)
  const certificate = options.certificate && settleCertificate(options.certificate, inputs)
  const targets = PLAN_NAMES.filter((plan) => plans.includes(plan)).map((plan) => TARGETS[plan])
  onProgress?.('Checking its cost')
  assertFeasible(sketchOf(original, certificate), targets)

  const watcher = new Watcher(original)
  const seen = await survey(watcher, options.calibration, (done) => onProgress?.('Reading', done))
  const input = {
    shape: [...inputShape],
    ...inputBounds(seen, options),
    ...(features && { features: [...features] }),
  }
  const observations = calibrate(watcher, seen, input, certificate, (...counts) =>
    onProgress?.('Calibrating', ...counts),
  )
  onProgress?.('Choosing degrees')
  const { network, approximation } = compileActivations(original, observations, fidelity)
  const link = certificate ? undefined : options.link
  const about = {
    name,
    createdAt: new Date().toISOString(),
    labels: [...labels],
    input,
    ...(link && { link }),
  }
  const brief = { original, network, calibration: observations.calibration, certificate, about }
  const planning = planModel(brief, targets, (plan) => onProgress?.(`Planning ${plan}`))
  // What no server could load must not be written.
  for (const { description, program } of planning.model.plans) {
    parseDescription(description)
    validateProgram(program, description)
  }
  return { model: planning.model, summary: { ...planning, ...observations, approximation } }
}

function inputBounds(
  { min, max }: Survey,
  { inputRange, inputShape }: CompileOptions,
): Pick<InputDescription, 'min' | 'max'> {
  const lowest = Math.min(...min)
  const highest = Math.max(...max)
  if (inputRange) {
    const [low, high] = inputRange
    demand(
      low < high && Math.fround(low) <= lowest && highest <= Math.fround(high),
      `The input range ${low} to ${high} must hold the calibration data, which runs from ${lowest} to ${highest}.`,
    )
    return { min: [low], max: [high] }
  }
  if (lowest >= 0 && highest <= 1) return { min: [0], max: [1] }
  // A pixel that happened to stay dark may take any value that another took.
  const [lows, highs] = isFlat(inputShape) ? [min, max] : [[lowest], [highest]]
  const allowance = lows.map((low, feature) => (highs[feature] - low) * INPUT_ALLOWANCE)
  return {
    min: lows.map((low, feature) =>
      rounded(low >= 0 ? Math.max(0, low - allowance[feature]) : low - allowance[feature], low),
    ),
    max: highs.map((high, feature) => rounded(high + allowance[feature], high)),
  }
}

/** Four digits read better in a message, unless they would move the bound back to the data or across it. */
function rounded(bound: number, observed: number): number {
  const short = Number(bound.toPrecision(4))
  return Math.sign(short - observed) === Math.sign(bound - observed) ? short : bound
}
