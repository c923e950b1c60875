import type { Matrix } from '../../engine/math/matrix.js'
import type { DiagonalProduct, Layout } from './layout.js'

/**
 * Several inputs interleaved: slot t of input r is at t · rows + r. A rotation by a multiple of `rows` keeps them apart,
 * so a circuit is written for one input and runs on all.
 */
export class BulkLayout implements Layout {
  readonly parts: Layout['parts']
  readonly batches: Layout['batches']

  constructor(
    private readonly one: Layout,
    readonly rows: number,
  ) {
    this.parts = one.parts
    this.batches = one.batches
  }

  productFrom(operand: Layout, matrix: Matrix): DiagonalProduct {
    return this.one.productFrom(operand, matrix)
  }

  describe(): string {
    return `${this.one.describe()}, for each of ${this.rows} inputs`
  }
}
