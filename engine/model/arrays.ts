// How a model stores data that holds typed arrays: as JSON in which each array is a span of one compressed file.
// Equal arrays are there once, so the plans and both networks share their weights.

import { constants, gunzipSync, gzipSync } from 'node:zlib'
import { z } from 'zod'
import { viewOf } from '../../common/bytes.js'
import { VeilError } from '../../common/errors.js'
import { sha256 } from '../../common/key-sets.js'
import { sortedJson } from './folder.js'

const KINDS = { int32: Int32Array, float32: Float32Array, float64: Float64Array }
const NAMES = ['int32', 'float32', 'float64'] as const
type Stored = Int32Array | Float32Array | Float64Array

/** The limit on all of a model's arrays together. ResNet-18 needs about a third of it. */
const MAX_UNPACKED_BYTES = 2 ** 31 - 1
/** Larger arrays are compressed at the fastest level, since the default would take minutes. */
const MOST_TIGHTLY_PACKED_BYTES = 2 ** 27
const ALIGNMENT = Float64Array.BYTES_PER_ELEMENT

/** `start` is in bytes, and `length` in little-endian values. */
const span = z.object({ array: z.enum(NAMES), start: z.int().min(0), length: z.int().min(0) })

export interface Packed {
  readonly json: string
  readonly arrays: Uint8Array
  /** The digests of the distinct arrays, in order. */
  readonly digests: string
}

/**
 * Splits data into JSON and one compressed file of its arrays. If `earlier` has the same arrays, they are not
 * compressed again.
 */
export function packArrays(content: unknown, earlier?: Packed): Packed {
  const chunks: Uint8Array[] = []
  const starts = new Map<string, number>()
  const spans = new Map<unknown, z.infer<typeof span>>()
  let end = 0
  const spanOf = (array: Stored, kind: (typeof NAMES)[number]): z.infer<typeof span> => {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength)
    const digest = sha256(bytes)
    if (!starts.has(digest)) {
      const padding = new Uint8Array(bytes.length % ALIGNMENT)
      starts.set(digest, end)
      chunks.push(bytes, padding)
      end += bytes.length + padding.length
    }
    return {
      array: kind,
      start: starts.get(digest) as number,
      length: array.length,
    }
  }
  const json = sortedJson(content, (value) => {
    const kind = ArrayBuffer.isView(value) && NAMES.find((name) => value instanceof KINDS[name])
    if (!kind) return value
    if (!spans.has(value)) spans.set(value, spanOf(value as Stored, kind))
    return spans.get(value)
  })
  if (end > MAX_UNPACKED_BYTES) {
    const message = `The model's arrays take ${end} bytes, and the limit is ${MAX_UNPACKED_BYTES}. Use a smaller network.`
    throw new VeilError('INVALID_ARGUMENT', message)
  }
  const digests = [...starts.keys()].join()
  if (earlier?.digests === digests) return { ...earlier, json }
  return {
    json,
    digests,
    arrays: gzipSync(
      Buffer.concat(chunks),
      end > MOST_TIGHTLY_PACKED_BYTES ? { level: constants.Z_BEST_SPEED } : {},
    ),
  }
}

/** The chunk size at which zlib unpacks a file in one piece, with no copy. A gzip file ends in its unpacked size. */
function chunkFor(gzipped: Uint8Array): number {
  const size = viewOf(gzipped).getUint32(gzipped.length - 4, true)
  return Math.min(size, MAX_UNPACKED_BYTES) + constants.Z_DEFAULT_CHUNK
}

function unpack(gzipped: Uint8Array, isShared: boolean): Uint8Array {
  const own = gunzipSync(gzipped, { maxOutputLength: MAX_UNPACKED_BYTES, chunkSize: chunkFor(gzipped) })
  if (!isShared) return own
  const shared = new Uint8Array(new SharedArrayBuffer(own.length))
  shared.set(own)
  return shared
}

/** A reviver for `JSON.parse` that turns each span back into its array. Equal spans give the same array. */
export function arrayReviver(arrays: Uint8Array, isShared = false): (key: string, value: unknown) => unknown {
  const unpacked = unpack(arrays, isShared)
  const revived = new Map<string, Stored>()
  return (_key, value) => {
    if (typeof value !== 'object' || value === null || !('array' in value)) return value
    const { array, start, length } = span.parse(value)
    const name = [array, start, length].join()
    if (start + length * KINDS[array].BYTES_PER_ELEMENT > unpacked.length)
      throw new Error('an array runs past the end of its file')
    if (!revived.has(name))
      revived.set(name, new KINDS[array](unpacked.buffer as ArrayBuffer, unpacked.byteOffset + start, length))
    return revived.get(name)
  }
}
