// The protocol's tensors, and the two forms in which their elements travel: as a list, or as raw bytes.
// Raw numbers are little-endian, as typed arrays are wherever Veil runs. A raw BYTES element follows its 32-bit length.

import { refuse } from '../common/errors.js'
import { featureCount } from '../common/models/description.js'
import { quoted, TooLargeError } from './errors.js'

/** The most rows in one request. Each row's result is held until the last has come. */
export const MAX_ROWS = 100_000
/** The most elements in a request's BYTES tensor, since each becomes an object in memory. */
const MAX_STRINGS = MAX_ROWS
const MAX_RANK = 8
const LENGTH_BYTES = 4

/** Each numeric datatype's raw element, and its field of gRPC's InferTensorContents. */
const NUMBERS = {
  BOOL: [Uint8Array, 'boolContents'],
  UINT8: [Uint8Array, 'uintContents'],
  UINT16: [Uint16Array, 'uintContents'],
  UINT32: [Uint32Array, 'uintContents'],
  UINT64: [BigUint64Array, 'uint64Contents'],
  INT8: [Int8Array, 'intContents'],
  INT16: [Int16Array, 'intContents'],
  INT32: [Int32Array, 'intContents'],
  INT64: [BigInt64Array, 'int64Contents'],
  FP32: [Float32Array, 'fp32Contents'],
  FP64: [Float64Array, 'fp64Contents'],
} as const

export type Datatype = keyof typeof NUMBERS | 'BYTES'

export interface TensorHeader<Type extends string = Datatype> {
  readonly name: string
  readonly datatype: Type
  readonly shape: readonly number[]
}

/** One element of a BYTES tensor. Only JSON gives a string or a null. */
export type Bytes = Uint8Array | string | null

export type InputTensor =
  | (TensorHeader<'BYTES'> & { readonly data: readonly Bytes[] })
  | (TensorHeader<keyof typeof NUMBERS> & { readonly data: Float32Array | Float64Array })

/** The datatypes of the proxy's outputs. */
export type OutputType = 'BOOL' | 'BYTES' | 'INT64' | 'FP64'

export interface OutputTensor extends TensorHeader<OutputType> {
  readonly data: readonly (string | number | boolean)[]
}

export function contentsField(datatype: Datatype) {
  return datatype === 'BYTES' ? 'bytesContents' : NUMBERS[datatype][1]
}

export function checkHeader({ name, datatype, shape }: TensorHeader<string>): TensorHeader {
  if (datatype !== 'BYTES' && !Object.hasOwn(NUMBERS, datatype)) {
    refuse(
      `Tensor ${quoted(name)} is ${quoted(datatype)}, and the proxy takes ${Object.keys(NUMBERS).join(', ')} and BYTES.`,
    )
  }
  const isSize = (size: number): boolean => Number.isSafeInteger(size) && size >= 0
  if (shape.length < 1 || shape.length > MAX_RANK || !shape.every(isSize))
    refuse(
      `The shape of ${quoted(name)} must be 1 to ${MAX_RANK} whole numbers, with the number of rows first.`,
    )
  if (shape[0] > MAX_ROWS)
    throw new TooLargeError(`Tensor ${quoted(name)} has ${shape[0]} rows, and the limit is ${MAX_ROWS}.`)
  if (datatype === 'BYTES' && featureCount(shape) > MAX_STRINGS)
    throw new TooLargeError(
      `Tensor ${quoted(name)} has more than the limit of ${MAX_STRINGS} BYTES elements.`,
    )
  return { name, datatype: datatype as Datatype, shape }
}

function wrongSize({ name, datatype, shape }: TensorHeader): never {
  refuse(`The data of ${quoted(name)} is not ${shape.join(' × ')} elements of ${datatype}.`)
}

/** Reads a tensor from a list. In JSON it may be nested like the shape, and null is a missing cell. */
export function fromList(header: TensorHeader, nested: readonly unknown[]): InputTensor {
  const { name, datatype, shape } = header
  const list = nested.flat(shape.length - 1)
  if (list.length !== featureCount(shape)) wrongSize(header)
  const wrongType = (at: number): never => refuse(`Element ${at} of ${quoted(name)} is not of ${datatype}.`)
  if (datatype === 'BYTES') {
    const data = list.map((cell, at) =>
      cell === null || typeof cell === 'string' || cell instanceof Uint8Array ? cell : wrongType(at),
    )
    return { name, datatype, shape, data }
  }
  const data = new (datatype === 'FP32' ? Float32Array : Float64Array)(list.length)
  for (let at = 0; at < list.length; at++) {
    const cell = list[at] ?? Number.NaN
    data[at] = typeof cell === 'number' || typeof cell === 'boolean' ? Number(cell) : wrongType(at)
  }
  return { name, datatype, shape, data }
}

export function fromRaw(header: TensorHeader, raw: Buffer): InputTensor {
  const { name, datatype, shape } = header
  if (datatype === 'BYTES') return { name, datatype, shape, data: splitBytes(header, raw) }
  const [Elements] = NUMBERS[datatype]
  if (raw.length !== featureCount(shape) * Elements.BYTES_PER_ELEMENT) wrongSize(header)
  // Copied, since a typed array must start at a multiple of its element size.
  const elements: ArrayLike<number | bigint> = new Elements(new Uint8Array(raw).buffer)
  const isFloat = elements instanceof Float32Array || elements instanceof Float64Array
  const data = isFloat ? elements : new Float64Array(elements.length).map((_, at) => Number(elements[at]))
  return { name, datatype, shape, data }
}

function splitBytes(header: TensorHeader, raw: Buffer): Buffer[] {
  let end = 0
  const elements = Array.from({ length: featureCount(header.shape) }, () => {
    const start = end + LENGTH_BYTES
    if (start > raw.length) wrongSize(header)
    end = start + raw.readUInt32LE(end)
    return raw.subarray(start, end)
  })
  return end === raw.length ? elements : wrongSize(header)
}

export function toRaw({ datatype, data }: OutputTensor): Buffer {
  if (datatype === 'BOOL') return Buffer.from(data.map(Number))
  if (datatype === 'INT64') return Buffer.from(BigInt64Array.from(data, BigInt).buffer)
  if (datatype === 'FP64') return Buffer.from(Float64Array.from(data).buffer)
  const texts = data as readonly string[]
  const raw = Buffer.alloc(texts.reduce((size, text) => size + LENGTH_BYTES + Buffer.byteLength(text), 0))
  let end = 0
  for (const text of texts) {
    const length = raw.write(text, end + LENGTH_BYTES)
    end = raw.writeUInt32LE(length, end) + length
  }
  return raw
}
