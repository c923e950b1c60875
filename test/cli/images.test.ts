import { truncateSync } from 'node:fs'
import { crc32 } from 'node:zlib'
import sharp from 'sharp'
import { expect, test } from 'vitest'
import { MAX_IMAGE_BYTES } from '../../cli/files/image.js'
import { readInputs } from '../../cli/files/inputs.js'
import { collect, fileReading, model, range } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'

const { path, write } = scratchFolder()
const { read, warnings } = fileReading(write)

// A ramp that differs along both axes, so that any turn or flip shows.
const pixels = range(8 * 12).map((i) => 10 * (i % 12) + 15 * Math.floor(i / 12))
const picture = () => sharp(Buffer.from(pixels), { raw: { width: 12, height: 8, channels: 1 } })
const grey = model([1, 8, 12])

test.each([
  ['grey PNG', 0, () => picture().toColourspace('b-w').png()],
  ['16-bit grey PNG', 0, () => picture().toColourspace('grey16').png()],
  ['16-bit PNG with alpha', 0, () => picture().ensureAlpha().toColourspace('rgb16').png()],
  ['palette PNG', 2, () => picture().png({ palette: true })],
  ['WebP', 0, () => picture().webp({ lossless: true })],
  ['AVIF', 3, () => picture().avif({ quality: 100, effort: 0 })],
  ['TIFF', 0, () => picture().tiff({ compression: 'lzw' })],
  ['larger PNG', 4, () => picture().resize(120, 40, { fit: 'fill', kernel: 'nearest' }).png()],
  ['turned JPEG', 3, () => picture().rotate(270).withMetadata({ orientation: 6 }).jpeg({ quality: 100 })],
])('a %s gives the same pixels', async (_, tolerance, save) => {
  const [values] = await read(await save().toBuffer(), grey)
  expect(Math.max(...pixels.map((pixel, i) => Math.abs(pixel - values[i])))).toBeLessThanOrEqual(tolerance)
})

test('colour comes channels first, transparency is black, and pixels span black to white', async () => {
  const rgba = Buffer.from([255, 0, 51, 255, 255, 255, 255, 0])
  const png = await sharp(rgba, { raw: { width: 2, height: 1, channels: 4 } })
    .png()
    .toBuffer()
  expect(
    await read(png, { shape: [3, 1, 2], min: [-9], max: [9], pixels: { black: [-5], white: [5] } }),
  ).toEqual([[5, -5, -5, -5, -3, -5]])
  expect(await read(png, model([1, 2]))).toEqual([[82, 0]])
  expect(await read(png, { ...model([4]), features: ['a', 'b', 'c', 'd'] })).toEqual([
    expect.stringMatching(/It is an image/),
  ])
})

test('a model with one long axis takes a square image in order, and a strip of its own size as it is', async () => {
  const values = [0, 60, 120, 240]
  const png = (width, height) =>
    sharp(Buffer.from(values), { raw: { width, height, channels: 1 } })
      .png()
      .toBuffer()
  for (const shape of [
    [4, 1],
    [1, 4],
    [1, 1, 4],
  ])
    expect(await read(await png(2, 2), model(shape))).toEqual([values])
  expect(await read(await png(4, 1), model([1, 4]))).toEqual([values])
})

test('an image that is cut short, or past a limit, is refused', async () => {
  const png = await picture().png().toBuffer()
  for (const whole of [png, await picture().resize(300).jpeg().toBuffer()])
    expect(await read(whole.subarray(0, -40), grey)).toEqual([expect.stringMatching(/damaged or cut short/)])

  const huge = Buffer.from(png)
  for (const at of [16, 20]) huge.writeUInt32BE(50_000, at)
  huge.writeUInt32BE(crc32(huge.subarray(12, 29)), 29)
  expect(await read(huge, grey)).toEqual([expect.stringMatching(/50000 × 50000 pixels.*limit is 67108864/)])

  truncateSync(write('heavy.png', png), MAX_IMAGE_BYTES + 1)
  const [{ error }] = await collect(readInputs([path('heavy.png')], grey))
  expect(error.message).toMatch(/67108865 bytes.*limit is 67108864/)
})

const [GREY, RGB, CMYK] = [1, 2, 5]

