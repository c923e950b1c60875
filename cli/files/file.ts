// Chooses a file's reader by its first bytes, since extensions often lie and standard input has none.

import { Readable } from 'node:stream'
import { refusal, VeilError } from '../../common/errors.js'
import type { Row } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { fitsShape } from '../../common/models/shapes.js'
import { readArchive } from './archive.js'
import { ByteReader, openBytes } from './bytes.js'
import { readCifar } from './cifar.js'
import { readIdx } from './idx.js'
import { readImage, readImageAs } from './image.js'
import { readNpy } from './npy.js'
import { reasonOf } from './paths.js'
import type { BadSample, Reader, ReadOptions, Samples } from './sample.js'
import { readText } from './text.js'

/** Matched against the first bytes in hexadecimal. */
const IMAGE_SIGNATURES: [RegExp, Reader][] = [
  [/^89504e47/, readImage], // PNG
  [/^ffd8ff/, readImage], // JPEG
  [/^52494646.{8}57454250/, readImage], // WebP
  [/^474946383[79]61/, readImage], // GIF
  [/^(49492[ab]00|4d4d002[ab])/, readImage], // TIFF
  [/^00.{6}66747970617669/, readImage], // AVIF
  [/^00.{6}66747970(6865|6d696631|6d736631)/, readImageAs('HEIC')],
  [/^424d.{26}000000/, readImageAs('BMP')],
  [/^503[1-6](0[9ad]|20)+(23|3\d)/, readImageAs('PNM')],
]
const SIGNATURES: [RegExp, Reader][] = [
  ...IMAGE_SIGNATURES,
  [/^934e554d5059/, readNpy],
  [/^504b0304/, readArchive],
  [/^0000080[1-4]00/, readIdx],
  [/^(fffe|feff)/, readText], // UTF-16, whose zero bytes are not a sign of binary data
]

const UNREAD_FORMATS: [RegExp, string][] = [
  [/^d0cf11e0/, 'It is an .xls workbook, or one with a password. Save it as .xlsx without one, or as CSV.'],
  [/^5041523115/, 'It is a Parquet file. Save it as CSV.'],
  [/^255044462d/, 'It is a PDF. Save the picture as PNG, or the table as CSV.'],
]

const SNIFFED_BYTES = 4096
const SIGNATURE_BYTES = 18

function readerFor(path: string, head: Buffer, input: InputDescription, options: ReadOptions): Reader {
  if (head.length === 0) throw refusal('The file is empty.')
  const start = head.toString('hex', 0, SIGNATURE_BYTES)
  const known = SIGNATURES.find(([signature]) => signature.test(start))
  if (known) return known[1]
  const unread = UNREAD_FORMATS.find(([signature]) => signature.test(start))
  if (unread) throw refusal(unread[1])
  // A CIFAR batch has no signature, but its first byte is a label, and no text starts with a byte under 9 (a tab).
  if (/\.bin(\.gz)?$/i.test(path) || (head[0] < 9 && fitsShape([3, 32, 32], input))) return readCifar
  if (options.encoding || !head.includes(0)) return readText
  throw refusal(
    'It is not an image, array, table, IDX or CIFAR file that Veil reads. ' +
      'If it is UTF-16 text, give --encoding utf-16le or utf-16be.',
  )
}

/** Yields a file's inputs. It never throws: a fault in the file as a whole becomes its last entry. */
export async function* readFile(path: string, input: InputDescription, options: ReadOptions): Samples {
  let bytes: ByteReader | undefined
  try {
    bytes = await openBytes(path)
    const read = readerFor(path, await bytes.peek(SNIFFED_BYTES), input, options)
    let isEmpty = true
    for await (const sample of read(path, bytes, input, options)) {
      isEmpty = false
      yield sample
    }
    if (isEmpty) throw refusal('The file holds no inputs.')
  } catch (cause) {
    yield unreadable(path, cause)
  } finally {
    await bytes?.close()
  }
}

/** An image that is already in memory, read as one on disk would be. */
export async function readImageFile(
  file: Buffer,
  input: InputDescription,
  options: ReadOptions,
): Promise<Row> {
  const start = file.toString('hex', 0, SIGNATURE_BYTES)
  const read = IMAGE_SIGNATURES.find(([signature]) => signature.test(start))?.[1]
  if (!read) throw refusal('It is not an image file that Veil reads.')
  const { value: sample } = await read('image', new ByteReader(Readable.from([file])), input, options).next()
  if ('error' in sample) throw sample.error
  return sample.input
}

export function unreadable(name: string, cause: unknown): BadSample {
  if (cause instanceof VeilError) return { name, error: cause }
  return { name, error: refusal(`It cannot be read: ${reasonOf(cause)}.`, { cause }) }
}
