import type { Weights } from '../../graph/graph.js'
import type { Slide } from '../../graph/sliding.js'
import { transpose } from '../rearrange.js'
import { applyLinear, constantOf, reshape, sizeOf, type Tensor } from '../tensor.js'
import type { Call, Operators } from './call.js'
import { slidesOf, transposedSlidesOf } from './slides.js'

export function convolve(x: Tensor, kernel: Weights, slides: readonly Slide[]): Tensor {
  const shape = [x.shape[0], kernel.shape[0], ...slides.map(({ outputs }) => outputs)]
  return applyLinear({ kind: 'convolution', kernel, slides, shape }, x)
}

function withBias(call: Call, kernel: Tensor, slides: readonly Slide[]): Tensor {
  const [x, groups] = [call.input(0), call.int('group', 1)]
  const [filters, depth] = kernel.shape
  if (depth * groups !== x.shape[1] || filters % groups !== 0)
    throw new Error(`it gets ${x.shape[1]} channels where its weights take ${depth * groups}`)
  const result = convolve(x, constantOf(kernel, 'kernel'), slides)
  const bias = call.inputs[2] && constantOf(call.inputs[2], 'bias')
  return bias ? call.apply('add', result, reshape(bias, [filters, ...slides.map(() => 1)])) : result
}

function convolution(call: Call): Tensor {
  const kernel = call.input(1)
  return withBias(call, kernel, slidesOf(call, kernel.shape.slice(2)))
}

/** ConvTranspose, whose weights have the channels before the filters. */
function transposedConvolution(call: Call): Tensor {
  const [channels, filtersOfGroup, ...taps] = call.input(1).shape
  const groups = call.int('group', 1)
  const grouped = reshape(call.input(1), [groups, channels / groups, filtersOfGroup, sizeOf(taps)])
  const kernel = reshape(transpose(grouped, [0, 2, 1, 3]), [
    groups * filtersOfGroup,
    channels / groups,
    ...taps,
  ])
  return withBias(call, kernel, transposedSlidesOf(call, taps))
}

export const CONVOLUTIONS: Operators = { Conv: convolution, ConvTranspose: transposedConvolution }
