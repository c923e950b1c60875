// The ONNX nodes that Veil adds to a text model in order to cut it.

import { DataType, type OnnxNode, type OnnxTensor } from '../../common/onnx/protobuf.js'

/** ONNX's types for an attribute of one integer, and of a tensor. */
const [INTEGER, TENSOR] = [2, 4]
/** Which input of EmbedLayerNormalization is the mask, and which output is the length. */
const EMBEDDING_PORTS = { mask: 7, length: 1 }

/**
 * ONNX Runtime's fused embedding also gives a text's length, which attention reads as its mask. With a node of its own
 * for that, the model can be cut after the embedding.
 */
export function withLengthApart(node: OnnxNode): OnnxNode[] {
  const [mask, length] = [node.input[EMBEDDING_PORTS.mask], node.output[EMBEDDING_PORTS.length]]
  if (node.opType !== 'EmbedLayerNormalization' || !mask || !length) return [node]
  const [input, output] = [
    node.input.with(EMBEDDING_PORTS.mask, ''),
    node.output.with(EMBEDDING_PORTS.length, `${length} unused`),
  ]
  const [total, shape] = [`${length} total`, `${length} shape`]
  const anySize = { name: 'value', type: TENSOR, t: indices('', [1], [-1]), floats: [] }
  return [
    { ...node, input, output },
    step('ReduceSum', [mask], total),
    { ...step('Constant', [], shape), attribute: [anySize] } as unknown as OnnxNode,
    step('Reshape', [total, shape], length),
  ]
}

export function step(
  opType: string,
  input: string[],
  output: string,
  attribute?: [string, number],
): OnnxNode {
  return {
    opType,
    input,
    output: [output],
    attribute: attribute ? [{ name: attribute[0], type: INTEGER, i: attribute[1] }] : [],
  } as unknown as OnnxNode
}

export function indices(name: string, dims: number[], int64Data: number[]): OnnxTensor {
  return { name, dims, dataType: DataType.int64, int64Data, externalData: [] } as unknown as OnnxTensor
}