/** An uncompressed 12 × 8 TIFF, of the type of `samples`. */
function tiff(samples, photometric = GREY, bits = 8 * samples.BYTES_PER_ELEMENT) {
  const format = { F: 3, I: 2, U: 1 }[samples.constructor.name[0]]
  const channels = samples.length / pixels.length
  const tags = Object.entries({
    256: 12,
    257: 8,
    258: bits,
    262: photometric,
    273: 256,
    277: channels,
    279: samples.byteLength,
    339: format,
  })
  const header = Buffer.alloc(256)
  header.write('49492a0008000000', 'hex')
  header.writeUInt16LE(tags.length, 8)
  for (const [index, [tag, value]] of tags.entries())
    header.set(new Uint8Array(Uint16Array.of(Number(tag), 3, 1, 0, value, 0).buffer), 10 + 12 * index)
  return Buffer.concat([header, new Uint8Array(samples.buffer)])
}

/** 24 bits a pixel, from the bottom row up. */
function bmp() {
  const fields = Int32Array.of(54 + 288, 0, 54, 40, 12, 8, 1 + (24 << 16), 0, 0, 0, 0, 0, 0)
  const rows = range(8).flatMap((row) => pixels.slice(84 - 12 * row, 96 - 12 * row))
  return Buffer.concat([
    Buffer.from('BM'),
    new Uint8Array(fields.buffer),
    Buffer.from(rows.flatMap((p) => [p, p, p])),
  ])
}

const rounded = async (...args) => (await read(...args))[0].map(Math.round)

test.each([
  ['TIFF of floats to 1', tiff(Float32Array.from(pixels, (p) => p / 255))],
  ['TIFF of floats to 255', tiff(Float32Array.from(pixels))],
  ['colour TIFF of floats', tiff(Float32Array.from(pixels.flatMap((p) => [p / 255, p / 255, p / 255])), RGB)],
  ['TIFF of 16-bit signed integers', tiff(Int16Array.from(pixels))],
  ['TIFF of 32-bit integers to 65535', tiff(Int32Array.from(pixels, (p) => 257 * p))],
  ['CMYK in three inks', tiff(Uint8Array.from(pixels.flatMap((p) => [255 - p, 255 - p, 255 - p, 0])), CMYK)],
  ['CMYK in black ink', tiff(Uint8Array.from(pixels.flatMap((p) => [0, 0, 0, 255 - p])), CMYK)],
  ['BMP', bmp()],
  ['PGM', Buffer.concat([Buffer.from('P5\n12 8\n255\n'), Buffer.from(pixels)])],
  ['PGM in text, to 1020', `P2\n# a ramp\n12 8\n1020\n${pixels.map((p) => 4 * p).join(' ')}\n`],
])('a %s gives the very same pixels', async (_, file) => {
  expect(await rounded(file, grey)).toEqual(pixels)
  expect(await warnings(file, grey)).toEqual([])
})

test('a HEIC is read', async () => {
  // 8 × 8, white on the left and black on the right. No library here can write the format.
  const heic = Buffer.from(
    'AAAAHGZ0eXBoZWl4AAAAAG1pZjFoZWl4bWlhZgAAAXZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA' +
      'ACJpbG9jAAAAAERAAAEAAQAAAAABmgABAAAAAAAAAC4AAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRt' +
      'AAAAAAABAAAA9mlwcnAAAADWaXBjbwAAAHFodmNDAQQIAAAAn/gAAAAAHvAA/Pz4+AAADwNgAAEAF0ABDAH//wQIAAADAJ/4AAAD' +
      'AAAeugJAYQABACZCAQEECAAAAwCf+AAAAwAAHsCCBBZbqrprmwIAAAMAMgAAAwACEGIAAQAGRAHBc8GJAAAAE2NvbHJuY2x4AAEA' +
      'DQAGgAAAABRpc3BlAAAAAAAAAEAAAABAAAAAKGNsYXAAAAAIAAAAAQAAAAgAAAAB////yAAAAAL////IAAAAAgAAAA5waXhpAAAA' +
      'AAEIAAAAGGlwbWEAAAAAAAAAAQABBYECAwWEAAAANm1kYXQAAAAqKAGuE5CzISA9FU4R7/QeKRCsJcDpteiwPA+2oFQqUB6YWNvv' +
      '8IBa+6NK',
    'base64',
  )
  expect(await rounded(heic, model([8, 8], 1))).toEqual(range(64).map((i) => Number(i % 8 < 4)))
})

