import type { CertificateSettings, PhoenixDescription } from '../../common/models/description.js'
import type { Loops } from '../../engine/evaluators/simulated/slots.js'
import type { Runner } from '../calibrate/runner.js'
import { activationsOf, type Elementwise, elementwise, type Graph, type Node } from '../graph/graph.js'
import { inputWidth, multipliesOf } from '../graph/network.js'
import { tokensOf } from '../graph/tokens.js'
import { inUnits } from '../graph/units.js'
import type { Argmax, Comparison } from '../passes/config.js'
import type { Networks } from '../store/model.js'

/** What was seen of the network on calibration inputs, with the certificate's noise. */
export interface Calibration {
  /** The number of inputs that the network was run on. */
  readonly inputs: number
  /** For each activation that is a low polynomial, each unit's largest magnitude before it. */
  readonly magnitudes: readonly Float64Array[]
  /** The largest difference between two logits of one sample. */
  readonly spread: number
  readonly logitRange: readonly [number, number]
  /** For a fair sample of inputs: the lead that the top class has in k of n votes. Positive where it certifies. */
  readonly certifyingLeads: readonly number[]
  /** For each of those, its noisy copies' mean logits. */
  readonly meanLogits: readonly Float64Array[]
  /** For a fair sample of inputs, one noisy draw each: the top logit's lead. */
  readonly drawnLeads: readonly number[]
  /** A few inputs, the most extreme first. */
  readonly probes: readonly Float32Array[]
  /** Some of the fair sample, from all through it. */
  readonly rows: readonly Float32Array[]
  /**
   * For a table, unless its activations could not afford it: the worst input that was found in the whole input range.
   */
  readonly corner?: { readonly input: Float32Array; readonly spread: number }
}

/** The paper's argmax, and the conditions under which it is right. */
export interface CheonArgmax {
  readonly comparison: Comparison
  readonly logitRange: readonly [number, number]
  /** The least lead of the top logit. */
  readonly gap: number
}

/** Everything that the planner plans from. */
export interface ModelSpec extends Networks {
  readonly calibration: Calibration
  readonly about: Pick<
    PhoenixDescription,
    'name' | 'createdAt' | 'labels' | 'input' | 'ending' | 'link' | 'multiLabel' | 'revealsClass'
  >
  /** Absent for a model that reveals its scores. */
  readonly certificate?: CertificateSettings
  /** Settled for all plans at once, since they share the certificate that allows for it. */
  readonly cheon?: CheonArgmax
  /** For a model that reveals only its class, once the planner has chosen its comparison. */
  readonly argmax?: Argmax
  /** Only for a bulk plan: the slots that each input has. */
  readonly rowSlots?: number
  /** Whether each vote compares only the preselected class with its rivals, and not all pairs. */
  readonly facesRivals?: boolean
  /** They make a large network's trials quicker, in plain arithmetic and on `simulated`. */
  readonly runner?: Runner
  readonly loops?: Loops
}

/** Past this many multiplies, trying each input scale or a bulk plan takes longer than it is worth. */
const LARGE_NETWORK = 2 ** 21

export function isLarge({ network }: Pick<ModelSpec, 'network'>): boolean {
  return multipliesOf(network) > LARGE_NETWORK || tokensOf(network) !== undefined
}

/** A factor on calibration's ranges: later inputs will go beyond those seen, and further when few were seen. */
export function rangeMargin({ inputs }: Calibration): number {
  return 1.15 + 4 / Math.sqrt(inputs)
}

/** The same spec, planned for every input in range and not only for those like calibration's. */
export function toCorners(spec: ModelSpec): ModelSpec | undefined {
  const { corner, spread, probes } = spec.calibration
  if (!corner) return undefined
  const widened = { spread: Math.max(spread, corner.spread), probes: [corner.input, ...probes] }
  return { ...spec, calibration: { ...spec.calibration, ...widened } }
}

/** A stand-in with the network's shapes and the lowest degrees. If it does not fit, nothing will, whatever the data. */
export function sketchOf(original: Graph, certificate: CertificateSettings | undefined): ModelSpec {
  const standIn: Elementwise = { kind: 'chebyshev', series: [0, 1, 1, 0, 1, 0, 1] }
  const inexact = [...activationsOf(original, 'formula'), ...activationsOf(original, 'step')]
  const replacements = new Map(
    inexact.map((each) => [each, (operand: Node) => elementwise(operand, standIn)]),
  )
  const magnitudes = activationsOf(original, 'powers').map(({ width }) => new Float64Array(width).fill(1))
  return {
    original,
    network: inUnits(original, new Map(), replacements),
    certificate,
    calibration: {
      inputs: 1,
      magnitudes,
      spread: 1,
      logitRange: [0, 1],
      certifyingLeads: [],
      meanLogits: [],
      drawnLeads: [],
      probes: [],
      rows: [],
    },
    about: {
      name: '',
      createdAt: '',
      labels: ['', ''],
      input: { shape: [inputWidth(original)], min: [0], max: [1] },
    },
  }
}
