import type { OnnxFile } from '../../common/onnx/file.js'
import { encodeModel } from '../../common/onnx/protobuf.js'
import type { SessionSource } from '../../common/onnx/runtime.js'

const CHECKED_IR_VERSION = 10

/** The file for ONNX Runtime, with this value among its outputs. */
export function fetching({ bytes, model, externalData }: OnnxFile, value: string): SessionSource {
  const output = model.graph.output.some(({ name }) => name === value) ? [] : [{ name: value }]
  // A later IR version only adds to the format, and the import has refused whatever of that it met.
  const irVersion = Math.min(model.irVersion, CHECKED_IR_VERSION)
  return { bytes: Buffer.concat([bytes, encodeModel({ irVersion, graph: { output } })]), externalData }
}
