// Bounds that hold for every input in a box, by zonotopes (Singh, Gehr, Mirman, Püschel and Vechev, NeurIPS 2018). They
// are exact for the first layer. Each activation is replaced by its chord, plus a new error term for its distance from
// that chord.

import { multiplyVector } from '../../engine/math/matrix.js'
import { added, largest, sum, tabulate } from '../../engine/math/vectors.js'
import { type Affine, type Graph, type Node, type NodeOf, nodesOf } from './graph.js'
import { applyAffine, applyNode, layersOf, multipliesOf } from './network.js'

/** The least and greatest value of each unit of a tensor. */
export interface Extent {
  readonly lowest: Float64Array
  readonly highest: Float64Array
}

/** The inputs to bound a network over. `noise` is how far smoothing may move each unit of the first layer. */
export interface Box extends Extent {
  readonly noise?: Float64Array
}

/** Each value is centre + Σ eᵢ · generators[i], for some eᵢ in [−1, 1] that all tensors share. It is within its extent too. */
interface Zonotope extends Extent {
  readonly centre: Float64Array
  readonly generators: ReadonlyMap<symbol, Float64Array>
}

/** The most multiplies to spend. A layer is applied once for each input and each unit before it. */
const BUDGET = 4e9
/** The points at which an activation is sampled, over each unit's extent. */
const POINTS = 512

export function isCheapToBound(network: Graph): boolean {
  return sum(nodesOf(network).map(({ width }) => width)) * multipliesOf(network) <= BUDGET
}

/** Bounds each linear map's result. The bounds are not finite where an activation is not. */
export function boundsOf(network: Graph, box: Box): Map<Node, Extent> {
  const known = new Map<Node, Zonotope>([[nodesOf(network)[0], zonotopeOf(box)]])
  const of = (node: Node): Zonotope => {
    if (!known.has(node)) known.set(node, compute(node))
    return known.get(node) as Zonotope
  }
  const compute = (node: Node): Zonotope => {
    if (node.kind === 'linear') {
      const noise = node.operands[0].kind === 'input' ? box.noise : undefined
      return throughAffine(node.map, node.operands.map(of), noise)
    }
    const sources = mapsUnder(node)
    return sources.length === 1
      ? throughActivation(node, of(sources[0]))
      : zonotopeOf(productOf(of(node.operands[0]), of(node.operands[1])))
  }
  return new Map(layersOf(network).map((map) => [map, { lowest: of(map).lowest, highest: of(map).highest }]))
}

function zonotopeOf({ lowest, highest }: Extent): Zonotope {
  const radii = highest.map((high, unit) => (high - lowest[unit]) / 2)
  return { lowest, highest, centre: added(lowest, radii), generators: new Map(newTerms(radii)) }
}

function newTerms(radii: Float64Array): [symbol, Float64Array][] {
  return [...radii].flatMap((radius, unit): [symbol, Float64Array][] =>
    radius === 0 ? [] : [[Symbol(), new Float64Array(radii.length).fill(radius, unit, unit + 1)]],
  )
}

/**
 * Passes zonotopes through a linear map. Plain intervals are sometimes tighter, since they know that a ReLU is never
 * negative, so the result is within both.
 */
function throughAffine(map: Affine, operands: readonly Zonotope[], noise?: Float64Array): Zonotope {
  const none = new Float64Array(map.bias.length)
  const generators = new Map(newTerms(noise ?? none))
  let intervalRadii: Float64Array = noise?.slice() ?? none.slice()
  for (const [at, matrix] of map.matrices.entries()) {
    const { lowest, highest, generators: terms } = operands[at]
    for (const [term, values] of terms)
      generators.set(term, multiplyVector(matrix, values, generators.get(term)))
    const [weights, rowGains, columnGains] = [matrix.weights, matrix.rowGains, matrix.columnGains].map(
      (each) => each.map(Math.abs),
    )
    const radii = highest.map((high, unit) => (high - lowest[unit]) / 2)
    intervalRadii = multiplyVector({ ...matrix, weights, rowGains, columnGains }, radii, intervalRadii)
  }
  const centres = operands.map((operand) => operand.centre)
  const middles = operands.map(({ lowest, highest }) => added(lowest, highest).map((total) => total / 2))
  const [centre, middle] = [applyAffine(map, centres), applyAffine(map, middles)]
  const radii = [...generators.values()].reduce((total, values) => added(total, values.map(Math.abs)), none)
  return {
    centre,
    generators,
    lowest: centre.map((value, unit) => Math.max(value - radii[unit], middle[unit] - intervalRadii[unit])),
    highest: centre.map((value, unit) => Math.min(value + radii[unit], middle[unit] + intervalRadii[unit])),
  }
}

/** `node` is a function of each unit of one linear map, which may take several nodes to compute. */
function throughActivation(node: Node, operand: Zonotope): Zonotope {
  const { lowest, highest, centre } = operand
  const applied = (each: Node, x: Float64Array): Float64Array =>
    each.kind === 'linear'
      ? x
      : applyNode(
          each,
          each.operands.map((from) => applied(from, x)),
        )
  const xs = Array.from({ length: POINTS + 1 }, (_, point) =>
    lowest.map((low, unit) => low + ((highest[unit] - low) * point) / POINTS),
  )
  const ys = xs.map((x) => applied(node, x))
  const slopes = lowest.map((low, unit) =>
    highest[unit] > low ? (ys[POINTS][unit] - ys[0][unit]) / (highest[unit] - low) : 0,
  )
  const strays = zonotopeOf(
    enclosing(ys.map((y, point) => y.map((value, unit) => value - slopes[unit] * xs[point][unit]))),
  )
  const sloped = (values: Float64Array): Float64Array => values.map((value, unit) => value * slopes[unit])
  return {
    ...enclosing(ys),
    centre: added(sloped(centre), strays.centre),
    generators: new Map([
      ...Array.from(operand.generators, ([term, values]) => [term, sloped(values)] as const),
      ...strays.generators,
    ]),
  }
}

/**
 * The extent of curves that were sampled at these points, widened by the largest step between neighbours to cover what
 * lies between them.
 */
function enclosing(points: readonly Float64Array[]): Extent {
  const reach = (sign: number): Float64Array =>
    tabulate(points[0].length, (unit) => {
      const values = points.map((point) => sign * point[unit])
      return (
        sign * (largest(values) + largest(values.slice(1).map((value, at) => Math.abs(value - values[at]))))
      )
    })
  return { lowest: reach(-1), highest: reach(1) }
}

function productOf(left: Extent, right: Extent): Extent {
  const corners = (unit: number): number[] =>
    [left.lowest[unit], left.highest[unit]].flatMap((a) => [a * right.lowest[unit], a * right.highest[unit]])
  const { length } = left.lowest
  return {
    lowest: tabulate(length, (unit) => Math.min(...corners(unit))),
    highest: tabulate(length, (unit) => Math.max(...corners(unit))),
  }
}

/** The linear maps that a node is an elementwise function of. */
function mapsUnder(node: Node): NodeOf<'linear'>[] {
  return node.kind === 'linear' ? [node] : [...new Set(node.operands.flatMap(mapsUnder))]
}
