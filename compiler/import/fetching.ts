import type { OnnxFile } from '../../common/onnx/file.js'
import { decodeFields, encodeModel } from '../../common/onnx/protobuf.js'
import type { SessionSource } from '../../common/onnx/runtime.js'

const CHECKED_IR_VERSION = 10

/** The file for ONNX Runtime, with these values among its outputs. */
export function fetching(file: OnnxFile, ...values: string[]): SessionSource {
  const { model, externalData } = file
  const output = values
    .filter((value) => !model.graph.output.some(({ name }) => name === value))
    .map((name) => ({ name }))
  // A later IR version only adds to the format, and the import has already refused any such addition that it met.
  const irVersion = Math.min(model.irVersion, CHECKED_IR_VERSION)
  return {
    bytes: Buffer.concat([loadable(file), encodeModel({ irVersion, graph: { output } })]),
    externalData,
  }
}

/**
 * The file without the shapes of its outputs, if skl2onnx wrote it. It states wrong ones for several targets, which
 * ONNX Runtime may refuse.
 */
function loadable({ bytes, model }: OnnxFile): Uint8Array {
  if (model.producerName !== 'skl2onnx') return bytes
  const fields = decodeFields(bytes)
  const output = fields.graph.output.map(({ name }) => ({ name }))
  return encodeModel({ ...fields, graph: { ...fields.graph, output } })
}
