import type { Matrix } from '../../engine/math/matrix.js'
import { runLengths } from '../../engine/math/vectors.js'
import type { Samples } from '../graph/graph.js'
import type { Batch, Blocks, DiagonalProduct, Layout } from './layout.js'

/** Smoothing's noisy copies of a tensor, each in a block of its own. */
export class SampleLayout implements Layout {
  readonly parts: Layout['parts']
  readonly batches: Layout['batches']
  readonly rows = 1

  constructor(
    private readonly one: Layout,
    private readonly samples: Samples,
    private readonly blocks: Blocks,
    period?: number,
  ) {
    this.parts = one.parts
    this.batches = batchesOf(samples, blocks, period)
  }

  productFrom(operand: Layout, matrix: Matrix): DiagonalProduct {
    // The mean's row, when it is alone, is in every block.
    return this.one.productFrom(operand, matrix, this.samples.count > 0 ? this.blocks.slots : undefined)
  }

  describe(): string {
    return `${this.one.describe()}, for each sample of ${this.batches.length} batches`
  }
}

/**
 * Splits samples among as few ciphertexts as hold them, filled alike, so that they can be added up before they are
 * counted.
 */
export function batchesOf(
  { count, afterMean }: Samples,
  { slots, stride }: Blocks,
  period?: number,
): Batch[] {
  const capacity = Math.floor((period ?? slots) / stride)
  const size = Math.ceil(count / Math.ceil((count + Number(afterMean)) / capacity))
  const leading = Math.min(size, capacity - Number(afterMean))
  return [
    { first: 0, count: leading, afterMean },
    ...runLengths(count - leading, size).map((length, run) => ({
      first: leading + run * size,
      count: length,
      afterMean: false,
    })),
  ].map((batch) => (period ? { ...batch, period } : batch))
}
