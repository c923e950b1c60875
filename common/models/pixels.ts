// Which models take images, and the values that black and white have for them.

import { VeilError } from '../errors.js'
import { featureCount, forFeature, type InputDescription, type PixelRange } from './description.js'
import { isFlat } from './input.js'

export const UNKNOWN_PIXELS: PixelRange = { black: [], white: [] }
/** The scales on which pixels are commonly given to a network, from black to white. */
export const USUAL_PIXEL_RANGES = [
  [0, 1],
  [-1, 1],
  [-0.5, 0.5],
  [0, 255],
] as const
/** The compiler rounds a range that it derives from data to this many digits. */
export const DERIVED_DIGITS = 4

export interface ImageShape {
  readonly channels: number
  readonly height: number
  readonly width: number
}

/** The image that a model takes, if any. A flat input without feature names counts as a flattened square. */
export function imageShapeOf({
  shape,
  features,
  encoder,
}: Pick<InputDescription, 'shape' | 'features' | 'encoder'>): ImageShape | undefined {
  if (encoder) return undefined
  if (!isFlat(shape)) {
    const [channels, height, width] = [1, ...shape].slice(-3)
    return channels === 1 || channels === 3 ? { channels, height, width } : undefined
  }
  if (features) return undefined
  return [1, 3]
    .map((channels) => ({
      channels,
      height: Math.sqrt(featureCount(shape) / channels),
      width: Math.sqrt(featureCount(shape) / channels),
    }))
    .find(({ width }) => Number.isInteger(width))
}

/**
 * The values of black and white, or undefined if they are unknown. Without `pixels` they are the ends of the input
 * range, provided that the range is a usual one or has too many digits to have been derived from data. A derived range
 * has a margin, so its ends mean nothing.
 */
export function pixelRangeOf({ pixels, min, max }: InputDescription): PixelRange | undefined {
  if (pixels) return pixels.black.length > 0 ? pixels : undefined
  if (min.length > 1 || max.length > 1) return undefined
  const isUsual = USUAL_PIXEL_RANGES.some(([black, white]) => black === min[0] && white === max[0])
  const isStated = [...min, ...max].some((end) => Number(end.toPrecision(DERIVED_DIGITS)) !== end)
  return isUsual || isStated ? { black: min, white: max } : undefined
}

/**
 * Marks the ends of the input range as black and white. Call it only for a range without a margin, such as a CSPS
 * head's.
 */
export function withPixelsAtEnds(input: InputDescription): InputDescription {
  const { pixels, min, max } = input
  const isNeeded = !pixels && !pixelRangeOf(input) && min.length === 1 && max.length === 1
  return isNeeded ? { ...input, pixels: { black: min, white: max } } : input
}

export function unknownPixels(): VeilError {
  return new VeilError(
    'INVALID_ARGUMENT',
    'The model does not say which values are black and white, so it takes no pixels. Give it numbers on the scale ' +
      'that it was trained on, or have its owner compile it with --pixel-range.',
  )
}

/** The model's values for pixels that lie channels first, and run from 0 for black to `whiteLevel`. */
export function scalePixels(
  input: InputDescription,
  levels: ArrayLike<number>,
  whiteLevel: number,
): Float32Array {
  const range = pixelRangeOf(input)
  if (!range) throw unknownPixels()
  const area = levels.length / range.black.length
  return new Float32Array(levels.length).map((_, feature) => {
    const channel = Math.floor(feature / area)
    const share = levels[feature] / whiteLevel
    return (1 - share) * forFeature(range.black, channel) + share * forFeature(range.white, channel)
  })
}
