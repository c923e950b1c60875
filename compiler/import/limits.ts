// What a model may cost to import. Anything near these limits is far too large to run under encryption.

/** One tensor: 128 MiB of doubles. */
export const MAX_TENSOR_VALUES = 2 ** 24
/** Everything held while reading, counted in weights: about a gigabyte. */
export const MAX_HELD_VALUES = 2 ** 27
/** Of one input. ResNet-20 has under a third of them. */
export const MAX_MULTIPLIES = 2 ** 27
/** Multiplications spent on merging layers: some seconds. */
export const MAX_MERGE_STEPS = 2 ** 30
/** A forest that is near this needs gigabytes of encoded weights. */
export const MAX_TREE_PATHS = 2 ** 15
/** It is the degree of a polynomial. */
export const MAX_PATH_LENGTH = 31

export function assertWithin(what: string, amount: number, limit: number): void {
  if (amount > limit) throw new Error(`${what}: ${amount}, and the limit is ${limit}. Use a smaller network`)
}
