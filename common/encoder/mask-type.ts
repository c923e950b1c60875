// Most text encoders begin by casting their attention mask. ONNX Runtime's Cast is so large a function that V8 takes
// over 200 MB to optimise it. So the mask is fed in the type that it is cast to, and ONNX Runtime drops the idle Cast.

import { DataType, decodeModel, type OnnxNode } from '../onnx/protobuf.js'
import { bytesField, editingGraph, FIELDS, numberField } from '../onnx/wire.js'

const MASK = 'attention_mask'
const FED_TYPES: readonly number[] = [DataType.float32, DataType.bool]
/** Operators that only rearrange their first input, whatever its type. */
const REARRANGING = ['Expand', 'Reshape', 'Unsqueeze']

/** The same graph, whose mask has another type if every use of it is a Cast to that type. */
export function withMaskAsCast(file: Uint8Array, title: string): Uint8Array {
  const withoutWeights = editingGraph(file, 'initializer', () => [])
  const { graph } = decodeModel(withoutWeights, title)
  const [type, ...others] = new Set(castsOf(MASK, graph.node))
  if (type === undefined || others.length > 0 || !FED_TYPES.includes(type)) return file
  // Protobuf merges a repeated message, so this changes the element type and keeps the shape.
  const elemType = numberField(FIELDS.tensorType.elemType, type)
  const retyped = bytesField(FIELDS.value.type, bytesField(FIELDS.type.tensorType, elemType))
  return editingGraph(file, 'input', (input, at) =>
    graph.input[at].name === MASK ? [input, retyped] : [input],
  )
}

/** The type that each use of a tensor casts it to, or undefined for any other use that its type could affect. */
function castsOf(tensor: string, nodes: readonly OnnxNode[]): (number | undefined)[] {
  return nodes.flatMap(({ opType, input, output, attribute }, at) => {
    if (!input.includes(tensor) || opType === 'Shape') return []
    if (opType === 'Cast') return attribute.find(({ name }) => name === 'to')?.i
    const isRearranged = REARRANGING.includes(opType) && input.lastIndexOf(tensor) === 0
    // A graph's nodes are in order, so only later ones can use this one's output.
    return isRearranged ? castsOf(output[0], nodes.slice(at + 1)) : undefined
  })
}
