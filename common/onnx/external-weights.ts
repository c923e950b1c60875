// ONNX Runtime holds a file's inline weights three times while it opens it, and a WebAssembly heap never shrinks. It
// copies external weights only once, so an encoder's graph is rewritten to point at its own bytes as external data.
//
// The rewriting works on protobuf's wire format, so that every other field passes through unread and unchanged.

import { concatBytes } from '@noble/hashes/utils.js'
import protobuf from 'protobufjs/minimal.js'
import { VeilError } from '../errors.js'
import type { SessionSource } from './runtime.js'

/** Field numbers of onnx.proto. */
const FIELD = { graph: 7, initializer: 5, rawData: 9, externalData: 13, dataLocation: 14, key: 1, value: 2 }
const WIRE = { varint: 0, bytes: 2 }
const EXTERNAL = 1
const LOCATION = 'weights'
/** Smaller tensors stay inline, since shape inference cannot read external ones. */
const LEAST_BYTES = 2 ** 16

const tagOf = (field: number, wire = WIRE.bytes): number => (field << 3) | wire

/** The same model, with its large initializers as external data, which is `file` itself. `title` names it in errors. */
export function withExternalWeights(file: Uint8Array, title: string): SessionSource {
  function initializer(tensor: Uint8Array): Uint8Array {
    let data = tensor.subarray(0, 0)
    const rest = replacing(tensor, FIELD.rawData, (found) => {
      data = found
      return new Uint8Array()
    })
    if (data.length < LEAST_BYTES) return fieldOf(FIELD.initializer, tensor)
    // The reference goes last, to override a `data_location` that the tensor already has.
    return fieldOf(
      FIELD.initializer,
      concatBytes(rest, reference(data.byteOffset - file.byteOffset, data.length)),
    )
  }
  const graph = (fields: Uint8Array): Uint8Array =>
    fieldOf(FIELD.graph, replacing(fields, FIELD.initializer, initializer))
  try {
    return { bytes: replacing(file, FIELD.graph, graph), externalData: new Map([[LOCATION, file]]) }
  } catch (cause) {
    throw new VeilError('INVALID_ARGUMENT', `${title} is damaged or cut short.`, { cause })
  }
}

/** A message with each `field` replaced by the fields that `replace` makes from a view of its content. */
function replacing(
  message: Uint8Array,
  field: number,
  replace: (content: Uint8Array) => Uint8Array,
): Uint8Array {
  const reader = protobuf.Reader.create(message)
  const parts: Uint8Array[] = []
  let kept = 0
  while (reader.pos < reader.len) {
    const start = reader.pos
    const tag = reader.uint32()
    if (tag === tagOf(field)) {
      parts.push(message.subarray(kept, start), replace(reader.bytes()))
      kept = reader.pos
    } else reader.skipType(tag & 7)
  }
  return concatBytes(...parts, message.subarray(kept))
}

function fieldOf(field: number, content: Uint8Array): Uint8Array {
  return protobuf.Writer.create().uint32(tagOf(field)).bytes(content).finish()
}

/** The fields of a tensor whose values lie at this place in the external data. */
function reference(offset: number, length: number): Uint8Array {
  const writer = protobuf.Writer.create()
  for (const [key, value] of Object.entries({ location: LOCATION, offset, length })) {
    writer.uint32(tagOf(FIELD.externalData)).fork()
    writer.uint32(tagOf(FIELD.key)).string(key).uint32(tagOf(FIELD.value)).string(`${value}`).ldelim()
  }
  return writer.uint32(tagOf(FIELD.dataLocation, WIRE.varint)).uint32(EXTERNAL).finish()
}
