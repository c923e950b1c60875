// Cuts a text model whose private part still needs the padding mask. The mask then travels beside the embeddings.

import { MASK_CHANNELS } from '../../common/encoder/mask.js'
import { DataType, type OnnxNode, type OnnxTensor, type OnnxValue } from '../../common/onnx/protobuf.js'
import { demand } from '../settings.js'
import type { Part, SourceGraph } from './cut.js'
import { type PreparationOptions, roleOf, typeOf } from './preparation.js'

const MULTIPLIES = /^(MatMul|Gemm|Einsum|Conv)$|Attention$/
/** ONNX's type for an attribute of one integer. */
const INTEGER = 2

export function maskInputOf(
  { inputs }: SourceGraph,
  { tokenizer }: PreparationOptions,
): OnnxValue | undefined {
  return tokenizer === undefined ? undefined : inputs.find(({ name }) => roleOf(name) === 'attention_mask')
}

/** The last tensor that all of a text passes through before any weights multiply it. */
export function embeddingsOf(
  network: SourceGraph,
  outputs: readonly string[],
  beside: readonly string[],
): string {
  const isEarly = (tensor: string): boolean =>
    !network.partFor([tensor]).nodes.some(({ opType }) => MULTIPLIES.test(opType))
  const last = network.placesToCut(outputs, beside).findLast(isEarly)
  demand(
    last !== undefined,
    "No one tensor holds the model's embeddings. Name where to cut with --public-until.",
  )
  return last
}

/** The nodes that split the input `sent`, of batch × tokens × `width`, back into embeddings and mask. */
export function parting(
  sent: string,
  width: number,
  embeddings: string,
  mask: OnnxValue,
): Omit<Part, 'inputs'> {
  const [channels, last, root, isText] = ['channels', 'last', 'root', 'is text'].map(
    (name) => `${sent} ${name}`,
  )
  const step = (opType: string, input: string[], output: string, attribute?: [string, number]): OnnxNode =>
    ({
      opType,
      input,
      output: [output],
      attribute: attribute ? [{ name: attribute[0], type: INTEGER, i: attribute[1] }] : [],
    }) as unknown as OnnxNode
  const indices = (name: string, dims: number[], int64Data: number[]): OnnxTensor =>
    ({ name, dims, dataType: DataType.int64, int64Data }) as unknown as OnnxTensor
  const own = width - MASK_CHANNELS
  return {
    nodes: [
      step('Gather', [sent, channels], embeddings, ['axis', 2]),
      step('Gather', [sent, last], root, ['axis', 2]),
      step('Ceil', [root], isText),
      step('Cast', [isText], mask.name, ['to', typeOf(mask)]),
    ],
    initializers: [indices(channels, [own], [...Array(own).keys()]), indices(last, [], [width - 1])],
  }
}
