// The inputs on which polynomials are fitted and judged, each with the logits of the owner's network.

import { encodedBounds } from '../../common/models/columns.js'
import { forFeature, type InputDescription } from '../../common/models/description.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { spaced, sum, tabulate } from '../../engine/math/vectors.js'
import { classLogits } from '../graph/exact.js'
import { needsApproximation } from '../passes/approximate.js'
import type { Observer } from './observer.js'

export interface Trial {
  /** The input as the network takes it. */
  readonly input: Float64Array
  /** One logit for each class. */
  readonly logits: Float64Array
  readonly isNoisy: boolean
}

export interface Trials {
  /** The inputs that polynomials are fitted to. If there is smoothing, most have its noise. */
  readonly fitted: readonly Trial[]
  /** Other inputs, without noise. No polynomial is fitted to them, and no degree chosen by them. */
  readonly heldOut: readonly Trial[]
  /** Inputs in the accepted range that are unlike the data. No range is widened for them. */
  readonly distorted: readonly Trial[]
}

/** One input in this many is held out. */
const HELD_OUT_EVERY = 3
/** Each kind of trial has at most `most` inputs, and takes at most `share` of the observer's budget. */
const FITTED = { most: 1000, share: 1 / 12 }
const HELD_OUT = { most: 2000, share: 1 / 2 }
const DISTORTED = { most: 2000, share: 1 / 6 }
/** A tree's split errs rarely and by much, so it takes more inputs to see how often. */
const MOST_FITTED_FOR_STEPS = 4000

/**
 * Distorts one value, given the value before it, its input's mean, and a uniform draw. All are shares of the accepted
 * range.
 */
type Distortion = (own: number, before: number, mean: number, draw: number) => number

const DISTORTIONS: readonly Distortion[] = [
  ...[0.25, 1.5, 2, 4].map(
    (contrast): Distortion =>
      (own, _, mean) =>
        mean + contrast * (own - mean),
  ),
  ...[1, 2].map(
    (sharpness): Distortion =>
      (own, before) =>
        own + sharpness * (own - before),
  ),
  (own, before) => Math.max(own, before),
  (own) => 1 - own,
  ...[0.05, 0.25, 1].map(
    (share): Distortion =>
      (own, _, __, draw) =>
        draw < share ? Number(draw < share / 2) : own,
  ),
  (_, __, ___, draw) => draw,
]

/** The rows that polynomials and thresholds may be fitted to. */
export function fittedRows<Row>(sample: readonly Row[]): Row[] {
  return sample.filter((_, index) => (index + 1) % HELD_OUT_EVERY !== 0)
}

/**
 * Picks the three kinds of trial from the sample, and runs them. `noise` has draws of smoothing's noise, or is empty.
 */
export function trialsOf(
  observer: Observer,
  sample: readonly Float32Array[],
  input: InputDescription,
  noise: readonly Float64Array[],
): Trials {
  const { network, runner, affordable } = observer
  const hasSteps = observer.gaps.size > 0
  const some = (rows: readonly Float32Array[], { most, share }: typeof FITTED): Float32Array[] =>
    spaced(rows, Math.min(most, affordable * share))
  const tried = (row: Float64Array, isNoisy = false): Trial => ({
    input: row,
    logits: observer.logits(row),
    isNoisy,
  })

  const budget = hasSteps ? { ...FITTED, most: MOST_FITTED_FOR_STEPS } : FITTED
  const fitted = some(fittedRows(sample), budget).map((row, index) => {
    // Noise moves values off the thresholds that the data sits on, so steps need more inputs without it.
    const draw = (index + 1) % (hasSteps ? 2 : 4) === 0 ? undefined : noise[index % noise.length]
    return tried(
      tabulate(row.length, (feature) => row[feature] + (draw?.[feature] ?? 0)),
      draw !== undefined,
    )
  })
  if (!needsApproximation(network.graph)) return { fitted, heldOut: [], distorted: [] }

  const rest = sample.filter((_, index) => (index + 1) % HELD_OUT_EVERY === 0)
  const heldOut = some(rest, HELD_OUT).map((row) => tried(Float64Array.from(row)))
  const distinct = sample.length * DISTORTIONS.length
  const count = hasSteps ? 0 : Math.ceil(Math.min(DISTORTED.most, affordable * DISTORTED.share, distinct))
  const distorted = [...distortions(spaced(sample, count), input, count)].map((row) => ({
    input: row,
    logits: classLogits(runner.logits(network, row)),
    isNoisy: false,
  }))
  return { fitted, heldOut, distorted: distorted.filter(({ logits }) => logits.every(Number.isFinite)) }
}

function* distortions(
  rows: readonly Float32Array[],
  input: InputDescription,
  count: number,
): Generator<Float64Array> {
  const { min, max } = encodedBounds(input)
  const random = seededRandom('distortions')
  const lows = tabulate(rows[0]?.length ?? 0, (at) => forFeature(min, at))
  const spans = lows.map((low, at) => forFeature(max, at) - low)
  for (let index = 0; index < count; index++) {
    const row = rows[Math.floor((index * rows.length) / count)]
    const shares = tabulate(row.length, (at) => (row[at] - lows[at]) / (spans[at] || 1))
    const [mean, draws] = [sum(shares) / row.length, uniforms(random, row.length)]
    const distort = DISTORTIONS[index % DISTORTIONS.length]
    yield shares.map((own, at) => {
      const share = distort(own, shares[at - 1] ?? own, mean, draws[at])
      return lows[at] + spans[at] * Math.min(1, Math.max(0, share))
    })
  }
}
