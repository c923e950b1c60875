// Edits an ONNX file in protobuf's wire format, so that every other field passes through unread and unchanged.

import { concatBytes } from '@noble/hashes/utils.js'
import protobuf from 'protobufjs/minimal.js'

/** Field numbers of onnx.proto, by message. */
export const FIELDS = {
  model: { graph: 7 },
  graph: { initializer: 5, input: 11 },
  tensor: { rawData: 9, externalData: 13, dataLocation: 14 },
  entry: { key: 1, value: 2 },
  value: { type: 2 },
  type: { tensorType: 1 },
  tensorType: { elemType: 1 },
} as const

const WIRE = { varint: 0, bytes: 2 }

const tagOf = (field: number, wire: number): number => (field << 3) | wire

/** A field that holds these bytes, end to end. */
export function bytesField(field: number, ...content: Uint8Array[]): Uint8Array {
  return protobuf.Writer.create()
    .uint32(tagOf(field, WIRE.bytes))
    .bytes(concatBytes(...content))
    .finish()
}

export function numberField(field: number, value: number): Uint8Array {
  return protobuf.Writer.create().uint32(tagOf(field, WIRE.varint)).uint32(value).finish()
}

/** A message with each `field` replaced by the fields that `replace` makes from a view of its content. */
export function replacing(
  message: Uint8Array,
  field: number,
  replace: (content: Uint8Array, index: number) => Uint8Array,
): Uint8Array {
  const reader = protobuf.Reader.create(message)
  const parts: Uint8Array[] = []
  let [kept, index] = [0, 0]
  while (reader.pos < reader.len) {
    const start = reader.pos
    const tag = reader.uint32()
    if (tag === tagOf(field, WIRE.bytes)) {
      parts.push(message.subarray(kept, start), replace(reader.bytes(), index++))
      kept = reader.pos
    } else reader.skipType(tag & 7)
  }
  return concatBytes(...parts, message.subarray(kept))
}

/** A model in which each of the graph's initializers, or each of its inputs, has the fields that `edit` gives. */
export function editingGraph(
  model: Uint8Array,
  list: keyof typeof FIELDS.graph,
  edit: (content: Uint8Array, index: number) => Uint8Array[],
): Uint8Array {
  const field = FIELDS.graph[list]
  const edited = (graph: Uint8Array): Uint8Array =>
    replacing(graph, field, (content, index) => bytesField(field, ...edit(content, index)))
  return replacing(model, FIELDS.model.graph, (graph) => bytesField(FIELDS.model.graph, edited(graph)))
}
