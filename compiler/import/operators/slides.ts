// How a convolution's or a pooling's attributes move its kernel, in any number of spatial dimensions.

import type { Shape } from '../../graph/shape.js'
import type { Slide } from '../../graph/sliding.js'
import { sizeOf } from '../tensor.js'
import type { Call } from './call.js'

/** `after` is the padding that the node declares at the axis's end. */
export function slidesOf(call: Call, kernel: Shape): (Slide & { after: number })[] {
  const mode = call.text('auto_pad', 'NOTSET')
  return declaredSlides(call, kernel).map((slide) => {
    const { inputs, stride, span } = slide
    let { before, after } = slide
    if (mode.startsWith('SAME')) {
      const total = Math.max(0, (Math.ceil(inputs / stride) - 1) * stride + span - inputs)
      before = paddingBefore(mode, total)
      after = total - before
    }
    const steps = (before + inputs + after - span) / stride
    // Rounding up never adds a window that would start in the padding after the image.
    const outputs = call.int('ceil_mode', 0)
      ? Math.min(Math.ceil(steps) + 1, Math.ceil((before + inputs) / stride))
      : Math.floor(steps) + 1
    return { ...slide, before, after, outputs }
  })
}

export function transposedSlidesOf(call: Call, kernel: Shape): Slide[] {
  const mode = call.text('auto_pad', 'NOTSET')
  return declaredSlides(call, kernel).map((slide, axis) => {
    const { inputs, stride, span, before, after } = slide
    const whole = stride * (inputs - 1) + (call.list('output_padding')?.[axis] ?? 0) + span
    const wanted =
      call.list('output_shape')?.at(axis - kernel.length) ??
      (mode.startsWith('SAME') ? inputs * stride : undefined)
    const padded =
      wanted === undefined
        ? { outputs: whole - before - after }
        : { outputs: wanted, before: paddingBefore(mode, Math.max(0, whole - wanted)) }
    return { ...slide, ...padded, isTransposed: true }
  })
}

function paddingBefore(mode: string, total: number): number {
  return mode === 'SAME_UPPER' ? Math.floor(total / 2) : Math.ceil(total / 2)
}

function declaredSlides(
  call: Call,
  kernel: Shape,
): (Omit<Slide, 'outputs'> & { after: number; span: number })[] {
  const image = call.input(0).shape.slice(2)
  if (kernel.length !== image.length || sizeOf(kernel) === 0)
    throw new Error(`a kernel of [${kernel}] does not fit an image of [${image}]`)
  return image.map((inputs, axis) => {
    const [stride, dilation] = ['strides', 'dilations'].map((name) => call.list(name)?.[axis] ?? 1)
    if (stride < 1 || dilation < 1) throw new Error('the file is damaged: a stride or dilation is under 1')
    const [before, after] = [axis, axis + image.length].map((side) => call.list('pads')?.[side] ?? 0)
    const taps = kernel[axis]
    return { inputs, taps, stride, dilation, before, after, span: (taps - 1) * dilation + 1 }
  })
}
