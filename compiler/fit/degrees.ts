// Chooses an approximant for each activation: the cheapest set that loses little enough. Layers differ in how much their
// error moves the answer, so that is measured for each, and the degree goes up first where it buys the most.

import { leastBy, spaced, sum } from '../../engine/math/vectors.js'
import type { Runner } from '../calibrate/runner.js'
import type { Trial } from '../calibrate/trials.js'
import type { Graph } from '../graph/graph.js'
import type { Approximant } from './approximants.js'
import { type FidelityMeter, outputsOf } from './fidelity.js'

/** One activation's approximants, from the cheapest to the finest. */
export interface Ladder {
  readonly width: number
  readonly approximants: readonly Approximant[]
}

/** For each ladder, the position of the approximant that is taken. */
export type Rungs = readonly number[]

export interface Search {
  readonly ladders: readonly Ladder[]
  readonly networkAt: (rungs: Rungs) => Graph
  readonly runner: Runner
  readonly meter: FidelityMeter
  readonly trials: readonly Trial[]
}

/** Where the loss that was asked for is out of reach, this many times the least possible loss will do. */
const NEAR_LEAST_LOSS = 1.25
const LEAST_SENSITIVITY_TRIALS = 8
/** A layer narrower than this costs as much, since it still takes a whole ciphertext. */
const LEAST_WIDTH = 8192

export function finestRungs(ladders: readonly Ladder[]): Rungs {
  return ladders.map(({ approximants }) => approximants.length - 1)
}

interface Choice {
  readonly rungs: Rungs
  readonly loss: number
}

/**
 * Chooses among single polynomials, unless even their finest lose more than is `tolerated`. Composites then aim for
 * that.
 */
export function chooseSparingComposites(search: Search, wantedLoss: number, tolerated: number): Choice {
  const ladders = search.ladders.map((ladder) => ({
    ...ladder,
    approximants: ladder.approximants.filter(({ isComposite }) => !isComposite),
  }))
  const least = lossAt(search, finestRungs(ladders))
  const mayCompose = ladders.some(
    ({ approximants }, at) => approximants.length < search.ladders[at].approximants.length,
  )
  return mayCompose && least > tolerated
    ? chooseRungs(search, tolerated)
    : chooseRungs({ ...search, ladders }, wantedLoss, least)
}

/**
 * The cheapest rungs that lose at most `wantedLoss`, or nearly as little as the finest. `known` is the loss at the
 * finest, if it has been measured.
 */
export function chooseRungs(search: Search, wantedLoss: number, known?: number): Choice {
  const { ladders } = search
  const finest = finestRungs(ladders)
  const least = known ?? lossAt(search, finest)
  const target = Math.max(wantedLoss, NEAR_LEAST_LOSS * least)
  let correction = 1
  for (const { rungs, predicted } of upgrades(ladders, sensitivitiesOf(search))) {
    if (!(correction * predicted <= target)) continue
    const loss = lossAt(search, rungs)
    if (loss <= target && loss < 1) return { rungs, loss }
    // A tripped guard says nothing of how far off the prediction is.
    if (loss < 1) correction = loss / predicted
  }
  return { rungs: finest, loss: least }
}

/**
 * The loss at these rungs: the estimate, unless clearly more answers changed, as when an error pushes many close calls
 * the same way.
 */
function lossAt({ networkAt, runner, meter, trials }: Search, rungs: Rungs): number {
  const outputs = outputsOf(runner, networkAt(rungs), trials)
  const counted = meter.counted(outputs)
  return Math.min(1, Math.max(meter.estimated(outputs), counted - 2 * Math.sqrt(counted / trials.length)))
}

/** For each activation, the loss for each unit of its error: what it adds when it alone is one level shallower. */
function sensitivitiesOf({ ladders, networkAt, runner, meter, trials }: Search): number[] {
  const finest = finestRungs(ladders)
  const few = spaced(trials, Math.max(LEAST_SENSITIVITY_TRIALS, trials.length / ladders.length))
  const outputs = outputsOf(runner, networkAt(finest), few)
  const references = few.map((trial, at) => ({ ...trial, logits: outputs[at].compiled }))
  const sensitivities: number[] = []
  for (const [layer, { approximants }] of ladders.entries()) {
    const rung = approximants.findLastIndex(({ depth }) => depth < approximants[finest[layer]].depth)
    const moved = rung < 0 ? [] : outputsOf(runner, networkAt(finest.with(layer, rung)), references)
    sensitivities.push(rung < 0 ? 0 : Math.min(1, meter.estimated(moved)) / approximants[rung].error)
  }
  return sensitivities
}

/**
 * Yields ever finer rungs with their predicted loss, from the cheapest to just short of the finest. The layers' errors
 * add up in squares.
 */
function* upgrades(
  ladders: readonly Ladder[],
  sensitivities: readonly number[],
): Generator<{ rungs: Rungs; predicted: number }> {
  const varianceAt = (layer: number, rung: number): number =>
    (sensitivities[layer] * ladders[layer].approximants[rung].error) ** 2
  const workAt = (layer: number, rung: number): number =>
    Math.max(LEAST_WIDTH, ladders[layer].width) * ladders[layer].approximants[rung].work
  const finest = finestRungs(ladders)
  let rungs: Rungs = ladders.map(() => 0)
  while (true) {
    const open = [...rungs.keys()].filter((layer) => rungs[layer] < finest[layer])
    if (open.length === 0) return
    yield { rungs, predicted: Math.sqrt(sum(rungs.map((rung, layer) => varianceAt(layer, rung)))) }
    const change = (of: typeof workAt, layer: number): number =>
      of(layer, rungs[layer] + 1) - of(layer, rungs[layer])
    const best = leastBy(open, (layer) => change(varianceAt, layer) / change(workAt, layer) || 0)
    rungs = rungs.with(best, rungs[best] + 1)
  }
}
