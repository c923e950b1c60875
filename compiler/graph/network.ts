// A network is a fused graph: linear maps, and activations and products that read only linear maps or, in a composite
// polynomial, the stage before. Only one linear map reads the input, so that smoothing can add its noise there, and the
// last node is a linear map too.

import { applyFormula } from '../../common/formula.js'
import type { FourDots } from '../../engine/math/dot.js'
import { multiplyCount, multiplyVector } from '../../engine/math/matrix.js'
import { multiplied, sum } from '../../engine/math/vectors.js'
import { guardedDepth, guardReach } from '../circuits/guard.js'
import { applySeries, lookUpSeries } from '../math/chebyshev.js'
import {
  type Affine,
  type Elementwise,
  type Graph,
  type Node,
  type NodeOf,
  nodesOf,
  readersOf,
} from './graph.js'
import { isTokenOperator } from './token-operators.js'
import { applyTokenOperator } from './tokens.js'

/** Called with each linear map's result. */
export type Watch = (map: Node, values: Float64Array) => void

/** The one linear map that reads the input. A transformer has its `tokens` there instead. */
export function firstLayerOf(network: Graph): NodeOf<'linear'> {
  return nodesOf(network)[1] as NodeOf<'linear'>
}

/** Whether the first layer only hands the input on to several others, as where a skip connection starts at it. */
export function copiesInput(network: Graph): boolean {
  const first = firstLayerOf(network)
  if (first.kind !== 'linear') return false
  const readers = readersOf(network).get(first) ?? []
  const isCopy = first.width === inputWidth(network) && multiplyCount(first.map.matrices[0]) === first.width
  return isCopy && readers.length > 0 && readers.every(({ kind }) => kind === 'linear')
}

export function layersOf(network: Graph): NodeOf<'linear'>[] {
  return nodesOf(network).filter((each) => each.kind === 'linear')
}

/** The activations that are x times a composite step. */
export function compositesOf(network: Graph): Node[] {
  return nodesOf(network).filter(
    ({ kind, operands }) => kind === 'product' && operands[1].kind === 'elementwise',
  )
}

export function inputWidth(network: Graph): number {
  return nodesOf(network)[0].width
}

/** A single logit means two classes: class 1 when it is positive. */
export function classCount(network: Graph): number {
  return Math.max(2, network.width)
}

/** The multiplies that the linear maps take for one input. */
export function multipliesOf(network: Graph): number {
  return sum(layersOf(network).flatMap(({ map }) => map.matrices.map(multiplyCount)))
}

export function applyAffine(
  { matrices, bias }: Affine,
  operands: readonly ArrayLike<number>[],
): Float64Array {
  return matrices.reduce<Float64Array>(
    (total, matrix, at) => multiplyVector(matrix, operands[at], total),
    bias.slice(),
  )
}

function applyPowers(coefficients: readonly Float64Array[], values: Float64Array): Float64Array {
  const result = new Float64Array(values.length)
  for (let power = coefficients.length - 1; power >= 0; power--) {
    const terms = coefficients[power]
    for (let unit = 0; unit < values.length; unit++) result[unit] = result[unit] * values[unit] + terms[unit]
  }
  return result
}

/**
 * Models the range guard: sets the result to NaN wherever the guard is sure to trip. The NaN then reaches the logits.
 */
export function guarded(
  { series, isGuarded }: Elementwise & { kind: 'chebyshev' },
  x: Float64Array,
  result: Float64Array,
): Float64Array {
  if (!isGuarded) return result
  const reach = guardReach(guardedDepth(series))
  for (let unit = 0; unit < x.length; unit++) if (Math.abs(x[unit]) > reach) result[unit] = Number.NaN
  return result
}

function applyBanded({ bands, series }: Elementwise & { kind: 'banded' }, x: Float64Array): Float64Array {
  const result = new Float64Array(x.length)
  for (const [band, own] of series.entries()) {
    const channels = [...bands.keys()].filter((channel) => bands[channel] === band)
    const operands = new Float64Array((x.length / bands.length) * channels.length)
    for (let start = 0, at = 0; start < x.length; start += bands.length)
      for (let k = 0; k < channels.length; k++) operands[at++] = x[start + channels[k]]
    const values = guarded(
      { kind: 'chebyshev', series: own, isGuarded: true },
      operands,
      lookUpSeries(own, operands),
    )
    for (let start = 0, at = 0; start < x.length; start += bands.length)
      for (let k = 0; k < channels.length; k++) result[start + channels[k]] = values[at++]
  }
  return result
}

export function applyElementwise(applied: Elementwise, x: Float64Array): Float64Array {
  switch (applied.kind) {
    case 'powers':
      return applyPowers(applied.coefficients, x)
    case 'chebyshev':
      return guarded(applied, x, applySeries(applied.series, x))
    case 'banded':
      return applyBanded(applied, x)
    case 'formula':
      return applyFormula(applied.formula, x)
    case 'step':
      return x.map((value) => Number(value > 0))
    case 'shift':
      return x.map((value) => value + applied.by)
  }
}

export function applyNode(node: Node, operands: readonly Float64Array[]): Float64Array {
  const [x, other] = operands
  if (node.kind === 'linear') return applyAffine(node.map, operands)
  if (node.kind === 'product') return multiplied(x, other)
  if (node.kind === 'elementwise') return applyElementwise(node.function, x)
  if (isTokenOperator(node)) return applyTokenOperator(node, operands)
  throw new Error(`A network has no ${node.kind} node.`)
}

/** A network in plain arithmetic. */
export class PlainNetwork {
  readonly inputs: number
  readonly first: NodeOf<'linear'>
  /** The nodes after the first layer, with their operands' positions, counted from the first layer as 0. */
  readonly later: readonly { node: Node; operands: number[] }[]

  /** `dots` speeds up the noise's product with the first layer, which takes the most time for a wide input. */
  constructor(
    readonly graph: Graph,
    private readonly dots?: FourDots,
  ) {
    const [input, ...nodes] = nodesOf(graph)
    this.inputs = input.width
    this.first = firstLayerOf(graph)
    this.later = nodes
      .slice(1)
      .map((node) => ({ node, operands: node.operands.map((from) => nodes.indexOf(from)) }))
  }

  logits(input: ArrayLike<number>, watch?: Watch): Float64Array {
    return this.logitsAfter(this.firstLayer(input), watch)
  }

  firstLayer(input: ArrayLike<number>): Float64Array {
    return this.first.kind === 'linear' ? applyAffine(this.first.map, [input]) : new Float64Array(input)
  }

  /** The change that this noise on the input makes to the first layer. It is added to `onto`, if that is given. */
  perturbation(draw: ArrayLike<number>, onto?: Float64Array): Float64Array {
    return multiplyVector(this.first.map.matrices[0], draw, onto, this.dots)
  }

  /** Computes the logits from the first layer's result, which noisy copies of one input can share. */
  logitsAfter(first: Float64Array, watch?: Watch, apply = applyNode): Float64Array {
    const values = [first]
    watch?.(this.first, first)
    for (const { node, operands } of this.later) {
      const result = apply(
        node,
        operands.map((operand) => values[operand]),
      )
      if (node.kind === 'linear') watch?.(node, result)
      values.push(result)
    }
    return values[values.length - 1]
  }
}
