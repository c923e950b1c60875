// What only data can settle about a model's output: whether one number is a logit or a probability, and the scale of each
// of a regression's targets. The network's last map absorbs the change, and the client's ending undoes it. So from here
// on two classes meet where the one score is 0, and a regression's scores all vary about as much.

import { encodeRow } from '../../common/models/columns.js'
import {
  type Ending,
  featureCount,
  type InputDescription,
  MAX_CLASSES,
  type OutputTerms,
} from '../../common/models/description.js'
import { applyEnding, outputCount } from '../../common/models/ending.js'
import { deviationOf, largest, spaced, sum } from '../../engine/math/vectors.js'
import type { Graph } from '../graph/graph.js'
import { multipliesOf, PlainNetwork } from '../graph/network.js'
import { inUnits } from '../graph/units.js'
import { crossingOf, type Line } from '../import/ending/curves.js'
import { endingOf } from '../import/ending/lower.js'
import type { ImportedModel } from '../import/import.js'
import { demand, TAGS_HAVE_NO_VERDICT } from '../settings.js'
import { percent } from '../summary/numbers.js'
import type { Datum } from './survey.js'

export interface OutputOptions extends OutputTerms, Pick<ImportedModel, 'network' | 'within' | 'isUnclear'> {
  readonly calibration: AsyncIterable<Datum> | Iterable<Datum>
}

interface Goal {
  readonly input: Pick<InputDescription, 'shape' | 'columns'>
  readonly isRegression: boolean
  readonly certifies: boolean
}

/** What the network gave for one calibration input. */
interface Trial {
  readonly scores: Float64Array
  readonly label: Datum['label']
}

export interface Finding {
  /** Whether the one output is a probability that does not come from a sigmoid. */
  readonly isCutAtHalf?: boolean
}

/** With `lines`, each of the network's scores was `offset + gain ×` the new one. */
type Settled = OutputTerms & Finding & { readonly lines?: readonly Line[] }

/** This much of the data is read ahead, which is all of most tables. Inputs from all through it are tried. */
const [MOST_HELD_INPUTS, MOST_HELD_VALUES] = [2 ** 17, 2 ** 24]
const [MOST_TRIALS, MOST_MULTIPLIES] = [2048, 2e9]

/** A polynomial that stands for a sigmoid passes 0 and 1 by about this much. */
const OVERSHOOT = 0.05
/** If the first share of the outputs is within [0, 1], they are probabilities. From the second up, they may be. */
const [SURE_SHARE, DOUBTFUL_SHARE] = [0.95, 0.75]
/** A few logits may all be within [0, 1] by chance. */
const LEAST_TRIALS = 10

/** A target this many deviations from 0 would spend its digits on its mean. */
const FAR_FROM_ZERO = 100
/** A target that varies by less than this share of its size is a constant, but for float32's rounding. */
const LEAST_DEVIATION = 1e-6

export async function withOutputSettled<Options extends OutputOptions>(
  options: Options,
  goal: Goal,
): Promise<Options & Finding> {
  const { network, within, ending, link, multiLabel, isUnclear } = options
  const { isRegression, certifies } = goal
  demand(!(multiLabel && certifies), TAGS_HAVE_NO_VERDICT)
  demand(
    !(certifies && ending && network.width > 1),
    'The model was imported for its scores. Import it for a verdict to certify it.',
  )
  const needsData = isRegression ? network.width <= MAX_CLASSES : isUnclear
  const { trials, calibration } = needsData ? await tried(options, goal) : { ...options, trials: [] }
  const isBinary = !isRegression && outputCount(ending, network.width) === 1
  const { lines, isCutAtHalf, ...terms }: Settled = isRegression
    ? { ending, lines: linesOfTargets(trials) }
    : isBinary
      ? atBoundary(options, trials, certifies)
      : { ending, link, multiLabel }

  const settled = {
    ...options,
    calibration,
    isCutAtHalf,
    ending: undefined,
    link: undefined,
    multiLabel: undefined,
  }
  if (!lines?.some(({ gain, offset }) => gain !== 1 || offset !== 0))
    return { ...settled, ...(!certifies && terms) }
  const [gain, offset] = [lines.map((line) => line.gain), lines.map((line) => line.offset)]
  const units = { factor: Float64Array.from(gain), offset: Float64Array.from(offset) }
  const changed = (graph: Graph): Graph => inUnits(graph, new Map([[graph, units]]), new Map())
  return {
    ...settled,
    ...(!certifies && { ...terms, ending: { ...(terms.ending ?? endingOf([])), gain, offset } }),
    network: changed(network),
    within: within && ((bounds) => changed(within(bounds))),
  }
}

/**
 * Runs the network on some of the data. That can be read only once, so it is given back whole. Bad inputs are skipped
 * here, since the survey reports them.
 */
