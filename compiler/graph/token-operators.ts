// The operators of a transformer, besides linear maps and activations. Its tensors have a row for each token until they
// are pooled. An operator that needs the padding mask has the `tokens` node as its last operand. `tokens.ts` computes
// each.

import { z } from 'zod'

const heads = z.int().positive()
const gain = z.number()

export const tokenOperator = z.discriminatedUnion('kind', [
  /** The input: each token's embedding, and then its mask as `common/encoder/mask.ts` has it. */
  z.object({ kind: z.literal('tokens') }),
  /** The mean of the tokens that are not padding, or the first token. */
  z.object({ kind: z.literal('pool'), of: z.enum(['mean', 'first']) }),

  /** Only in the owner's network: softmax(q·kᵀ)·v for each head, over the keys that are not padding. */
  z.object({ kind: z.literal('attention'), heads }),
  /** Only in the owner's network: each row over √(its mean square + ε). The importer folds `isCentred` into a map. */
  z.object({ kind: z.literal('normalise'), epsilon: z.number().min(0), isCentred: z.boolean().optional() }),

  /** [queries, heads, keys]: gain · q·(k − the mean key), plus each head's offset. */
  z.object({ kind: z.literal('scores'), heads, gain, offsets: z.array(z.number()) }),
  /** Each key's score times the root of its share, which is 0 for padding. */
  z.object({ kind: z.literal('masked') }),
  /** gain · Σ weight · value over the keys, for each query and head. */
  z.object({ kind: z.literal('mix'), heads, gain }),
  /** offset + gain · the sum of each row. */
  z.object({ kind: z.literal('rowSums'), gain, offset: z.number() }),
  /** Each row of the first operand times its one unit of the second. */
  z.object({ kind: z.literal('scaleRows') }),
])

export type TokenOperator = z.infer<typeof tokenOperator>

const KINDS = new Set<string>(tokenOperator.options.map(({ shape }) => shape.kind.value))

export function isTokenOperator<Each extends { readonly kind: string }>(
  operator: Each,
): operator is Each & TokenOperator {
  return KINDS.has(operator.kind)
}
