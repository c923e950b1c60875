import { indices } from '../../graph/shape.js'
import { pixelAt } from '../../graph/sliding.js'
import { concatenate, take } from '../rearrange.js'
import { applyLinear, isConstant, reshape, sizeOf, type Tensor } from '../tensor.js'
import type { Call, Operators } from './call.js'
import { convolve } from './convolution.js'
import { slidesOf } from './slides.js'

/** A tensor that several comparisons read. */
export function computedOnce(x: Tensor): Tensor {
  return isConstant(x) ? x : applyLinear({ kind: 'barrier' }, x)
}

/** The greatest along the last axis, which it drops. It is a tournament, and each round is one tensor of max(a, b). */
export function maxOfLastAxis(call: Call, x: Tensor): Tensor {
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
  return computedOnce(reshape(left, x.shape.slice(0, axis)))
}

function maxPool(call: Call): Tensor {
  if (call.node.output.length > 1) throw new Error('it also gives indices. Export it without return_indices')
  const [x, kernel] = [call.input(0), call.list('kernel_shape') ?? []]
  const slides = slidesOf(call, kernel)
  const shape = [...x.shape.slice(0, 2), ...slides.map(({ outputs }) => outputs), sizeOf(kernel)]
  return maxOfLastAxis(call, applyLinear({ kind: 'unfold', slides, shape }, computedOnce(x)))
}

/** A convolution of each channel with ones, over the size of each window. */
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
