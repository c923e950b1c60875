// Compiles a transformer from some calibration texts, and measures its fidelity.

import type { InputDescription } from '../../../common/models/description.js'
import { classOf } from '../../../common/models/verdict.js'
import { largest, spaced } from '../../../engine/math/vectors.js'
import type { Observations } from '../../calibrate/calibration.js'
import type { Runner } from '../../calibrate/runner.js'
import type { Survey } from '../../calibrate/survey.js'
import { type HeadSpan, type Span, TransformerObserver } from '../../calibrate/transformer.js'
import type { Trial } from '../../calibrate/trials.js'
import { classLogits, leadOf, spreadOf } from '../../graph/exact.js'
import { elementwise, type Graph, type Node, nodesOf } from '../../graph/graph.js'
import { layersOf, multipliesOf, PlainNetwork } from '../../graph/network.js'
import { isPooled, tokensOf } from '../../graph/tokens.js'
import { inUnits, type Replacement, type Units, uniformUnits } from '../../graph/units.js'
import { blockFor } from '../../layout/tokens.js'
import { demand } from '../../settings.js'
import { FidelityMeter, isAnswered, largestError, outputsOf } from '../fidelity.js'
import type { Compiled, Goal } from '../fitter.js'
import { assertFaithful } from '../floor.js'
import { bandedActivation } from './bands.js'
import { normalisationOf, unitForNormalising } from './normalisation.js'
import { attentionOf } from './softmax.js'

/** Calibration takes as many texts as `multiplies` pays for, but no fewer than `leastInputs`. */
const BUDGET = { multiplies: 1e12, leastInputs: 800 }
/** With fewer, later texts would too often leave the ranges. */
const LEAST_TEXTS = 50
/** One text in `every` is held out, up to `most`. */
const HELD_OUT = { every: 5, most: 256 }
const PROBE_COUNT = 6
const INPUT_MARGIN = 4

/**
 * Gives the embeddings their range. Their units are arbitrary, and the guard watches all that follows, so one generous
 * range serves every value.
 */
export function inputOfTransformer(
  { least, greatest }: Survey,
  features: Omit<InputDescription, 'min' | 'max'>,
): InputDescription {
  const reach = Math.ceil(
    INPUT_MARGIN * Math.max(largest(greatest.values), largest(least.values.map((value) => -value))),
  )
  return { ...features, min: [-reach], max: [reach] }
}

/** The transformer with the cheapest polynomials that any data could give it. If that does not fit, nothing will. */
export function sketchOfTransformer(original: Graph): Graph {
  return approximated(original, new TransformerObserver(original).withTameData())
}

export function compileTransformer(
  original: Graph,
  runner: Runner,
  { sample }: Survey,
  goal: Goal,
  onProgress?: (done: number, total: number) => void,
): Required<Compiled> {
  demand(
    sample.length >= LEAST_TEXTS,
    `A transformer needs at least ${LEAST_TEXTS} calibration texts, and got ${sample.length}. A thousand are better.`,
  )
  const affordable = Math.max(BUDGET.leastInputs, BUDGET.multiplies / multipliesOf(original))
  const texts = spaced(sample, affordable).map(({ input }) => input as Float32Array)
  const held = new Set(spaced(texts, Math.min(HELD_OUT.most, texts.length / HELD_OUT.every)))
  const observer = new TransformerObserver(original)
  const plain = new PlainNetwork(original)
  const trials = texts.map((text, done): Trial => {
    onProgress?.(done, texts.length)
    const input = new Float64Array(text)
    const logits = held.has(text) ? runner.logits(plain, input) : observer.observe(runner, input)
    demand(logits.every(Number.isFinite), 'A calibration text gives logits that are not finite.')
    return { input, logits: classLogits(logits), isNoisy: false }
  })
  const [fitted, heldOut] = [false, true].map((isHeld) =>
    trials.filter((_, at) => held.has(texts[at]) === isHeld),
  )
  const network = approximated(original, observer)

  const leads = trials.map(({ logits }) => leadOf(logits, classOf(logits)))
  const { lowest, highest } = observer.extents.get(original) ?? { lowest: [], highest: [] }
  const observations: Observations = {
    trials: { fitted, heldOut, distorted: [] },
    ranges: { extents: observer.extents, gaps: new Map(), usual: new Map(), margin: 1 },
    calibration: {
      inputs: fitted.length,
      magnitudes: [],
      spread: largest(trials.map(({ logits }) => spreadOf(logits))),
      logitRange: [Math.min(...lowest), Math.max(...highest)],
      certifyingLeads: leads,
      meanLogits: trials.map(({ logits }) => logits),
      drawnLeads: leads,
      probes: spaced(
        texts.filter((text) => !held.has(text)),
        PROBE_COUNT,
      ),
      rows: [],
    },
  }
  const outputs = outputsOf(runner, network, heldOut)
  demand(
    outputs.some(isAnswered),
    'Every held-out text left the ranges of the others. Calibrate on more texts.',
  )
  const approximation = {
    wanted: goal.fidelity,
    fidelity: 1 - new FidelityMeter(goal.answer, trials, leads, goal.reading).counted(outputs),
    inputs: heldOut.length,
    logitError: largestError(outputs),
    ranges: 'guarded',
  } as const
  assertFaithful(approximation, observations, goal)
  return { network, observations, approximation }
}

/** Replaces all that is not linear by polynomials, and scales each map to suit what reads it. */
function approximated(original: Graph, observer: TransformerObserver): Graph {
  const inner = layersOf(original).filter((map) => map !== original)
  const units = new Map<Node, Units>(inner.map((map) => [map, uniformUnits(map.width, observer.sizeOf(map))]))
  const replacements = new Map<Node, Replacement>()
  const [tokens] = (tokensOf(original) as Node).shape
  for (const each of nodesOf(original)) {
    const [map, keys, values] = each.operands
    if (each.kind === 'pool') units.set(each, uniformUnits(each.width, units.get(map)?.factor[0] ?? 1))
    if (each.kind === 'attention') {
      const [unit, heads] = [
        observer.sizeOf(map) * observer.sizeOf(keys),
        observer.heads.get(each) as HeadSpan[],
      ]
      units.set(each, units.get(values) as Units)
      replacements.set(each, (...operands) => attentionOf(operands, unit, heads))
    }
    if (each.kind === 'normalise') {
      const [seen, size] = [observer.variances.get(each) as Span, each.shape.at(-1) as number]
      units.set(map, uniformUnits(map.width, unitForNormalising(seen, size, each.epsilon)))
      replacements.set(each, (operand) => normalisationOf(operand, seen, size, each.epsilon))
    }
    if (each.kind === 'elementwise' && each.function.kind === 'formula') {
      const block = isPooled(each) ? each.width : blockFor(tokens)
      const { units: own, applied } = bandedActivation(each.function.formula, map, block, observer)
      units.set(map, own)
      replacements.set(each, (operand) => elementwise(operand, applied))
    }
  }
  return inUnits(original, units, replacements)
}
