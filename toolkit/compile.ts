import {
  featureCount,
  type InputDescription,
  MODEL_NAME,
  PLAN_NAMES,
  type PlanName,
  parseDescription,
} from '../common/models/description.js'
import type { Graph } from '../engine/graph/graph.js'
import { classCount, PlainNetwork } from '../engine/graph/network.js'
import type { CompiledModel } from '../engine/model/model.js'
import { decodeWeights, encodeWeights } from '../engine/model/weights.js'
import { planModel } from '../engine/planner/index.js'
import { TARGETS } from '../engine/planner/targets.js'
import { validateProgram } from '../engine/program/validate.js'
import { calibrate, type Survey, survey } from './calibration.js'
import { type CertificateRequest, demand, settleCertificate } from './settings.js'
import type { PlanSummary } from './summary.js'

export interface CompileOptions {
  readonly network: Graph
  readonly inputShape: readonly number[]
  readonly name: string
  readonly calibration: AsyncIterable<{ input: Float32Array }> | Iterable<{ input: Float32Array }>
  readonly labels?: readonly string[]
  readonly features?: readonly string[]
  readonly inputRange?: readonly [number, number]
  /** Absent for a model that reveals its scores. */
  readonly certificate?: CertificateRequest
  /** By default, all that fit. */
  readonly plans?: readonly PlanName[]
  readonly onProgress?: (done: number, total?: number) => void
}

/** A feature with no stated range may go this share of its observed span beyond it. */
const INPUT_ALLOWANCE = 0.1

export async function compile(
  options: CompileOptions,
): Promise<{ model: CompiledModel; summary: PlanSummary }> {
  const { name, features, inputShape, plans = PLAN_NAMES } = options
  const network = asStored(options.network)
  const plain = new PlainNetwork(network)
  const { inputs } = plain.first
  const classes = classCount(network)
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
  const certificate = options.certificate && settleCertificate(options.certificate, inputs)

  const seen = await survey(plain, options.calibration, options.onProgress)
  const input = {
    shape: [...inputShape],
    ...inputBounds(seen, options),
    ...(features && { features: [...features] }),
  }
  const calibration = calibrate(plain, seen, input, certificate)
  const about = { name, createdAt: new Date().toISOString(), labels: [...labels], input }
  const targets = PLAN_NAMES.filter((plan) => plans.includes(plan)).map((plan) => TARGETS[plan])
  const planning = planModel({ network, calibration, certificate, about }, targets)
  // What no server could load must not be written.
  for (const { description, program } of planning.model.plans) {
    parseDescription(description)
    validateProgram(program, description)
  }
  return { model: planning.model, summary: { ...planning, calibration } }
}

/** Weights are stored as float32, and the plans are made for exactly what is stored. */
function asStored(network: Graph): Graph {
  const { shapes, bytes } = encodeWeights(network)
  return decodeWeights(shapes, bytes)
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
  const [lows, highs] = inputShape.length > 1 ? [[lowest], [highest]] : [min, max]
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