test.each([
  [/negative pixels/, tiff(Float32Array.from(pixels, (p) => p / 128 - 1))],
  [/negative pixels/, tiff(Int16Array.from(pixels, (p) => p - 128))],
  [/NaN/, tiff(Float32Array.from(pixels).with(5, Number.NaN))],
  [/above 65535.*--white-level/, tiff(Float32Array.from(pixels, (p) => p * 1e4))],
  [/64-bit floats. Save it/, tiff(Float64Array.from(pixels))],
  [/16-bit or 64-bit floats/, tiff(new Float32Array(96), GREY, 16)],
  [/damaged or cut short/, bmp().subarray(0, -50)],
  [/damaged or cut short/, 'P5\n12 8\n255\nabc'],
  [/9000 × 9000 pixels.*limit/, 'P5\n9000 9000\n255\nabc'],
])('an image is refused with %s', async (message, file) => {
  expect(await read(file, grey)).toEqual([expect.stringMatching(message)])
})

const pngOf = (values, width = 12, height = 8) =>
  sharp(Buffer.from(values), { raw: { width, height, channels: values.length / (width * height) } })
    .png()
    .toBuffer()
const strokes = (...colour) => pngOf(pixels.flatMap((alpha) => [...colour, alpha]))

test('dark strokes on transparency are kept, with a word', async () => {
  for (const file of [await strokes(0, 0, 0), await strokes(0), await strokes(0, 0, 139)]) {
    const values = await rounded(file, grey)
    expect(Math.max(...pixels.map((pixel, i) => Math.abs(pixel - values[i])))).toBeLessThanOrEqual(1)
    expect(await warnings(file, grey)).toEqual([expect.stringMatching(/white on black. --transparency/)])
  }
  const black = await strokes(0, 0, 0)
  const onWhite = pixels.map((pixel) => 255 - pixel)
  expect(await rounded(black, model([3, 8, 12]))).toEqual([...onWhite, ...onWhite, ...onWhite])
  expect(await rounded(black, grey, { transparency: 'white' })).toEqual(onWhite)
  expect(await warnings(black, grey, { transparency: 'black' })).toEqual([expect.stringMatching(/blank/)])
  expect(await warnings(await strokes(255, 255, 255), grey)).toEqual([])
})

test('an image that is blank to the model has a warning, however it came to be', async () => {
  const twelveBits = tiff(Uint16Array.from(pixels, (p) => 16 * p))
  const mask = await pngOf(pixels.map((p) => Number(p > 100)))
  const hairline = await pngOf(
    range(600 * 400).map((i) => (i % 600 === 300 ? 255 : 0)),
    600,
    400,
  )
  const plainRed = await pngOf(pixels.flatMap(() => [255, 0, 0]))
  for (const file of [twelveBits, mask, hairline, plainRed])
    for (const input of [grey, model([3, 8, 12])])
      expect(await warnings(file, input)).toEqual([expect.stringMatching(/blank or nearly so/)])
  expect(await rounded(twelveBits, grey, { whiteLevel: 16 * 255 })).toEqual(pixels)
  expect(await rounded(mask, grey, { whiteLevel: 1 })).toEqual(pixels.map((p) => 255 * Number(p > 100)))
})

test.each(['srgb', 'p3'])('--white-level keeps the colours of a 16-bit image in %s', async (profile) => {
  const colours = await pngOf(pixels.flatMap((p) => [250 - p, p, 40]))
  const file = await sharp(colours).toColourspace('rgb16').withIccProfile(profile).png().toBuffer()
  const colour = model([3, 8, 12])
  const usual = await rounded(file, colour)
  const scaled = await rounded(file, colour, { whiteLevel: 65535 })
  expect(Math.max(...usual.map((level, at) => Math.abs(level - scaled[at])))).toBeLessThanOrEqual(1)
})

test('frames after the first are not dropped in silence', async () => {
  const frames = [await pngOf(pixels), await pngOf(pixels.toReversed())]
  const animation = await sharp(frames, { join: { animated: true } })
    .webp({ lossless: true })
    .toBuffer()
  expect(await rounded(animation, grey)).toEqual(pixels)
  expect(await warnings(animation, grey)).toEqual([expect.stringMatching(/2 pages or frames/)])
})
