// Infers which values are black and white. The accepted range has a margin, so it does not tell.

import { dequal } from 'dequal'
import type { InputDescription, PixelRange } from '../../common/models/description.js'
import { imageShapeOf, pixelRangeOf, UNKNOWN_PIXELS, USUAL_PIXEL_RANGES } from '../../common/models/pixels.js'
import { demand } from '../settings.js'

export type Range = readonly [min: number, max: number]

/** Data reaches an end of a range if it comes within this share of the range's width. */
const NEAR_END = 0.01

/** The scale that pixels are on: the owner's range or a usual one, if the data reaches both of its ends. */
export function scaleOf([lowest, highest]: Range, stated?: Range): Range | undefined {
  const fits = ([black, white]: Range): boolean => {
    const gaps = [lowest - Math.fround(black), Math.fround(white) - highest].map(
      (gap) => gap / (white - black),
    )
    // Far more images lie within 0 to 1 than reach both ends, and little else fills half of it.
    if (black === 0 && white === 1) return Math.min(...gaps) >= 0 && gaps[0] + gaps[1] <= 0.5
    return gaps.every((gap) => gap >= 0 && gap <= NEAR_END)
  }
  return [...(stated ? [stated] : []), ...USUAL_PIXEL_RANGES].find(fits)
}

export function checkPixelRange({ black }: PixelRange, { shape }: Pick<InputDescription, 'shape'>): void {
  const channels = imageShapeOf({ shape })?.channels ?? 1
  demand(
    black.length === 1 || black.length === channels,
    `The pixel range is for ${black.length} channels, and the input has ${channels}.`,
  )
}

/** Adds black and white to a description, but only where a client would not infer them from the range. */
export function withPixels(input: InputDescription, pixels: PixelRange | undefined): InputDescription {
  // A client of format 2 scales bytes to any range, so an image's description says that they are unknown.
  const isImplied = dequal(pixelRangeOf(input), pixels) && (pixels || !imageShapeOf(input))
  return isImplied ? input : { ...input, pixels: pixels ?? UNKNOWN_PIXELS }
}
