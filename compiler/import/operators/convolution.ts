import type { Cell } from '../algebra.js'
import { build, numbersOf, offsetOf, sizeOf, type Tensor, tabulate } from '../tensor.js'
import type { Call, Operators } from './call.js'
import { gather, sitesOf, type Window, windowsOf } from './windows.js'

interface Filters {
  readonly count: number
  /** The channels that each reads. */
  readonly depth: number
  /** Where the kernel from one of those channels starts among the weights. */
  start(filter: number, channel: number): number
}

function convolve(call: Call, filters: Filters, { shape, windows }: ReturnType<typeof windowsOf>): Tensor {
  const { algebra } = call
  const x = call.input(0)
  const [batch, channels] = x.shape
  const { count, depth } = filters
  const weights = numbersOf(call.input(1), 'kernel')
  const bias = call.inputs[2] ? numbersOf(call.inputs[2], 'bias') : []
  const groups = call.int('group', 1)
  if (depth * groups !== channels)
    throw new Error(`it gets ${channels} channels where its weights take ${depth * groups}`)
  algebra.spend(count * depth * windows.reduce((total, { taps }) => total + taps.length, 0))

  const sites = sitesOf(x, windows)
  const firstChannel = algebra.newChannels(count)
  return build([batch, count, ...shape], (index) => {
    const [sample, filter] = index
    const position = offsetOf(shape, index)
    const { pixels, taps } = windows[position]
    const group = Math.floor((filter * groups) / count)
    const cells: Cell[] = gather(x, sample * channels + group * depth, depth, pixels)
    const factors: number[] = []
    for (let channel = 0; channel < depth; channel++) {
      const start = filters.start(filter, channel)
      for (const tap of taps) factors.push(weights[start + tap])
    }
    return algebra.add(
      algebra.dot(cells, factors, { channel: firstChannel + filter, site: sites[position] }),
      bias[filter] ?? 0,
    )
  })
}

function convolution(call: Call): Tensor {
  const [count, depth, ...kernel] = call.input(1).shape
  const size = sizeOf(kernel)
  const start = (filter: number, channel: number): number => (filter * depth + channel) * size
  return convolve(call, { count, depth, start }, windowsOf(call, call.input(0).shape.slice(2), kernel))
}

function transposedConvolution(call: Call): Tensor {
  const [channels, ofGroup, ...kernel] = call.input(1).shape
  const groups = call.int('group', 1)
  const [depth, size] = [channels / groups, sizeOf(kernel)]
  const start = (filter: number, channel: number): number =>
    ((Math.floor(filter / ofGroup) * depth + channel) * ofGroup + (filter % ofGroup)) * size
  return convolve(call, { count: ofGroup * groups, depth, start }, transposedWindows(call, kernel))
}

/** Tap t carries input i to output i · stride + t · dilation, less the padding. */
function transposedWindows(call: Call, kernel: readonly number[]): ReturnType<typeof windowsOf> {
  const image = call.input(0).shape.slice(2)
  const mode = call.text('auto_pad', 'NOTSET')
  const axes = image.map((size, axis) => {
    const [stride, dilation] = ['strides', 'dilations'].map((name) => call.list(name)?.[axis] ?? 1)
    const whole =
      stride * (size - 1) + (call.list('output_padding')?.[axis] ?? 0) + (kernel[axis] - 1) * dilation + 1
    const wanted =
      call.list('output_shape')?.at(axis - image.length) ??
      (mode.startsWith('SAME') ? size * stride : undefined)
    const [before, after] = [axis, axis + image.length].map((side) => call.list('pads')?.[side] ?? 0)
    if (wanted === undefined) return { stride, dilation, before, outputs: whole - before - after }
    const half = Math.max(0, whole - wanted) / 2
    return {
      stride,
      dilation,
      before: mode === 'SAME_UPPER' ? Math.floor(half) : Math.ceil(half),
      outputs: wanted,
    }
  })
  const shape = axes.map(({ outputs }) => outputs)
  call.algebra.hold(2 * sizeOf([...shape, ...kernel]))
  const taps = tabulate(kernel, (tap) => [...tap])
  const windows = tabulate(shape, (output) => {
    const window: Window = { pixels: [], taps: [], paddedSize: 0 }
    for (const [tapOffset, tap] of taps.entries()) {
      const pixel = axes.map(
        ({ stride, dilation, before }, axis) => (output[axis] + before - tap[axis] * dilation) / stride,
      )
      if (
        !pixel.every(
          (position, axis) => Number.isInteger(position) && position >= 0 && position < image[axis],
        )
      )
        continue
      window.pixels.push(offsetOf(image, pixel))
      window.taps.push(tapOffset)
    }
    return window
  })
  return { shape, windows }
}

export const CONVOLUTIONS: Operators = { Conv: convolution, ConvTranspose: transposedConvolution }
