// What a model may cost to import. Anything near these limits is far too large to run under encryption.

import { MAX_RESULT_VALUES } from '../../common/models/description.js'

/** The most values in one tensor: 128 MiB of doubles. */
export const MAX_TENSOR_VALUES = 2 ** 24
/** The most values in all the constants that a file holds or computes: a gigabyte of doubles. */
export const MAX_CONSTANT_VALUES = 2 ** 27
/** The most units in all the tensors that depend on the input. Fusing keeps some 50 bytes for each. */
export const MAX_TRACED_UNITS = 2 ** 25
/** The most multiplies for one input. ResNet-18 has a fifth of them, and DistilBERT at 64 tokens a third. */
export const MAX_MULTIPLIES = 2 ** 33
/**
 * The most weights of the fused network, where a kernel has a copy for each border. A stored model has room for twice
 * as many.
 */
export const MAX_FUSED_WEIGHTS = 2 ** 27
/** The most multiplies of an operator on constants alone, which the importer computes at once. */
export const MAX_CONSTANT_MULTIPLIES = 2 ** 27
/** The most multiplies to spend on merging a table's steps, which take some seconds. */
export const MAX_MERGE_STEPS = 2 ** 27
/** The most paths in all trees. A forest near this needs gigabytes of encoded weights. */
export const MAX_TREE_PATHS = 2 ** 15
/** The most splits on one path, which is the degree of the polynomial that tests it. */
export const MAX_PATH_LENGTH = 31

export function assertWithin(what: string, amount: number, limit: number): void {
  if (amount > limit) {
    const [own, most] = [amount, limit].map((count) => count.toLocaleString('en'))
    throw new Error(`${what}: ${own}, and the limit is ${most}. Use a smaller network`)
  }
}

/** Call it before the ending is read, which takes time for each output. */
export function assertOutputCount(count: number): void {
  assertWithin('too many outputs', count, MAX_RESULT_VALUES)
}
