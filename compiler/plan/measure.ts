// What CKKS's noise does to parts of a plan, measured on the simulated back end.

import { featureCount, type Noise } from '../../common/models/description.js'
import { drawNoise } from '../../common/models/noise.js'
import { packInput, packInputs } from '../../common/models/packing.js'
import { encryptionNoise } from '../../engine/evaluators/simulated/noise.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { largest, tabulate } from '../../engine/math/vectors.js'
import { baseScale, type Program, usedSlots } from '../../engine/program/program.js'
import { perturbationsOf } from '../../engine/program/slots.js'
import { Simulation } from '../../engine/runtime/simulation.js'
import { Assembler, type Circuit } from '../circuits/assembler.js'
import { leadsOver, MASK_GAIN } from '../circuits/leads.js'
import { pairDifferences, samplesOf, smooth } from '../circuits/phoenix.js'
import { polynomial } from '../circuits/polynomial.js'
import { centredLogits, LOGIT_GAIN } from '../circuits/rivals.js'
import type { Sign } from '../circuits/sign.js'
import { inputWidth, PlainNetwork } from '../graph/network.js'
import { indices } from '../graph/shape.js'
import { cellSize } from '../layout/cells.js'
import { scaleSeries } from '../math/chebyshev.js'
import { assignKeys } from '../passes/assign-keys.js'
import { condition } from '../passes/condition.js'
import type { PassConfig, RefreshLimits } from '../passes/config.js'
import { circuitOf, scheduled } from '../passes/index.js'
import { packingFor } from './configure.js'
import type { KeyChooser } from './keys/choice.js'
import type { Profile } from './profiles.js'
import { isLarge, type ModelSpec } from './spec.js'

/** The number of values on which a step is tried. */
const STEP_TRIALS = 2 ** 19
/** The number of slots in which leads are tried. */
const LEAD_TRIALS = 2 ** 17
/**
 * The share of the range that is tried. A step is noisier in the last 1%. A mask goes wrong there only beside a winner
 * that leads by nearly the whole range, so two slots are not 0, and the client refuses the result.
 */
const WIDEST_TRIAL = 0.99

/** The inputs on which a network's noise is measured. */
export interface Probes {
  readonly inputs: readonly Float32Array[]
  /** What smoothing adds to each of their samples. */
  readonly noise?: Noise
  /** The least samples to try for each input, in as many runs as that takes. */
  readonly leastSamples?: number
  /** A factor on the worst error that the probes show, for the worst to be expected. */
  readonly tail?: number
}

export function simulationOf(
  circuit: Circuit,
  parameters: PassConfig['parameters'],
  chooseKeys: KeyChooser,
  loops?: ModelSpec['loops'],
): [Simulation, Program] {
  const { keys } = chooseKeys(circuit.operations, parameters)
  const program = assignKeys(circuit, keys, parameters)
  return [new Simulation(program, parameters, keys, seededRandom('planner'), loops), program]
}

/** The largest error, in logits, of what the network gives: scores, or their differences. */
export function outputError(
  spec: ModelSpec,
  config: PassConfig,
  chooseKeys: KeyChooser,
  { inputs, noise, leastSamples = 1, tail = 1 }: Probes,
): number {
  const { network, about, runner, loops } = spec
  const { parameters, packing, stride, smoothing, argmax, resultGain = 1, rows = 1 } = config
  const conditioned = condition(network, config)
  const comparison = smoothing?.comparison ?? argmax
  const isCentred = argmax || smoothing?.comparison.rivalry
  const compared = isCentred ? centredLogits : pairDifferences
  const outputs = comparison ? compared(conditioned, comparison) : conditioned
  const count = Math.min(
    Math.floor(usedSlots(parameters, rows) / stride),
    smoothing?.certificate.samples ?? 1,
  )
  const graph = smoothing
    ? smooth(outputs, { ...samplesOf(smoothing.certificate, 'voting'), count })
    : outputs
  const [simulation, program] = simulationOf(circuitOf(graph, config), parameters, chooseKeys, loops)

  const ciphertexts = program.instructions.filter(({ op }) => op === 'input').length
  // Each of the client's copies is the probe itself.
  const slotFeatures = packingFor(config, program).slotFeatures.map((feature) =>
    feature < 0 ? -1 : feature % inputWidth(network),
  )
  const inOrder = { ...packing, slotFeatures: [...indices(inputWidth(network))] }
  const plain = new PlainNetwork(outputs)
  const random = seededRandom('planner draws')
  const features = featureCount(about.input.shape)
  const repeats = Math.ceil(leastSamples / count)
  let worst = 0
  for (const probe of inputs.flatMap((each) => Array<Float32Array>(repeats).fill(each))) {
    const voting = noise
      ? [...drawNoise(noise, features, count, random)]
      : Array.from({ length: count }, () => new Float64Array(features))
    const perturbations = perturbationsOf(program, packing, { preselection: [], voting })
    const slots = simulation.slots(packInputs({ ...packing, slotFeatures }, { rows, ciphertexts }, [probe]), [
      perturbations,
    ])
    for (const [block, draw] of voting.entries()) {
      const input = packInput(
        inOrder,
        tabulate(probe.length, (at) => probe[at] + (draw[at] ?? 0)),
      )
      const exact = runner && isLarge(spec) ? runner.logits(plain, input) : plain.logits(input)
      for (const [output, value] of exact.entries()) {
        worst = Math.max(worst, Math.abs(slots[(block * stride + output) * rows] - value / resultGain))
      }
    }
  }
  // A difference has the noise of two centred logits.
  const share = isCentred ? Math.SQRT2 / LOGIT_GAIN : 1
  return (tail * worst * share) / (comparison?.gain ?? 1)
}

