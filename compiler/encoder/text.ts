// Cuts a text model whose private part still needs the padding mask. The mask then travels beside the embeddings.

import { MASK_CHANNELS } from '../../common/encoder/mask.js'
import type { OnnxValue } from '../../common/onnx/protobuf.js'
import { demand } from '../settings.js'
import type { Part, SourceGraph } from './cut.js'
import { indices, step } from './nodes.js'
import { type PreparationOptions, roleOf, typeOf } from './preparation.js'

const MULTIPLIES = /^(MatMul|Gemm|Einsum|Conv)$|Attention$/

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
