// The windows of a convolution or a pooling, in any number of spatial dimensions.

import type { Cell } from '../algebra.js'
import { offsetOf, type Shape, sizeOf, type Tensor, tabulate } from '../tensor.js'
import type { Call } from './call.js'

/** Where one output position reads: offsets in the image and the kernel, and its size with declared padding. */
export interface Window {
  readonly pixels: number[]
  readonly taps: number[]
  paddedSize: number
  /** The pixel under the kernel's middle tap, unless that is padding. */
  centre?: number
}

interface Axis {
  readonly outputs: number
  readonly paddedEnd: number
  position(output: number, tap: number): number
}

function axisLayout(call: Call, image: Shape, kernel: Shape, axis: number): Axis {
  const size = image[axis]
  const stride = call.list('strides')?.[axis] ?? 1
  const dilation = call.list('dilations')?.[axis] ?? 1
  const span = (kernel[axis] - 1) * dilation + 1
  const mode = call.text('auto_pad', 'NOTSET')
  let before = call.list('pads')?.[axis] ?? 0
  let after = call.list('pads')?.[axis + image.length] ?? 0
  if (mode.startsWith('SAME')) {
    const total = Math.max(0, (Math.ceil(size / stride) - 1) * stride + span - size)
    before = mode === 'SAME_UPPER' ? Math.floor(total / 2) : Math.ceil(total / 2)
    after = total - before
  }
  const steps = (before + size + after - span) / stride
  // Rounding up never adds a window that would start in the padding after the image.
  const outputs = call.int('ceil_mode', 0)
    ? Math.min(Math.ceil(steps) + 1, Math.ceil((before + size) / stride))
    : Math.floor(steps) + 1
  return {
    outputs,
    paddedEnd: size + after,
    position: (output, tap) => output * stride + tap * dilation - before,
  }
}

export function windowsOf(call: Call, image: Shape, kernel: Shape): { shape: Shape; windows: Window[] } {
  if (kernel.length !== image.length)
    throw new Error(`a kernel of [${kernel}] does not fit an image of [${image}]`)
  const axes = image.map((_, axis) => axisLayout(call, image, kernel, axis))
  const shape = axes.map(({ outputs }) => outputs)
  call.algebra.hold(2 * sizeOf([...shape, ...kernel]))
  const taps = tabulate(kernel, (tap) => [...tap])
  const middle = offsetOf(
    kernel,
    kernel.map((size) => (size - 1) >> 1),
  )
  const windows = tabulate(shape, (output) => {
    const window: Window = { pixels: [], taps: [], paddedSize: 0 }
    for (const [tapOffset, tap] of taps.entries()) {
      const pixel = axes.map(({ position }, axis) => position(output[axis], tap[axis]))
      if (pixel.every((position, axis) => position < axes[axis].paddedEnd)) window.paddedSize++
      if (pixel.some((position, axis) => position < 0 || position >= image[axis])) continue
      window.pixels.push(offsetOf(image, pixel))
      window.taps.push(tapOffset)
      if (tapOffset === middle) window.centre = offsetOf(image, pixel)
    }
    return window
  })
  return { shape, windows }
}

/** The cells at `offsets` in each of `count` planes, from plane `first` on. A plane is one channel's values. */
export function gather(tensor: Tensor, first: number, count: number, offsets: readonly number[]): Cell[] {
  const { cells: all, shape } = tensor
  const planeSize = all.length / (shape[0] * shape[1])
  const cells: Cell[] = []
  for (let plane = first; plane < first + count; plane++)
    for (const offset of offsets) cells.push(all[plane * planeSize + offset])
  return cells
}

/** For each window, the site of the pixel at its centre. Where two would share one, each has its own position instead. */
export function sitesOf({ cells }: Tensor, windows: readonly Window[]): number[] {
  const sites = windows.map(({ centre = -1 }) => {
    const cell = cells[centre]
    return typeof cell === 'object' ? (cell.place?.site ?? centre) : -1
  })
  return new Set([-1, ...sites]).size > windows.length ? sites : [...windows.keys()]
}
