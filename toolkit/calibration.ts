// The calibration pass. It watches the network on the owner's data. Every input is seen once without noise; noise,
// which costs far more, is tried on a fair sample and on the most extreme inputs. Each of these has a budget, past which
// a large network sees fewer. Memory does not grow with the data.

import { VeilError } from '../common/errors.js'
import { type CertificateSettings, forFeature, type InputDescription } from '../common/models/description.js'
import { classOf } from '../common/models/verdict.js'
import { leadOf, spreadOf } from '../engine/exact.js'
import { activationsOf } from '../engine/graph/graph.js'
import { seededRandom } from '../engine/math/random.js'
import { mean } from '../engine/math/vectors.js'
import { type Extent, magnitudesOf, type Ranges } from '../engine/passes/approximate.js'
import type { Calibration } from '../engine/planner/brief.js'
import { drawNoise } from '../engine/smoothing.js'
import type { Watcher } from './watcher.js'

const SAMPLE_SIZE = 4000
const EXTREME_COUNT = 64
/** Noise is drawn once and shared between inputs. */
const DRAW_COUNT = 1024
/** The most draws that one input of the fair sample is tried with. */
const DRAWS_PER_INPUT = 256
const PROBE_COUNT = 12
const TRIAL_COUNT = 256
/** Of the watcher's budget, for each degree that is tried. */
const TRIAL_SHARE = 1 / 16

export interface Observations {
  readonly calibration: Calibration
  readonly ranges: Ranges
  /** Some of the fair sample, with noise if there is any, and the logit of each class. */
  readonly trials: readonly { readonly input: Float64Array; readonly logits: Float64Array }[]
}

export interface Survey {
  readonly count: number
  readonly sample: readonly Float32Array[]
  /** By falling spread of logits. */
  readonly extremes: readonly Float32Array[]
  readonly min: readonly number[]
  readonly max: readonly number[]
}

export async function survey(
  watcher: Watcher,
  data: AsyncIterable<{ input: Float32Array }> | Iterable<{ input: Float32Array }>,
  onProgress?: (done: number) => void,
): Promise<Survey> {
  const features = watcher.network.inputs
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
    const spread = count <= watcher.affordable ? spreadOf(watcher.logits(input)) : -1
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
  watcher: Watcher,
  { count, sample, extremes }: Survey,
  input: InputDescription,
  certificate: CertificateSettings | undefined,
  onProgress?: (done: number, total: number) => void,
): Observations {
  const { network, affordable, affordableCopies } = watcher
  const noise = certificate
    ? [...drawNoise(certificate.noise, network.inputs, DRAW_COUNT, seededRandom('calibration noise'))]
    : [new Float64Array(network.inputs)]
  const draws = noise.map((draw) => network.perturbation(draw))

  const drawsForEach = Math.ceil(affordableCopies / 4 / EXTREME_COUNT)
  for (const extreme of extremes) watcher.copies(extreme, draws.slice(0, drawsForEach))
  const pushed = input.features ? pushedToBounds([...extremes, ...sample.slice(0, EXTREME_COUNT)], input) : []
  let roughest = { input: extremes[0], spread: 0 }
  for (const row of pushed) {
    const spread = spreadOf(watcher.copies(row, draws.slice(0, DRAWS_PER_INPUT / 8))[0])
    if (spread > roughest.spread) roughest = { input: row, spread }
  }

  const tries = Math.min(certificate?.samples ?? 1, DRAWS_PER_INPUT)
  const rank = certificate ? Math.ceil((tries * certificate.votesNeeded) / certificate.samples) - 1 : 0
  const rows = spaced(sample, affordableCopies / tries)
  const leads = rows.map((row, index) => {
    const own = Array.from({ length: tries }, (_, draw) => draws[(index * (tries + 1) + draw) % draws.length])
    const voters = watcher.copies(row, own)
    const top = classOf(mean(voters))
    const falling = voters.map((logits) => leadOf(logits, top)).sort((a, b) => b - a)
    onProgress?.(index + 1, rows.length)
    return { certifying: falling[rank], drawn: leadOf(voters[0], classOf(voters[0])) }
  })
  const trials = spaced(sample, Math.min(TRIAL_COUNT, affordable * TRIAL_SHARE)).map((row, index) => {
    const noisy = noise[index % noise.length].map((value, feature) => value + row[feature])
    return { input: noisy, logits: watcher.logits(noisy) }
  })

  const { extents, spread, lowest, highest } = watcher
  if (certificate && spread === 0)
    refuse('The network gives every class the same logit on all calibration inputs.')
  const inputs = Math.min(count, affordable)
  const powers = activationsOf(network.graph, 'powers')
  return {
    trials,
    // Each of many channels must keep to its range, where the logits have only one.
    ranges: { extents, margin: 1.25 + 8 / Math.sqrt(inputs) },
    calibration: {
      inputs,
      magnitudes: powers.map(({ operands }) => magnitudesOf(extents.get(operands[0]) as Extent)),
      spread,
      logitRange: [lowest, highest],
      certifyingLeads: leads.map(({ certifying }) => certifying),
      drawnLeads: leads.map(({ drawn }) => drawn),
      probes: [extremes[0], ...sample.slice(0, PROBE_COUNT / 2), roughest.input, ...extremes.slice(1)].slice(
        0,
        PROBE_COUNT,
      ),
    },
  }
}

/** At most about this many, evenly spread, since data may come sorted by class. */
function spaced<Item>(items: readonly Item[], most: number): Item[] {
  const count = Math.min(items.length, Math.ceil(most))
  return Array.from({ length: count }, (_, index) => items[Math.floor((index * items.length) / count)])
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

function refuse(message: string): never {
  throw new VeilError('INVALID_ARGUMENT', message)
}