/**
 * The largest value that a step takes where it should be 0: at a tie (−shift) and over all losses. Its input has noise
 * of this deviation, in the imaginary parts too, which each stage magnifies.
 */
export function stepError(
  { trial, refreshes, mostPrimes }: Profile,
  { stages }: Sign,
  shift: number,
  deviation: number,
): number {
  const { parameters } = trial
  const slots = usedSlots(parameters)
  const math = new Assembler(parameters)
  const scale = Math.min(baseScale(parameters), encryptionNoise(parameters) / deviation)
  const input = math.input(Math.min(mostPrimes, parameters.primes.length), scale, slots)
  // A plan refreshes before some stages at most, so this has all of its noise.
  const halfSign = stages
    .with(-1, scaleSeries(stages[stages.length - 1], 0.5))
    .reduce(
      (x, stage) => polynomial(math, refreshes ? math.refresh(x, mostPrimes) : math.rescale(x), stage),
      math.raise(input),
    )
  const step = math.rescale(math.addNumber(halfSign, 0.5))
  const [simulation] = simulationOf(
    scheduled(math.finish([step], undefined), { parameters, refresh: refreshes }),
    parameters,
    trial.chooseKeys,
  )

  const random = seededRandom('planner trials')
  let worst = 0
  for (let tried = 0; tried < STEP_TRIALS; tried += slots) {
    const losses = uniforms(random, slots).map((share) => -shift - share ** 2 * WIDEST_TRIAL * (1 - shift))
    for (const value of simulation.slots([losses])) worst = Math.max(worst, Math.abs(value))
  }
  return worst
}

/**
 * The largest error that choosing one class's leads under encryption and refreshing them adds, as a share of the range.
 * All classes are tied, half the range from their mean, which multiplies the mask's noise.
 */
export function leadError({ trial, refreshes }: Profile, classes: number): number {
  const { parameters } = trial
  const { rotationPrimes, periodicTrace } = refreshes as RefreshLimits
  const cell = cellSize(classes)
  const period = Math.max(periodicTrace.leastPeriod, 2 * cell)
  const math = new Assembler(parameters)
  const [even, odd, mask] = [0, 1, 2]
    .map(() => math.input(rotationPrimes + 1, baseScale(parameters), period))
    .map((input) => math.rescale(math.raise(input)))
  const leads = math.refresh(leadsOver(math, [even, odd], mask, classes), periodicTrace.mostPrimes)
  const circuit = scheduled(math.finish([leads], undefined), { parameters, refresh: refreshes })
  // The refresh is cut to the period, but the inputs stand for computed values, which need no trace.
  const operations = circuit.operations.map((each) =>
    each.op === 'input' ? { ...each, period: usedSlots(parameters) } : each,
  )
  const [simulation] = simulationOf({ ...circuit, operations }, parameters, trial.chooseKeys)

  const logits = [0, cell].map((start) => new Float64Array(2 * cell).fill(0.5, start, start + classes))
  const packed = [...logits, new Float64Array(2 * cell).with(0, MASK_GAIN)]
  let worst = 0
  for (let tried = 0; tried < LEAD_TRIALS; tried += period)
    worst = Math.max(worst, largest(simulation.slots(packed).map(Math.abs)))
  return worst
}
