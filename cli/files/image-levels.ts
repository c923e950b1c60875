// Images whose samples sharp would misread. It takes floats and wide integers to run from 0 to 255, colour floats to
// be linear light, and CMYK without a profile to be meant for a printing press.

import type { Metadata, Sharp } from 'sharp'
import { refusal } from '../../common/errors.js'
import { imageFromPixels, withProfile } from './image-decoders.js'

const WHITE_BY_DEPTH: Partial<Record<Metadata['depth'], number>> = { uchar: 255, ushort: 65535 }
/** If the sample type does not fix the level of white, it is the least of these that holds all the samples. */
const USUAL_WHITES = [1, 255, 65535]
/** Resampling leaves floats a little beyond black and white. */
const OVERSHOOT = 0.25

export const UNREAD_FLOATS =
  'The image holds 16-bit or 64-bit floats. Save it with 32-bit floats, or as .npy.'
const NEGATIVE =
  'The image has negative pixels. Save it with 0 for black, or as .npy to have its values taken as they are.'

type Levels = Uint8Array | Float32Array

export async function withUsualLevels(image: Sharp, whiteLevel?: number): Promise<Sharp> {
  const { depth, space, hasProfile, hasAlpha, icc } = await image.metadata()
  const isPlainCmyk = space === 'cmyk' && !hasProfile
  const storedWhite = WHITE_BY_DEPTH[depth]
  if (space === 'labs' || space === 'lab' || (storedWhite && !whiteLevel && !isPlainCmyk)) return image

  // sharp clips these two to unsigned whole numbers before it hands them over.
  const is16Bit = space === 'grey16' || space === 'rgb16'
  if (is16Bit && depth === 'float') throw refusal(UNREAD_FLOATS)
  if (depth === 'short' && (await image.stats()).channels.some(({ min }) => min < 0)) throw refusal(NEGATIVE)

  // Raw output in 'b-w' would drop the alpha channel.
  const unchanged = space === 'b-w' ? 'srgb' : space
  // sharp would apply a profile before the levels are scaled, and leave 16-bit ones in P3. Keeping it stops that.
  const profile = storedWhite && (space === 'rgb16' || space === 'srgb') ? icc : undefined
  const stored = profile ? image.keepIccProfile() : image
  const { data, info } = await (space === 'cmyk' ? stored.pipelineColourspace('cmyk') : stored)
    .toColourspace(unchanged)
    .raw({ depth: depth === 'uchar' ? 'uchar' : 'float' })
    .toBuffer({ resolveWithObject: true })
  const levels = depth === 'uchar' ? data : new Float32Array(data.buffer, data.byteOffset, data.length / 4)
  const { width, height, channels } = info
  const colours = channels - Number(hasAlpha)
  const white = whiteOf(levels, channels, 0, colours, whiteLevel ?? storedWhite)
  const opaque = hasAlpha ? whiteOf(levels, channels, colours, channels, storedWhite) : 0

  const count = width * height * (hasAlpha ? 4 : 3)
  // A profile may stretch the shadows, which 8 bits would leave in bands.
  const [pixels, full] = profile ? [new Uint16Array(count), 65535] : [new Uint8Array(count), 255]
  const levelOf = (share: number): number => Math.round(full * Math.min(1, Math.max(0, share)))
  for (let from = 0, to = 0; from < levels.length; from += channels) {
    for (let colour = 0; colour < 3; colour++) {
      const share = levels[from + (colours < 3 ? 0 : colour)] / white
      // Pillow's conversion, and the inverse of the one that wrote most such files.
      pixels[to++] = levelOf(space === 'cmyk' ? (1 - share) * (1 - levels[from + 3] / white) : share)
    }
    if (hasAlpha) pixels[to++] = levelOf(levels[from + colours] / opaque)
  }
  const scaled = await imageFromPixels(pixels, width, height)
  return profile ? withProfile(scaled, profile) : scaled
}

/**
 * The level that means full strength in the channels from `first` up to `end`: `known`, or else the least usual one
 * that fits.
 */
function whiteOf(levels: Levels, channels: number, first: number, end: number, known?: number): number {
  let [least, greatest] = [0, 0]
  for (let pixel = 0; pixel < levels.length; pixel += channels) {
    for (let at = pixel + first; at < pixel + end; at++) {
      least = Math.min(least, levels[at])
      greatest = Math.max(greatest, levels[at])
    }
  }
  if (!Number.isFinite(least + greatest)) throw refusal('The image holds NaN or infinity.')
  const candidates = known ? [known] : USUAL_WHITES
  const white = candidates.find((level) => greatest <= level * (1 + OVERSHOOT))
  if (!white)
    throw refusal(
      `The image has pixels above ${candidates.at(-1)}. Give the value of white with --white-level.`,
    )
  if (least < -white * OVERSHOOT) throw refusal(NEGATIVE)
  return white
}
