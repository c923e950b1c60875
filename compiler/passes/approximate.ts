// Turns the owner's network into the compiled one, which only adds and multiplies. Each inner tensor is scaled into
// [−1, 1], each activation becomes the approximant that was chosen for it, and each split of a tree a composite step.

import { largest } from '../../engine/math/vectors.js'
import { approximateStep, type Gaps } from '../circuits/step.js'
import type { Approximant } from '../fit/approximants.js'
import { magnitudesOf } from '../fit/domain.js'
import type { Extent } from '../graph/bounds.js'
import { activationsOf, elementwise, type Graph, type Node, nodesOf } from '../graph/graph.js'
import { layersOf } from '../graph/network.js'
import { inUnits, type Replacement, type Units, uniformUnits } from '../graph/units.js'

export interface Ranges {
  /** The extent of each linear map's units. */
  readonly extents: ReadonlyMap<Node, Extent>
  /** The gaps around the thresholds of each layer of tree splits. */
  readonly gaps: ReadonlyMap<Node, Gaps>
  /** For each linear map that a step reads, what it gave for a few ordinary inputs. */
  readonly usual: ReadonlyMap<Node, readonly Float64Array[]>
  /** Later inputs go beyond those seen, so each range is this many times as wide. */
  readonly margin: number
}

/** `stages` is the number of stages in the composite step of each tree split. */
export function approximate(
  network: Graph,
  { extents, gaps, usual, margin }: Ranges,
  approximants: ReadonlyMap<Node, Approximant> = new Map(),
  stages = 0,
): Graph {
  const magnitudesAt = (map: Node): Float64Array => magnitudesOf(extents.get(map) as Extent)
  const units = new Map<Node, Units>()
  const replacements = new Map<Node, Replacement>()
  // Low powers have no range to keep to, and are conditioned for each plan. A tree's paths are in range already.
  const exact = [...activationsOf(network, 'powers'), ...activationsOf(network, 'chebyshev')]
  const unscaled = [network, ...exact.map(({ operands }) => operands[0])]
  for (const map of layersOf(network).filter((each) => !unscaled.includes(each))) {
    units.set(map, uniformUnits(map.width, margin * (largest(magnitudesAt(map)) || 1)))
  }

  for (const [activation, { build, operand, result }] of approximants) {
    replacements.set(activation, build)
    units.set(activation.operands[0], operand).set(activation, result)
  }

  for (const step of activationsOf(network, 'step')) {
    const [map] = step.operands
    const made = approximateStep(
      magnitudesAt(map),
      gaps.get(step) as Gaps,
      usual.get(map) as Float64Array[],
      stages,
    )
    replacements.set(step, (operand) => made.functions.reduce(elementwise, operand))
    units.set(map, made.operand).set(step, made.result)
  }

  for (const product of nodesOf(network).filter(({ kind }) => kind === 'product')) {
    const [left, right] = product.operands.map((map) => (units.get(map) as Units).factor[0])
    units.set(product, uniformUnits(product.width, left * right))
  }
  return inUnits(network, units, replacements)
}

/** Whether the compiled network will differ from this one. */
export function needsApproximation(network: Graph): boolean {
  return activationsOf(network, 'formula').length + activationsOf(network, 'step').length > 0
}
