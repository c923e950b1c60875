// A picture of any size, depth and orientation as the image that the model takes.

import type { Sharp } from 'sharp'
import { LUMA, preparePixels } from '../../common/encoder/photograph.js'
import { messageOf, refusal, VeilError } from '../../common/errors.js'
import type { InputDescription } from '../../common/models/description.js'
import { type ImageShape, imageShapeOf } from '../../common/models/pixels.js'
import { decodeImage, type MagickFormatName } from './image-decoders.js'
import { UNREAD_FLOATS, withUsualLevels } from './image-levels.js'
import { contrastOf, pixelSample } from './pixels.js'
import { type BadSample, type Reader, type ReadOptions, type Sample, warned } from './sample.js'

/** The file is held whole while it is decoded. */
export const MAX_IMAGE_BYTES = 64 * 2 ** 20

/** Strokes are dark if, laid on black, they keep less than this share of the contrast of their outline. */
const DARK_STROKES = 1 / 4

export const readImage = readImageAs()

/** A reader of images. Give `format` only for those that sharp does not decode. */
export function readImageAs(format?: MagickFormatName): Reader {
  return async function* (name, bytes, input, options) {
    const file = await bytes.whole('image', MAX_IMAGE_BYTES)
    yield await decodeImage(file, format)
      .then((image) => sampleOf(name, image, input, options))
      .catch(damaged)
  }
}

async function sampleOf(
  name: string,
  stored: Sharp,
  input: InputDescription,
  options: ReadOptions,
): Promise<Sample | BadSample> {
  const { pages = 1, hasAlpha, width, height } = await stored.metadata()
  // A model of one row or column takes a strip of just that size as it is.
  const isStrip = [1, ...input.shape].slice(-3).join() === [1, height, width].join()
  const shape = isStrip ? { channels: 1, height, width } : imageShapeOf(input)
  if (options.raw?.kind === 'text') throw refusal('It is an image, and the model takes text.')
  if (!shape) throw refusal(`It is an image, and the model takes ${input.shape.join(' × ')} numbers.`)
  const image = await withUsualLevels(stored, options.whiteLevel)
  const { planes, warning } = hasAlpha
    ? await flatten(image, shape, options)
    : { planes: await render(image, shape, 'black', options) }
  const pagesWarning = pages > 1 ? `It has ${pages} pages or frames, and only the first is read.` : undefined
  const sample = pixelSample(name, planes, input)
  if ('error' in sample) return sample
  const isPlain = sample.warning !== undefined && pages === 1 && (await isOneColour(image))
  return warned({ ...sample, isPlain }, pagesWarning, warning)
}

async function isOneColour(image: Sharp): Promise<boolean> {
  const { isOpaque, channels } = await image.stats()
  return isOpaque && channels.every(({ min, max }) => min === max)
}

async function flatten(
  image: Sharp,
  shape: ImageShape,
  options: ReadOptions,
): Promise<{ planes: Float32Array; warning?: string }> {
  const { transparency } = options
  const [black, white] = await Promise.all(
    ['black', 'white'].map((under) => render(image, shape, under, options)),
  )
  // The background shows through a pixel as far as it is transparent, so the difference of the two renderings gives its
  // opacity.
  const ink = black.map((level, at) => Math.min(255, 255 - (white[at] - level)))
  const isLost = contrastOf(black, shape.channels) < DARK_STROKES * contrastOf(ink, shape.channels)
  if (transparency || !isLost) return { planes: { black, white, ink }[transparency ?? 'black'] }
  const [planes, reading] = shape.channels === 1 ? [ink, 'drawn in white on black'] : [white, 'laid on white']
  return {
    planes,
    warning: `It is dark on a transparent background, so it is ${reading}. --transparency chooses another way.`,
  }
}

/** Lays the image on a background and resizes it. The result has channels first, and levels from 0 to 255. */
async function render(
  image: Sharp,
  { channels, height, width }: ImageShape,
  background: string,
  { raw }: ReadOptions,
): Promise<Float32Array> {
  const flat = image.clone().flatten({ background }).toColourspace('srgb').raw()
  if (raw?.kind === 'image') {
    // An encoder's photographs are resized as an app's are.
    const { data, info } = await flat.toBuffer({ resolveWithObject: true })
    return preparePixels({ ...info, data }, raw).map((share) => Math.round(255 * share))
  }
  const rgb = await flat.resize(width, height, { fit: 'fill' }).toBuffer()
  const area = height * width
  return new Float32Array(channels * area).map((_, feature) => {
    const pixel = 3 * (feature % area)
    if (channels === 3) return rgb[pixel + Math.floor(feature / area)]
    return Math.round(LUMA.reduce((grey, weight, channel) => grey + weight * rgb[pixel + channel], 0))
  })
}

function damaged(cause: unknown): never {
  if (cause instanceof VeilError) throw cause
  // What libvips says of a TIFF with more than 32 bits to a sample.
  if (messageOf(cause).includes('samples out of range')) throw refusal(UNREAD_FLOATS, { cause })
  throw refusal(`The image is damaged or cut short (${messageOf(cause).split('\n')[0]}).`, { cause })
}
