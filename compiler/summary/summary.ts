// What a compile found, and the same as figures for a program.

import { modulusBits } from '../../common/ckks/parameters.js'
import type { PlanName } from '../../common/models/description.js'
import { type PlanCost, planCost } from '../../common/models/traffic.js'
import type { Observations } from '../calibrate/calibration.js'
import type { Finding } from '../calibrate/output.js'
import type { Performance } from '../calibrate/performance.js'
import type { Approximation } from '../fit/fitter.js'
import { activationsOf, type Graph } from '../graph/graph.js'
import type { Planning } from '../plan/index.js'
import type { Planned } from '../plan/plan.js'

export interface PlanSummary extends Planning, Observations, Finding {
  readonly approximation?: Approximation
  /** For an anomaly detector: how many of its data's spans each range was widened by. */
  readonly anomalySpans?: number
  /** The performance of the owner's network, and below it of the same without its ignored columns. */
  readonly performance?: Performance
  readonly performanceIgnoring?: Performance
  /** The columns of categories for which a σ was asked, though noise cannot change them. */
  readonly stepless: readonly number[]
  readonly warnings: readonly string[]
}

export interface PlanFigures extends PlanCost {
  readonly plan: PlanName
  readonly refreshes: number
  readonly depth: number
  readonly keySwitches: number
  readonly ringDegree: number
  readonly modulusBits: number
  readonly resolution: number
  readonly expectedLoss: number | null
  /** Null unless the model takes a table. */
  readonly coversCorners: boolean | null
  /** The figures for one bulk call, which holds `rows` inputs. */
  readonly bulk:
    | (PlanCost & Pick<PlanFigures, 'resolution' | 'expectedLoss'> & { readonly rows: number })
    | null
}

/** What `veil compile --json` prints. */
export function summaryFigures({
  model,
  planned,
  misfits,
  calibration,
  approximation,
  performance,
  performanceIgnoring,
  warnings,
}: PlanSummary): object {
  const { name, version, certificate = null } = model.description
  const plans = planned.map(figuresOf)
  return {
    name,
    version,
    certificate,
    calibrationInputs: calibration.inputs,
    performance: performanceIgnoring ?? performance ?? null,
    activations: approximation ? { degrees: degreesOf(model.network), ...approximation } : null,
    plans,
    misfits,
    warnings,
  }
}

export function degreesOf(network: Graph): number[] {
  const all = [
    ...activationsOf(network, 'chebyshev').map((activation) => activation.function.series),
    ...activationsOf(network, 'banded').flatMap((activation) => activation.function.series),
  ]
  return all.map((series) => series.length - 1)
}

export function figuresOf({
  plan: { description, program },
  depth,
  resolution,
  expectedLoss,
  coversCorners,
  bulk,
}: Planned): PlanFigures {
  return {
    plan: description.plan,
    ...planCost(description),
    refreshes: description.refreshes.flat().length,
    depth,
    keySwitches: program.instructions.filter((instruction) => 'key' in instruction).length,
    ringDegree: description.encryption.ringDegree,
    modulusBits: modulusBits(description.encryption),
    resolution,
    expectedLoss: expectedLoss ?? null,
    coversCorners: description.input.features ? coversCorners : null,
    bulk: bulk
      ? {
          rows: bulk.plan.description.upload.rows,
          ...planCost(bulk.plan.description),
          resolution: bulk.resolution,
          expectedLoss: bulk.expectedLoss ?? null,
        }
      : null,
  }
}
