// NumPy's .npy: one input, or many along the first axis.

import { viewOf } from '../../common/bytes.js'
import { refusal } from '../../common/errors.js'
import { featureCount, type InputDescription } from '../../common/models/description.js'
import { imageShapeOf } from '../../common/models/pixels.js'
import { arrayLayout } from './array.js'
import type { ByteReader } from './bytes.js'
import { byteSample, numberSample } from './pixels.js'
import { type ReadOptions, type Samples, wrongShape } from './sample.js'

/** Room for CIFAR-10's training set in float64. Such an array is read one input at a time. */
export const MAX_ARRAY_BYTES = 2 ** 31
/** In Fortran order each input is spread over the whole array, so all of it is held. */
const MAX_FORTRAN_BYTES = 2 ** 27
/** The limit that numpy.load applies by default. */
const MAX_HEADER_BYTES = 10_000

type Read = (view: DataView, offset: number, littleEndian: boolean) => number

const TYPES: Record<string, Read | undefined> = {
  f2: (view, at, little) => halfToNumber(view.getUint16(at, little)),
  f4: (view, at, little) => view.getFloat32(at, little),
  f8: (view, at, little) => view.getFloat64(at, little),
  i1: (view, at) => view.getInt8(at),
  i2: (view, at, little) => view.getInt16(at, little),
  i4: (view, at, little) => view.getInt32(at, little),
  i8: (view, at, little) => Number(view.getBigInt64(at, little)),
  u1: (view, at) => view.getUint8(at),
  u2: (view, at, little) => view.getUint16(at, little),
  u4: (view, at, little) => view.getUint32(at, little),
  u8: (view, at, little) => Number(view.getBigUint64(at, little)),
  b1: (view, at) => view.getUint8(at),
}

interface Header {
  readonly type: string
  readonly read: Read
  readonly littleEndian: boolean
  readonly fortran: boolean
  readonly shape: number[]
}

export async function* readNpy(
  name: string,
  bytes: ByteReader,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  const { type, read, littleEndian, fortran, shape } = await readNpyHeader(bytes)
  const itemSize = Number(type[1])
  const [size, limit] = [featureCount(shape) * itemSize, fortran ? MAX_FORTRAN_BYTES : MAX_ARRAY_BYTES]
  if (size > limit)
    throw refusal(
      `The array takes ${size} bytes, and the limit${fortran ? ' in Fortran order' : ''} is ${limit}.`,
    )

  const layout = arrayLayout(shape, input, fortran)
  if (!layout) throw wrongShape('an array', shape, input)
  const { isBatch, count, offsets } = layout
  const whole = fortran ? await bytes.read(size) : undefined
  const sampleOf = type === 'u1' && input.shape.length > 1 && imageShapeOf(input) ? byteSample : numberSample

  for (let row = 0; row < count; row++) {
    const data = whole ?? (await bytes.read(size / count))
    const view = viewOf(data)
    const values = new Float64Array(offsets.length).map((_, feature) =>
      read(view, (whole ? offsets[feature] * count + row : offsets[feature]) * itemSize, littleEndian),
    )
    yield sampleOf(isBatch ? `${name}[${row}]` : name, values, input, options)
  }
}

export async function readNpyHeader(bytes: ByteReader): Promise<Header> {
  const version = (await bytes.read(8))[6]
  const lengthSize = version === 1 ? 2 : 4
  const length = (await bytes.read(lengthSize)).readUIntLE(0, lengthSize)
  if (length > MAX_HEADER_BYTES)
    throw refusal(`The array's header takes ${length} bytes, and the limit is ${MAX_HEADER_BYTES}.`)
  const text = (await bytes.read(length)).toString()
  const sizes = /'shape':\s*\(([\d\s,]*)\)/.exec(text)?.[1]
  const order = /'fortran_order':\s*(True|False)/.exec(text)?.[1]
  if (sizes === undefined || !order) throw refusal("The array's header is damaged.")
  const [, endian, type = ''] = /'descr':\s*'([<>|=])([a-z]\d)'/.exec(text) ?? []
  const read = TYPES[type]
  if (!read) throw refusal("The array does not hold plain numbers. Save it with .astype('float32').")
  const shape = sizes.match(/\d+/g)?.map(Number) ?? []
  return { type, read, littleEndian: endian !== '>', fortran: order === 'True', shape }
}

/** Node 20 has no Float16Array. */
function halfToNumber(bits: number): number {
  const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024]
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY
  return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14)
}
