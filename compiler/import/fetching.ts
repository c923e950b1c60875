import type { OnnxFile } from '../../common/onnx/file.js'
import { encodeModel } from '../../common/onnx/protobuf.js'
import type { SessionSource } from '../../common/onnx/runtime.js'

const CHECKED_IR_VERSION = 10

/** The file for ONNX Runtime, with these values among its outputs. */
export function fetching({ bytes, model, externalData }: OnnxFile, ...values: string[]): SessionSource {
  const output = values
    .filter((value) => !model.graph.output.some(({ name }) => name === value))
    .map((name) => ({ name }))
  // A later IR version only adds to the format, and the import has refused whatever of that it met.
  const irVersion = Math.min(model.irVersion, CHECKED_IR_VERSION)
  return { bytes: Buffer.concat([bytes, encodeModel({ irVersion, graph: { output } })]), externalData }
}
