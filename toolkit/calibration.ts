// The calibration pass. It watches the network on the owner's data. Every input is seen once without noise; noise, which costs far more, is
// tried on a fair sample and on the most extreme inputs. Memory does not grow with the data.

import { VeilError } from '../common/errors.js'
import { type CertificateSettings, forFeature, type InputDescription } from '../common/models/description.js'
import { classOf } from '../common/models/verdict.js'
import { classLogits, leadOf, spreadOf } from '../engine/exact.js'
import { applyAffine, type PlainNetwork } from '../engine/graph/network.js'
import { multiplyVector } from '../engine/math/matrix.js'
import { seededRandom } from '../engine/math/random.js'
import { added, mean } from '../engine/math/vectors.js'
import type { Calibration } from '../engine/planner/brief.js'
import { drawNoise } from '../engine/smoothing.js'

const SAMPLE_SIZE = 4000
const EXTREME_COUNT = 64
/** Noise is drawn once and shared between inputs. */
const DRAW_COUNT = 1024
/** The most draws that one input of the fair sample is tried with. */
const DRAWS_PER_INPUT = 256
const PROBE_COUNT = 4

export interface Survey {
  readonly count: number
  readonly sample: readonly Float32Array[]
  /** By falling spread of logits. */
  readonly extremes: readonly Float32Array[]
  readonly min: readonly number[]
  readonly max: readonly number[]
}

export async function survey(
  network: PlainNetwork,
  data: AsyncIterable<{ input: Float32Array }> | Iterable<{ input: Float32Array }>,
  onProgress?: (done: number) => void,
): Promise<Survey> {
  const features = network.first.inputs
  const random = seededRandom('calibration sample')
  const min: number[] = new Array(features).fill(Number.POSITIVE_INFINITY)
  const max: number[] = new Array(features).fill(Number.NEGATIVE_INFINITY)
  const sample: Float32Array[] = []
  let extremes: { input: Float32Array; spread: number }[] = []
  let count = 0

  for await (const { input } of data) {
    count++
    if (input.length !== features) {
      refuse(`Calibration input ${count} has ${input.length} values, and the network takes ${features}.`)
    }
    for (let feature = 0; feature < features; feature++) {
      min[feature] = Math.min(min[feature], input[feature])
      max[feature] = Math.max(max[feature], input[feature])
    }
    const spread = spreadOf(classLogits(network.logits(input)))
    if (!Number.isFinite(spread)) refuse(`Calibration input ${count} gives logits that are not finite.`)
    if (spread > (extremes[EXTREME_COUNT - 1]?.spread ?? -1)) {
      extremes = [...extremes, { input: input.slice(), spread }]
        .sort((a, b) => b.spread - a.spread)
        .slice(0, EXTREME_COUNT)
    }
    // Reservoir sampling
    const place = count <= SAMPLE_SIZE ? count - 1 : random(1)[0] % count
    if (place < SAMPLE_SIZE) sample[place] = input.slice()
    onProgress?.(count)
  }
  if (count === 0) refuse('The calibration data has no inputs.')
  return { count, sample, extremes: extremes.map(({ input }) => input), min, max }
}

export function calibrate(
  network: PlainNetwork,
  { count, sample, extremes }: Survey,
  input: InputDescription,
  certificate: CertificateSettings | undefined,
): Calibration {
  const { first } = network
  const draws = certificate
    ? Array.from(
        drawNoise(certificate.noise, first.inputs, DRAW_COUNT, seededRandom('calibration noise')),
        (draw) => multiplyVector(first, draw),
      )
    : [new Float64Array(first.outputs)]
  const watcher = new Watcher(network)

  for (const extreme of extremes) watcher.logits(extreme, draws)
  if (input.features) {
    for (const row of pushedToBounds([...extremes, ...sample.slice(0, EXTREME_COUNT)], input)) {
      watcher.logits(row, draws.slice(0, DRAWS_PER_INPUT / 8))
    }
  }

  const tries = Math.min(certificate?.samples ?? 1, DRAWS_PER_INPUT)
  const rank = certificate ? Math.ceil((tries * certificate.votesNeeded) / certificate.samples) - 1 : 0
  const leads = sample.map((row, index) => {
    const own = Array.from({ length: tries }, (_, draw) => draws[(index * (tries + 1) + draw) % draws.length])
    const voters = watcher.logits(row, own)
    const top = classOf(mean(voters))
    const falling = voters.map((logits) => leadOf(logits, top)).sort((a, b) => b - a)
    return { certifying: falling[rank], drawn: leadOf(voters[0], classOf(voters[0])) }
  })

  const { magnitudes, spread, lowest, highest } = watcher
  if (certificate && spread === 0)
    refuse('The network gives every class the same logit on all calibration inputs.')
  return {
    inputs: count,
    magnitudes,
    spread,
    logitRange: [lowest, highest],
    certifyingLeads: leads.map(({ certifying }) => certifying),
    drawnLeads: leads.map(({ drawn }) => drawn),
    probes: [extremes[0], ...sample.slice(0, PROBE_COUNT - 1)],
  }
}

/** A table's rare values are valid too, so each row is also tried with one feature at a time at each of its bounds. */
function* pushedToBounds(
  rows: readonly Float32Array[],
  { min, max }: InputDescription,
): Generator<Float32Array> {
  for (const row of rows) {
    for (let feature = 0; feature < row.length; feature++) {
      for (const bounds of [min, max]) yield row.with(feature, forFeature(bounds, feature))
    }
  }
}

/** Runs the network and remembers the largest values that pass through it. */
class Watcher {
  readonly magnitudes: Float64Array[]
  spread = 0
  lowest = Number.POSITIVE_INFINITY
  highest = Number.NEGATIVE_INFINITY

  constructor(private readonly network: PlainNetwork) {
    this.magnitudes = network.layers.slice(0, -1).map(({ outputs }) => new Float64Array(outputs))
  }

  logits(input: Float32Array, draws: readonly Float64Array[]): Float64Array[] {
    const first = applyAffine(this.network.first, input)
    return draws.map((draw) => {
      const logits = classLogits(this.network.logitsAfter(added(first, draw), this.remember))
      this.spread = Math.max(this.spread, spreadOf(logits))
      for (const logit of logits) {
        this.lowest = Math.min(this.lowest, logit)
        this.highest = Math.max(this.highest, logit)
      }
      return logits
    })
  }

  private readonly remember = (layer: number, values: Float64Array): void => {
    const largest = this.magnitudes[layer]
    for (let unit = 0; unit < values.length; unit++)
      largest[unit] = Math.max(largest[unit], Math.abs(values[unit]))
  }
}

function refuse(message: string): never {
  throw new VeilError('INVALID_ARGUMENT', message)
}
