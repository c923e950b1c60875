import { indices } from '../../graph/shape.js'
import { pixelAt, type Slide } from '../../graph/sliding.js'
import { Pointwise, pointwise } from '../pointwise.js'
import { concatenate, take } from '../rearrange.js'
import {
  applyLinear,
  isConstant,
  nodeOf,
  reshape,
  sizeOf,
  type Tensor,
  type Variable,
  variable,
} from '../tensor.js'
import type { Call, Operators } from './call.js'
import { convolve } from './convolution.js'
import { slidesOf } from './slides.js'

/**
 * Above this many units, a max-pool goes by rows and then columns, and before its ReLU. That saves more than its extra
 * refresh costs.
 */
const MOST_UNITS_POOLED_AT_ONCE = 2 ** 15

/** Puts a barrier after a tensor that several comparisons read, so that it is computed once. */
export function computedOnce(x: Tensor): Tensor {
  return isConstant(x) ? x : applyLinear({ kind: 'barrier' }, x)
}

/** The maximum along the last axis, which is dropped. */
export function maxOfLastAxis(call: Call, x: Tensor): Tensor {
  return computedOnce(tournament(call, x))
}

/** The maximum as a tournament, each of whose rounds is one tensor of max(a, b). */
function tournament(call: Call, x: Tensor): Tensor {
  const axis = x.shape.length - 1
  let left = x
  while (left.shape[axis] > 1) {
    const count = left.shape[axis]
    const side = (first: number): Tensor =>
      take(
        left,
        axis,
        indices(count >> 1).map((pair) => 2 * pair + first),
      )
    const winners = call.apply('max', side(0), side(1))
    left = count % 2 ? concatenate([winners, take(left, axis, [count - 1])], axis) : winners
  }
  return reshape(left, x.shape.slice(0, axis))
}

function maxPool(call: Call): Tensor {
  if (call.node.output.length > 1) throw new Error('it also gives indices. Export it without return_indices')
  const [x, kernel] = [call.input(0), call.list('kernel_shape') ?? []]
  const slides = slidesOf(call, kernel)
  if (sizeOf(x.shape.slice(1)) <= MOST_UNITS_POOLED_AT_ONCE)
    return maxOfLastAxis(call, unfolded(computedOnce(x), slides))
  // A ReLU keeps the order of values, so it can wait until there are fewer of them.
  const isRectified = x instanceof Pointwise && x.primitive === 'max' && isZero(x.operands[1])
  const pooled = slides.reduce(
    (partial: Tensor, _, axis) => tournament(call, unfolded(partial, alongOnly(slides, axis))),
    computedOnce(isRectified ? x.operands[0] : x),
  )
  return isRectified
    ? pointwise(x.origin, 'max', variable(nodeOf(pooled as Variable)), 0)
    : computedOnce(pooled)
}

function isZero(x: Tensor): boolean {
  return isConstant(x) && x.values.length === 1 && x.values[0] === 0
}

/** Lists each window's values along a new last axis. */
function unfolded(x: Tensor, slides: readonly Slide[]): Tensor {
  const taps = sizeOf(slides.map((slide) => slide.taps))
  const shape = [...x.shape.slice(0, 2), ...slides.map(({ outputs }) => outputs), taps]
  return applyLinear({ kind: 'unfold', slides, shape }, x)
}

/** The slides that pool along one axis only, once the axes before it are pooled. */
function alongOnly(slides: readonly Slide[], axis: number): Slide[] {
  return slides.map((slide, at) => {
    const size = at < axis ? slide.outputs : slide.inputs
    return at === axis ? slide : { inputs: size, outputs: size, taps: 1, stride: 1, dilation: 1, before: 0 }
  })
}

/** Average pooling: a convolution of each channel with ones, divided by the size of each window. */
function averagePool(call: Call): Tensor {
  const [x, taps] = [call.input(0), call.list('kernel_shape') ?? []]
  const slides = slidesOf(call, taps)
  const shape = [x.shape[1], 1, ...taps]
  const sums = convolve(x, { shape, values: new Float64Array(sizeOf(shape)).fill(1) }, slides)
  const sizes = slides.map((slide, axis): Tensor => {
    const { inputs, outputs, before, after } = slide
    const counted = call.int('count_include_pad', 0)
      ? { ...slide, inputs: before + inputs + after, before: 0 }
      : slide
    const values = Float64Array.from(
      indices(outputs),
      (output) => indices(slide.taps).filter((tap) => pixelAt(counted, output, tap) >= 0).length,
    )
    return { shape: [outputs, ...taps.slice(axis + 1).map(() => 1)], values }
  })
  return call.apply(
    'divide',
    sums,
    sizes.reduce((a, b) => call.apply('multiply', a, b)),
  )
}

export const POOLING: Operators = { MaxPool: maxPool, AveragePool: averagePool }