async function tried(
  { network, calibration: data }: OutputOptions,
  { input: described }: Goal,
): Promise<{ trials: Trial[]; calibration: AsyncIterable<Datum> }> {
  const features = featureCount(described.shape)
  const rest = (async function* () {
    yield* data
  })()
  const held: Datum[] = []
  while (held.length < Math.min(MOST_HELD_INPUTS, MOST_HELD_VALUES / features)) {
    const { done, value } = await rest.next()
    if (done) break
    held.push({ ...value, input: value.input.slice() })
  }
  const plain = new PlainNetwork(network)
  const trials = spaced(held, Math.min(MOST_TRIALS, Math.ceil(MOST_MULTIPLIES / multipliesOf(network))))
    .filter(({ input }) => input.length === features)
    .map(({ input, label }) => ({ scores: plain.logits(encodeRow(described, input)), label }))
    .filter(({ scores }) => scores.every(Number.isFinite))
  async function* calibration(): AsyncGenerator<Datum> {
    yield* held.splice(0)
    yield* rest
  }
  return { trials, calibration: calibration() }
}

/**
 * An offset and a gain for each target. Gains are powers of ten, so that each target is rounded to a decimal place of
 * its own.
 */
function linesOfTargets(trials: readonly Trial[]): Line[] {
  const targets = Array.from(trials[0]?.scores ?? [], (_, target) => {
    const values = trials.map(({ scores }) => scores[target])
    const [mean, deviation] = [sum(values) / values.length, deviationOf(values)]
    return { mean, deviation: deviation > LEAST_DEVIATION * Math.abs(mean) ? deviation : 0 }
  })
  // A constant has only its size to go by.
  const sizes = targets.map(({ mean, deviation }) => deviation || Math.abs(mean))
  const widest = largest(sizes)
  const floorToPower = (value: number): number => 10 ** Math.floor(Math.log10(value))
  return targets.map(({ mean, deviation }, target) => {
    const isFar = deviation > 0 && Math.abs(mean) > FAR_FROM_ZERO * deviation
    const place = floorToPower(deviation)
    return {
      gain: sizes[target] > 0 ? 1 / floorToPower(widest / sizes[target]) : 1,
      offset: isFar ? Number((Math.round(mean / place) * place).toPrecision(15)) : 0,
    }
  })
}

/** Settles a model of two classes and one output, which is cut at ½ if it is a probability and otherwise at 0. */
function atBoundary(options: OutputOptions, trials: readonly Trial[], certifies: boolean): Settled {
  const { ending, link, isUnclear } = options
  const isProbability = link === 'identity' || (isUnclear && givesProbabilities(ending, trials))
  if (!isProbability && !ending) return { link }
  const own = ending ?? endingOf([])
  const terms: Settled = isProbability
    ? { ending: withComplement(own), link: 'identity', isCutAtHalf: true }
    : { ending, link }
  if (own.arity > 1) return terms
  const crossing = crossingOf(own.formula, isProbability ? 0.5 : 0)
  if (crossing) return { ...terms, lines: [crossing] }
  demand(
    isProbability || link !== undefined,
    "The model's one output is no logit, since its last step never changes sign, and the calibration data takes it " +
      'outside [0, 1], so it is no probability. If it is a regression, give --reveal values.',
  )
  demand(!certifies, "The model's probability never crosses ½, so it gives every input the same class.")
  return terms
}

function givesProbabilities(ending: Ending | undefined, trials: readonly Trial[]): boolean {
  const outputs = trials.map(({ scores }) => applyEnding(ending, scores)[0])
  const inside = outputs.filter((output) => Math.abs(output - 0.5) <= 0.5 + OVERSHOOT).length / outputs.length
  if (!(inside >= 0.5)) return false
  const isEnough = trials.length >= LEAST_TRIALS
  if (isEnough && outputs.every((output) => Math.abs(output - 0.5) <= 0.5)) return true
  if (trials.every(({ label }) => label !== undefined)) {
    const rightAt = (level: number): number =>
      trials.filter(({ label }, at) => label === Number(outputs[at] > level)).length
    const lead = rightAt(0.5) - rightAt(0)
    // The labels decide if one cut leads by twice what chance gives, over the inputs on which the two cuts differ.
    const differing = outputs.filter((output) => output > 0 && output <= 0.5).length
    if (Math.abs(lead) > 2 * Math.sqrt(differing)) return lead > 0
  }
  if (isEnough && inside >= SURE_SHARE) return true
  demand(
    inside < DOUBTFUL_SHARE,
    `The model's one output is within [0, 1] for ${percent(inside)} of ${trials.length} calibration inputs, so it may be ` +
      'a probability, to be cut at ½, or a logit, to be cut at 0. Calibrate on more inputs with their labels, or export ' +
      'a logit with a last Sigmoid and a probability with a last Clip to [0, 1].',
  )
  return false
}

/** Extends an ending that gives a probability p, so that it gives 1 − p and p. */
function withComplement(ending: Ending): Ending {
  const { arity, formula, outputs } = ending
  return {
    ...ending,
    formula: [...formula, { primitive: 'subtract', operands: [1, { of: outputs[0] }] }],
    outputs: [arity + formula.length, outputs[0]],
  }
}
