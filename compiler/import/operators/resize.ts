// Resize, and the Upsample that it replaced, to the nearest pixel or linearly. Each axis is resized in turn.

import { indices } from '../../graph/shape.js'
import { take } from '../rearrange.js'
import { axisOf, numbersOf, sizeOf, type Tensor } from '../tensor.js'
import type { Call, Operators } from './call.js'
import { mapAxis } from './linear.js'

interface Axis {
  readonly from: number
  readonly to: number
  readonly scale: number
}

/** Where an output position lies in the input. */
const COORDINATES = new Map<string, (position: number, axis: Axis) => number>([
  ['half_pixel', (position, { scale }) => (position + 0.5) / scale - 0.5],
  ['pytorch_half_pixel', (position, { scale, to }) => (to > 1 ? (position + 0.5) / scale - 0.5 : 0)],
  ['align_corners', (position, { from, to }) => (to > 1 ? (position * (from - 1)) / (to - 1) : 0)],
  ['asymmetric', (position, { scale }) => position / scale],
  ['tf_half_pixel_for_nn', (position, { scale }) => (position + 0.5) / scale],
])

const ROUNDINGS = new Map<string, (position: number) => number>([
  ['round_prefer_floor', (position) => Math.ceil(position - 0.5)],
  ['round_prefer_ceil', Math.round],
  ['floor', Math.floor],
  ['ceil', Math.ceil],
])

function resize(call: Call): Tensor {
  const isOld = call.opset < 11
  const mode = call.text('mode', 'nearest')
  const locate = COORDINATES.get(
    call.text('coordinate_transformation_mode', isOld ? 'asymmetric' : 'half_pixel'),
  )
  const round = ROUNDINGS.get(call.text('nearest_mode', isOld ? 'floor' : 'round_prefer_floor'))
  const isPlain = !call.int('antialias', 0) && call.text('keep_aspect_ratio_policy', 'stretch') === 'stretch'
  if (!locate || !round || !isPlain || !['nearest', 'linear'].includes(mode))
    throw new Error(
      'Veil resizes to the nearest pixel or linearly, without cropping or antialiasing. Use one of those',
    )

  const numbersAt = (position: number): number[] =>
    call.inputs[position] ? numbersOf(call.input(position), 'size') : []
  const scales = call.attribute('scales')?.floats ?? numbersAt(isOld ? 1 : 2)
  const sizes = numbersAt(3)
  const axes = call.list('axes') ?? [...call.input(0).shape.keys()]
  return axes.reduce((x, listed, position) => {
    const axis = axisOf(listed, x.shape.length)
    const from = x.shape[axis]
    const to = sizes[position] ?? Math.floor(Math.fround(from * scales[position]))
    const scale = scales[position] ?? to / from
    if (scale === 1) return x
    sizeOf(x.shape.with(axis, to))
    const clamped = (source: number): number => Math.max(0, Math.min(from - 1, source))
    const sourceOf = (output: number): number => locate(output, { from, to, scale })
    if (mode === 'nearest')
      return take(
        x,
        axis,
        indices(to).map((output) => clamped(round(sourceOf(output)))),
      )
    return mapAxis(x, axis, to, (output) => {
      const source = clamped(sourceOf(output))
      const first = Math.floor(source)
      return { first, weights: source === first ? [1] : [first + 1 - source, source - first] }
    })
  }, call.input(0))
}

export const RESIZING: Operators = { Resize: resize, Upsample: resize }
