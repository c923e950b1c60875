// Opens an image with sharp, or with ImageMagick for the formats that sharp's binaries leave out.

import { readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { crc32, deflateSync } from 'node:zlib'
import type { Sharp } from 'sharp'
import { refusal } from '../../common/errors.js'

/** Room for a 50-megapixel photograph. Some formats are unpacked whole. */
const MAX_IMAGE_PIXELS = 2 ** 26
/** The signature and the IHDR chunk. */
const PNG_HEADER_BYTES = 33

export type MagickFormatName = 'BMP' | 'PNM' | 'HEIC'

type Magick = typeof import('@imagemagick/magick-wasm')
let magick: Promise<Magick> | undefined

export async function decodeImage(file: Buffer, format?: MagickFormatName): Promise<Sharp> {
  if (format) return decodeWithMagick(file, format)
  const { default: sharp } = await import('sharp')
  // The limit is checked here instead, so that the error can quote the size. Metadata decodes no pixels.
  const image = sharp(file, { autoOrient: true, limitInputPixels: false, failOn: 'error' })
  checkSize(await image.metadata())
  return image
}

/** Wraps raw pixels, which are interleaved RGB or RGBA. */
export async function imageFromPixels(
  pixels: Uint8Array | Uint16Array,
  width: number,
  height: number,
): Promise<Sharp> {
  const { default: sharp } = await import('sharp')
  return sharp(pixels, { raw: { width, height, channels: pixels.length === 3 * width * height ? 3 : 4 } })
}

/** Declares 16-bit pixels to be in an ICC profile's colours. sharp learns that only from a file, so this makes a PNG. */
export async function withProfile(image: Sharp, icc: Buffer): Promise<Sharp> {
  const png = await image.toColourspace('rgb16').png({ compressionLevel: 0 }).toBuffer()
  const body = Buffer.concat([Buffer.from('iCCPicc\0\0'), deflateSync(icc)])
  const chunk = Buffer.concat([Buffer.alloc(4), body, Buffer.alloc(4)])
  chunk.writeUInt32BE(body.length - 4)
  chunk.writeUInt32BE(crc32(body), 4 + body.length)
  return decodeImage(
    Buffer.concat([png.subarray(0, PNG_HEADER_BYTES), chunk, png.subarray(PNG_HEADER_BYTES)]),
  )
}

async function decodeWithMagick(file: Buffer, format: MagickFormatName): Promise<Sharp> {
  magick ??= loadMagick()
  const { ImageMagick, MagickImageInfo, MagickReadSettings } = await magick
  // Naming the format keeps the file away from ImageMagick's other decoders.
  const settings = new MagickReadSettings({ format, frameCount: 1 })
  checkSize(MagickImageInfo.create(file, settings))
  return ImageMagick.read(file, settings, (image) => {
    const { width, height, hasAlpha } = image
    const pixels = image.getPixels((all) => all.toByteArray(0, 0, width, height, hasAlpha ? 'RGBA' : 'RGB'))
    if (!pixels) throw new Error('it has no pixels')
    return imageFromPixels(pixels, width, height)
  })
}

async function loadMagick(): Promise<Magick> {
  const library = await import('@imagemagick/magick-wasm')
  const wasm = createRequire(import.meta.url).resolve('@imagemagick/magick-wasm/magick.wasm')
  await library.initializeImageMagick(await readFile(wasm))
  return library
}

function checkSize({ width, height }: { width: number; height: number }): void {
  if (width * height > MAX_IMAGE_PIXELS)
    throw refusal(`The image has ${width} × ${height} pixels, and the limit is ${MAX_IMAGE_PIXELS}.`)
}
