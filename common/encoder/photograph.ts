// torchvision's Resize, CenterCrop and ToTensor on a Pillow image: a separable filter that widens as the image shrinks,
// along rows and then along columns, with each pass rounded to bytes. Only the pixels that the crop keeps are computed.

import { VeilError } from '../errors.js'
import type { ImagePreparation } from './file.js'

/** Rows from the top, channels interleaved, 0 to 255. A canvas's `ImageData` is one. */
export interface Photograph {
  data: Uint8Array | Uint8ClampedArray
  width: number
  height: number
  /** Grey or RGB, with or without alpha, which is ignored. By default, what the length of `data` implies. */
  channels?: number
}

/** ITU-R BT.601, as in Pillow and torchvision, which most models were trained with. */
export const LUMA = [0.299, 0.587, 0.114]

const sinc = (x: number): number => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x))

/** Each filter's radius, and its weight at a distance within that. The cubic is Keys's, with a = −½. */
const FILTERS = {
  bilinear: { radius: 1, weight: (x: number) => 1 - x },
  bicubic: {
    radius: 2,
    weight: (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2),
  },
  lanczos: { radius: 3, weight: (x: number) => sinc(x) * sinc(x / 3) },
}

/** The source pixels along one axis that make one output pixel. */
interface Taps {
  readonly first: number
  readonly weights: readonly number[]
}

/** Resizes and crops a photograph. The result has channels first, and values from 0 to 1. */
export function preparePixels(photograph: Photograph, preparation: ImagePreparation): Float32Array {
  const { data, width, height } = photograph
  const stride = channelsOf(photograph)
  const { shape, interpolation } = preparation
  const [channels, rows, columns] = shape
  const resized = resizedSize(height, width, preparation.resize)
  const down = tapsOf(height, resized[0], rows, interpolation)
  const across = tapsOf(width, resized[1], columns, interpolation)
  const used = down.filter(({ weights }) => weights.length > 0)
  const top = used[0].first
  const bottom = Math.max(...used.map(({ first, weights }) => first + weights.length))

  const colours = stride < 3 ? 1 : 3
  const narrowed = narrowedPlanes(
    data.subarray(top * width * stride, bottom * width * stride),
    width,
    stride,
    across,
  )
  const planes = narrowed
    .slice(0, colours)
    .map((plane) =>
      new Uint8Array(rows * columns).map((_, at) =>
        filtered(plane, (at % columns) - top * columns, columns, down[Math.floor(at / columns)]),
      ),
    )
  const pixels = new Float32Array(channels * rows * columns)
  for (let channel = 0; channel < channels; channel++) {
    const plane = channels < colours ? greyOf(planes) : planes[channel % colours]
    for (let at = 0; at < plane.length; at++) pixels[channel * plane.length + at] = plane[at] / 255
  }
  return pixels
}

function channelsOf({ data, width, height, channels = data.length / (width * height) }: Photograph): number {
  const isWhole = [width, height].every((side) => Number.isInteger(side) && side > 0)
  const fits = [1, 2, 3, 4].includes(channels) && data.length === width * height * channels
  if (isWhole && fits && data.BYTES_PER_ELEMENT === 1) return channels
  throw new VeilError(
    'INVALID_ARGUMENT',
    "An image's data must be bytes, one to four for each of its width × height pixels.",
  )
}

function resizedSize(height: number, width: number, resize: readonly number[]): readonly number[] {
  if (resize.length !== 1) return resize.length === 0 ? [height, width] : resize
  return [height, width].map((side) => Math.floor((resize[0] * side) / Math.min(height, width)))
}

/**
 * The filter taps along one axis of `size` pixels, which is resized to `resized` and cropped to the middle `kept`.
 * Pixels beyond the image have no taps, and come out black.
 */
function tapsOf(
  size: number,
  resized: number,
  kept: number,
  interpolation: ImagePreparation['interpolation'],
): Taps[] {
  const scale = size / resized
  const half = (resized - kept) / 2
  // Python rounds a half to the even number.
  const start = half < 0 || Math.floor(half) % 2 === 0 ? Math.trunc(half) : Math.ceil(half)
  return Array.from({ length: kept }, (_, position) => {
    const centre = (start + position + 0.5) * scale
    if (centre < 0 || centre > size) return { first: 0, weights: [] }
    if (interpolation === 'nearest' || scale === 1) return { first: Math.floor(centre), weights: [1] }
    const { radius, weight } = FILTERS[interpolation]
    const widening = Math.max(1, scale)
    const first = Math.max(0, Math.round(centre - radius * widening))
    const end = Math.min(size, Math.round(centre + radius * widening))
    const weights = Array.from({ length: end - first }, (_, tap) =>
      weight(Math.min(radius, Math.abs(first + tap + 0.5 - centre) / widening)),
    )
    const total = weights.reduce((sum, each) => sum + each)
    return { first, weights: weights.map((each) => each / total) }
  })
}

/**
 * Filters along the rows, where a large photograph's time goes, with the three colours in one pass. A grey image gives
 * its one colour three times.
 */
function narrowedPlanes(
  data: Photograph['data'],
  width: number,
  stride: number,
  across: readonly Taps[],
): Uint8Array[] {
  const [reds, greens, blues] = [0, 1, 2].map(
    () => new Uint8Array((data.length / (width * stride)) * across.length),
  )
  const next = stride < 3 ? 0 : 1
  for (let row = 0, into = 0; row < data.length; row += width * stride) {
    for (const { first, weights } of across) {
      let red = 0.5
      let green = 0.5
      let blue = 0.5
      for (let tap = 0, at = row + first * stride; tap < weights.length; tap++, at += stride) {
        const weight = weights[tap]
        red += weight * data[at]
        green += weight * data[at + next]
        blue += weight * data[at + 2 * next]
      }
      reds[into] = byteOf(red)
      greens[into] = byteOf(green)
      blues[into++] = byteOf(blue)
    }
  }
  return [reds, greens, blues]
}

const byteOf = (level: number): number => Math.min(255, Math.max(0, Math.floor(level)))

function filtered(levels: ArrayLike<number>, origin: number, step: number, { first, weights }: Taps): number {
  let sum = 0.5
  for (let tap = 0, at = origin + first * step; tap < weights.length; tap++, at += step)
    sum += weights[tap] * levels[at]
  return byteOf(sum)
}

function greyOf(planes: readonly Uint8Array[]): Uint8Array {
  return planes[0].map((_, at) =>
    Math.round(LUMA.reduce((grey, weight, colour) => grey + weight * planes[colour][at], 0)),
  )
}
