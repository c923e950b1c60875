import type { CertificateSettings, PhoenixDescription } from '../../common/models/description.js'
import type { Graph } from '../graph/graph.js'

/** What was seen of the network on calibration inputs, with the certificate's noise. */
export interface Calibration {
  readonly inputs: number
  /** For each hidden layer, each unit's largest magnitude before its activation. */
  readonly magnitudes: readonly Float64Array[]
  /** The largest difference between two logits of one sample. */
  readonly spread: number
  readonly logitRange: readonly [number, number]
  /** For a fair sample of inputs: the lead that the top class has in k of n votes. Positive where it certifies. */
  readonly certifyingLeads: readonly number[]
  /** For a fair sample of inputs, one noisy draw each: the top logit's lead. */
  readonly drawnLeads: readonly number[]
  /** A few inputs, the most extreme first. */
  readonly probes: readonly Float32Array[]
}

/** Everything that the planner plans from. */
export interface Brief {
  readonly network: Graph
  readonly calibration: Calibration
  readonly about: Pick<PhoenixDescription, 'name' | 'createdAt' | 'labels' | 'input'>
  /** Absent for a model that reveals its scores. */
  readonly certificate?: CertificateSettings
}

/** Later inputs will go beyond those seen, and further when few were seen. */
export function rangeMargin({ inputs }: Calibration): number {
  return 1.15 + 4 / Math.sqrt(inputs)
}
