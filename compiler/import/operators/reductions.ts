// Sums, means, products and maxima over axes.

import { indices } from '../../graph/shape.js'
import { take, transpose } from '../rearrange.js'
import { applyLinear, axisOf, isConstant, reshape, sizeOf, type Tensor } from '../tensor.js'
import type { Call, Operators } from './call.js'
import { mapAxis } from './linear.js'
import { computedOnce, maxOfLastAxis } from './pooling.js'

/** Gives the units of `x` with each of these axes reduced to one, in any shape. */
type Reduction = (call: Call, x: Tensor, axes: readonly number[]) => Tensor

const sum: Reduction = (_call, x, axes) =>
  applyLinear({ kind: 'reduce', shape: x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size)) }, x)

const mean: Reduction = (call, x, axes) =>
  call.apply('divide', sum(call, x, axes), sizeOf(axes.map((axis) => x.shape[axis])))

const product: Reduction = (call, x, axes) => {
  const runs = asRuns(x, axes)
  return Array.from(indices(runs.shape[1]), (position) => take(runs, 1, [position])).reduce((a, b) =>
    call.apply('multiply', a, b),
  )
}

/** The maximum. Each round halves the tensor, so it is packed densely, and not on an image's grid. */
const greatest: Reduction = (call, x, axes) => {
  const runs = asRuns(computedOnce(x), axes)
  const sources = indices(sizeOf(runs.shape))
  return maxOfLastAxis(
    call,
    isConstant(runs) ? runs : applyLinear({ kind: 'repack', sources, isDense: true }, runs),
  )
}

/** Reshapes a tensor so that each row holds the units that reduce to one output. */
function asRuns(x: Tensor, axes: readonly number[]): Tensor {
  const kept = [...x.shape.keys()].filter((axis) => !axes.includes(axis))
  const shape = [kept, axes].map((group) => sizeOf(group.map((axis) => x.shape[axis])))
  return reshape(transpose(x, [...kept, ...axes]), shape)
}

function reduce(call: Call, reduction: Reduction, listed: number[] | undefined): Tensor {
  const x = call.input(0)
  if (!listed?.length && call.int('noop_with_empty_axes', 0)) return x
  const all = [...x.shape.keys()]
  const axes = listed?.length ? listed.map((axis) => axisOf(axis, all.length)) : all
  const kept = call.int('keepdims', 1) ? all : all.filter((axis) => !axes.includes(axis))
  return reshape(
    reduction(call, x, axes),
    kept.map((axis) => (axes.includes(axis) ? 1 : x.shape[axis])),
  )
}

const overAxes = (reduction: Reduction) => (call: Call) => reduce(call, reduction, call.list('axes', 1))
const overImage = (reduction: Reduction) => (call: Call) =>
  reduce(call, reduction, [...call.input(0).shape.keys()].slice(2))

function cumulativeSum(call: Call): Tensor {
  const x = call.input(0)
  const axis = axisOf(call.list('axis', 1)?.[0] ?? 0, x.shape.length)
  const [direction, least] = [call.int('reverse', 0) ? -1 : 1, call.int('exclusive', 0)]
  const positions = [...indices(x.shape[axis])]
  return mapAxis(x, axis, positions.length, (output) => {
    const taken = positions.filter((position) => direction * (output - position) >= least)
    return { first: taken[0] ?? 0, weights: taken.map(() => 1) }
  })
}

export const REDUCTIONS: Operators = {
  CumSum: cumulativeSum,
  GlobalAveragePool: overImage(mean),
  GlobalMaxPool: overImage(greatest),
  ReduceMax: overAxes(greatest),
  ReduceMean: overAxes(mean),
  ReduceProd: overAxes(product),
  ReduceSum: overAxes(sum),
  ReduceSumSquare: overAxes((call, x, axes) => sum(call, call.apply('multiply', x, x), axes)),
}
