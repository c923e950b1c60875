// A tree's step hides the encryption's noise everywhere but on its threshold, where it magnifies it thousands of times.
// Few inputs lie there, but smoothing puts a sample there in most predictions, so a vote must bear that noise.

import { columnOf, hasCategories } from '../../common/models/columns.js'
import { featureCount, forFeature } from '../../common/models/description.js'
import { largest, spaced, sum } from '../../engine/math/vectors.js'
import { activationsOf, type Graph } from '../graph/graph.js'
import { layersOf, PlainNetwork } from '../graph/network.js'
import type { Probes } from './measure.js'
import type { ModelSpec } from './spec.js'

/** What a split changes depends on the other columns, so each is tried in as many rows as this allows. */
const MOST_CROSSINGS = 4000
const STEEPEST_INPUTS = 12
/** These hundred samples on a threshold show about half the noise that 10⁵ would. */
const SAMPLING = { leastSamples: 8, tail: 2 }
/** A move too small for the finest step to resolve, as a share of a split's range. */
const NUDGE = 1e-6
/** One guess finds the threshold of a split that is affine in the input, as nearly all are. */
const MOST_GUESSES = 24

/** A row with one column at some value. */
interface Point {
  readonly value: number
  readonly input: Float32Array
  readonly logits: Float64Array
  /** Every split's margin, which is 0 on its threshold. */
  readonly margins: readonly number[]
}

type Line = (value: number) => Point

export function hasSteps({ original }: ModelSpec): boolean {
  return activationsOf(original, 'step').length > 0
}

/** Cached, since every plan of a network has the same. */
const steepestByNetwork = new WeakMap<Graph, Float32Array[]>()

/** The inputs on which to measure a tree's noise. They get no smoothing noise, which would take them off their thresholds. */
export function thresholdProbes(spec: ModelSpec): Probes {
  const inputs = steepestByNetwork.get(spec.network) ?? steepestInputs(spec)
  steepestByNetwork.set(spec.network, inputs)
  return { inputs, ...SAMPLING }
}

/** Inputs on the thresholds that move the logits most. Each column of numbers is swept through its range. */
function steepestInputs(spec: ModelSpec): Float32Array[] {
  const { input } = spec.about
  const splits = sum(activationsOf(spec.original, 'step').map(({ width }) => width))
  const rows = spaced(spec.calibration.rows, MOST_CROSSINGS / splits)
  const numbers = [...Array(featureCount(input.shape)).keys()].filter(
    (feature) => !hasCategories(columnOf(input, feature)),
  )
  const pointAt = pointsOf(spec)
  const crossings = rows.flatMap((row) =>
    numbers.flatMap((feature) => {
      const line: Line = (value) => pointAt(row, feature, value)
      return crossingsOf(line, forFeature(input.min, feature), forFeature(input.max, feature))
    }),
  )
  const steepest = crossings.sort((a, b) => b.slope - a.slope).slice(0, STEEPEST_INPUTS)
  // Splits on categories alone have no threshold to lie on.
  return [...steepest.map((each) => each.input), rows[0]]
}

function pointsOf({
  original,
  network,
}: ModelSpec): (row: Float32Array, feature: number, value: number) => Point {
  const plain = new PlainNetwork(network)
  const read = activationsOf(original, 'step').map(({ operands }) => operands[0])
  const [theirs, ours] = [layersOf(original), layersOf(network)]
  const maps = new Set<unknown>(ours.filter((_, layer) => read.includes(theirs[layer])))
  return (row, feature, value) => {
    const margins: number[] = []
    const logits = plain.logits(Float64Array.from(row).with(feature, value), (map, values) => {
      if (maps.has(map)) margins.push(...values)
    })
    return { value, input: row.with(feature, value), logits, margins }
  }
}

function crossingsOf(line: Line, min: number, max: number): { input: Float32Array; slope: number }[] {
  const [low, high] = [line(min), line(max)]
  return [...low.margins.keys()]
    .filter((split) => low.margins[split] * high.margins[split] < 0)
    .map((split) => {
      const { value, input, logits } = thresholdBetween(line, split, low, high)
      const moved = line(value + NUDGE * (max - min)).logits
      return { input, slope: largest(moved.map((logit, at) => Math.abs(logit - logits[at]))) }
    })
}

/** Finds the point where a split's margin is 0, by false position. */
function thresholdBetween(line: Line, split: number, low: Point, high: Point, guesses = 1): Point {
  const [from, to] = [low.margins[split], high.margins[split]]
  const guess = line(low.value + ((high.value - low.value) * from) / (from - to))
  const margin = guess.margins[split]
  if (Math.abs(margin) < NUDGE || guesses === MOST_GUESSES) return guess
  const [start, end] = margin * from > 0 ? [guess, high] : [low, guess]
  return thresholdBetween(line, split, start, end, guesses + 1)
}
