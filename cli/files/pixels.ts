// Stored values as a model's input, with a warning if they make a blank picture.

import { messageOf, refusal } from '../../common/errors.js'
import { type Row, toRow } from '../../common/models/columns.js'
import { featureCount, type InputDescription } from '../../common/models/description.js'
import { checkInput } from '../../common/models/input.js'
import {
  type ImageShape,
  imageShapeOf,
  pixelRangeOf,
  scalePixels,
  unknownPixels,
} from '../../common/models/pixels.js'
import { type BadSample, type ReadOptions, type Sample, warned } from './sample.js'

/**
 * The least contrast of a picture that is not blank, as a share of black to white. One white pixel among 28 × 28 black
 * ones has 0.036.
 */
const LEAST_CONTRAST = 0.04
/** A model with fewer inputs than 8 × 8 is more likely to take measurements than pictures. */
const LEAST_PICTURE = 64

const BLANK =
  'It is blank or nearly so as the model sees it, so its answer means little. ' +
  'If its strokes are thin, crop it; if its pixels have another scale, give the value of white with --white-level.'
const MASK =
  'Its bytes are all 0 or 1, so 1 is read as white. To read it as nearly black, give --white-level 255.'

/** Scales pixels, which run from 0 for black to `white`, into a model's input. */
export function pixelSample(
  name: string,
  pixels: ArrayLike<number>,
  description: InputDescription,
  white = 255,
): Sample | BadSample {
  // This refusal follows from the server's description, so the image must still travel as a decoy.
  if (!pixelRangeOf(description)) return { name, error: unknownPixels(), hasShape: true }
  const input = scalePixels(description, pixels, white)
  const isBlank = contrastOf(pixels, imageShapeOf(description)?.channels) < LEAST_CONTRAST * white
  return { name, input, warning: isBlank ? BLANK : undefined }
}

/** Reads bytes as pixels up to 255, or as a mask if they are all 0 or 1. */
export function byteSample(
  name: string,
  bytes: Uint8Array | Float64Array,
  input: InputDescription,
  { whiteLevel }: ReadOptions,
): Sample | BadSample {
  const isMask = !whiteLevel && bytes.every((byte) => byte <= 1) && bytes.includes(1)
  return isMask
    ? warned(pixelSample(name, bytes, input, 1), MASK)
    : pixelSample(name, bytes, input, whiteLevel)
}

/** Numbers are taken as they are, unless the user says that they are pixels. */
export function numberSample(
  name: string,
  values: Float64Array,
  input: InputDescription,
  { whiteLevel, raw }: ReadOptions,
): Sample | BadSample {
  if (raw?.kind === 'text') throw refusal('It holds numbers, and the model takes text.')
  if (whiteLevel) return pixelSample(name, values, input, whiteLevel)
  const image = pictureShapeOf(input)
  const range = pixelRangeOf(input)
  const isBlank =
    image &&
    range &&
    contrastOf(values, image.channels) < LEAST_CONTRAST * Math.abs(range.white[0] - range.black[0])
  return { name, input: toRow(input, values), unrounded: values, warning: isBlank ? BLANK : undefined }
}

/** `checkInput`, with a hint for values that look like unscaled pixels. */
export function checkValues(input: InputDescription, values: Row): void {
  try {
    checkInput(input, values)
  } catch (cause) {
    if (
      !pictureShapeOf(input) ||
      !pixelRangeOf(input) ||
      !values.every((value) => value >= 0 && value <= 255)
    )
      throw cause
    throw refusal(`${messageOf(cause)} If it holds pixels from 0 to 255, give --white-level 255.`, { cause })
  }
}

function pictureShapeOf(input: InputDescription): ImageShape | undefined {
  return featureCount(input.shape) >= LEAST_PICTURE ? imageShapeOf(input) : undefined
}

/** The greatest standard deviation within a channel, so that a plain colour has none. */
export function contrastOf(planes: ArrayLike<number>, channels = 1): number {
  const area = planes.length / channels
  let variance = 0
  for (let start = 0; start < planes.length; start += area) {
    let [sum, squares] = [0, 0]
    for (let at = start; at < start + area; at++) {
      sum += planes[at]
      squares += planes[at] ** 2
    }
    variance = Math.max(variance, squares / area - (sum / area) ** 2)
  }
  return Math.sqrt(variance)
}
