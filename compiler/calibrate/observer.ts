// Runs a network, and remembers the least and greatest values that pass through it.

import { added, sum } from '../../engine/math/vectors.js'
import type { Gaps } from '../circuits/step.js'
import type { Extent } from '../graph/bounds.js'
import { classLogits, spreadOf } from '../graph/exact.js'
import { activationsOf, type Graph, type Node, nodesOf } from '../graph/graph.js'
import { firstLayerOf, layersOf, multipliesOf, PlainNetwork, type Watch } from '../graph/network.js'
import { MarginMeter } from './margin.js'
import type { Runner } from './runner.js'

/** The multiplies that each part of calibration may spend. */
const BUDGET = 4e10
/** With fewer inputs, a range's margin would be so wide that it cost the polynomials their fidelity. */
const LEAST_INPUTS = 512
/** What a unit costs beside its weights, in multiplies. */
const UNIT_COST = 40

export class Observer {
  readonly network: PlainNetwork
  readonly extents: ReadonlyMap<Node, Extent>
  readonly gaps: ReadonlyMap<Node, Gaps>
  readonly margin: MarginMeter
  /** How many inputs the budget pays for, and how many noisy copies, which share the first layer. */
  readonly affordable: number
  readonly affordableCopies: number
  /** The largest difference between two logits of one input, and the extremes of all logits. */
  spread = 0
  lowest = Number.POSITIVE_INFINITY
  highest = Number.NEGATIVE_INFINITY

  constructor(
    graph: Graph,
    readonly runner: Runner,
  ) {
    this.network = new PlainNetwork(graph)
    const unseen = ({ width }: Node): Extent => ({
      lowest: new Float64Array(width).fill(Number.POSITIVE_INFINITY),
      highest: new Float64Array(width).fill(Number.NEGATIVE_INFINITY),
    })
    this.extents = new Map(layersOf(graph).map((map) => [map, unseen(map)]))
    this.margin = new MarginMeter(graph, this.extents)
    this.gaps = new Map(
      activationsOf(graph, 'step').map((step) => [
        step,
        { below: unseen(step).lowest, above: unseen(step).lowest },
      ]),
    )
    const cost =
      multipliesOf(graph) +
      UNIT_COST *
        sum(
          nodesOf(graph)
            .slice(1)
            .map(({ width }) => width),
        )
    this.affordable = Math.max(LEAST_INPUTS, Math.ceil(BUDGET / cost))
    this.affordableCopies = Math.ceil(BUDGET / (cost - multipliesOf(firstLayerOf(graph))))
  }

  /**
   * Like `logits`, and also notes the margin that the input needs and how near it comes to each split. It is for real
   * inputs, without noise.
   */
  ofData(input: ArrayLike<number>): Float64Array {
    this.margin.startInput()
    return this.after(this.runner.firstLayer(this.network, input), (map, values) => {
      this.margin.add(map, values)
      this.remember(map, values)
      for (const [{ operands }, gaps] of this.gaps) {
        if (operands[0] !== map) continue
        for (let unit = 0; unit < values.length; unit++) {
          const side = values[unit] > 0 ? gaps.above : gaps.below
          side[unit] = Math.min(side[unit], Math.abs(values[unit]))
        }
      }
    })
  }

  /** Runs one input, and returns a logit for each class. */
  logits(input: ArrayLike<number>): Float64Array {
    return this.after(this.runner.firstLayer(this.network, input))
  }

  /** Runs one input under each perturbation of the first layer, and returns each one's logits. */
  copies(input: ArrayLike<number>, perturbations: readonly Float64Array[]): Float64Array[] {
    const first = this.runner.firstLayer(this.network, input)
    return perturbations.map((perturbation) => this.after(added(first, perturbation)))
  }

  private after(first: Float64Array, watch: Watch = this.remember): Float64Array {
    const logits = classLogits(this.runner.logitsAfter(this.network, first, watch))
    this.spread = Math.max(this.spread, spreadOf(logits))
    for (const logit of logits) {
      this.lowest = Math.min(this.lowest, logit)
      this.highest = Math.max(this.highest, logit)
    }
    return logits
  }

  private readonly remember = (map: Node, values: Float64Array): void => {
    const { lowest, highest } = this.extents.get(map) as Extent
    for (let unit = 0; unit < values.length; unit++) {
      if (values[unit] < lowest[unit]) lowest[unit] = values[unit]
      if (values[unit] > highest[unit]) highest[unit] = values[unit]
    }
  }
}
