// Making and multiplying sparse matrices whose rows share their stencils. The work follows the distinct stencils and
// not the multiplies: every pixel of a convolution's interior has the same one. All column gains here are 1.

import { type Matrix, ROW_FIELDS } from '../../engine/math/matrix.js'
import { DistinctArrays } from './distinct-arrays.js'

/** The most weights in one matrix: 512 MiB of doubles. */
const MAX_DISTINCT_WEIGHTS = 2 ** 26

export class MatrixBuilder {
  readonly offsets = new DistinctArrays<Int32Array>(Int32Array)
  private readonly weights = new DistinctArrays<Float64Array>(Float64Array)
  private readonly rows: Int32Array

  /** A row that is never set is 0. */
  constructor(
    private readonly outputs: number,
    private readonly inputs: number,
  ) {
    this.rows = new Int32Array(ROW_FIELDS * outputs)
  }

  /** Stores a row's weights, and gives where they start. */
  addWeights(weights: Float64Array): number {
    if (this.weights.size + weights.length > MAX_DISTINCT_WEIGHTS) {
      throw new Error(
        `its layers without an activation between them merge into a matrix of ${this.outputs} × ${this.inputs}, ` +
          `with more than the limit of ${MAX_DISTINCT_WEIGHTS} weights. Use a smaller network`,
      )
    }
    return this.weights.add(weights)
  }

  setRow(row: number, first: number, offsetsAt: number, weightsAt: number, length: number): void {
    const { rows } = this
    rows[ROW_FIELDS * row] = first
    rows[ROW_FIELDS * row + 1] = offsetsAt
    rows[ROW_FIELDS * row + 2] = weightsAt
    rows[ROW_FIELDS * row + 3] = length
  }

  finish(rowGains: Float64Array = new Float64Array(this.outputs).fill(1)): Matrix {
    const columnGains = new Float64Array(this.inputs).fill(1)
    return {
      rows: this.rows,
      offsets: this.offsets.values(),
      weights: this.weights.values(),
      rowGains,
      columnGains,
    }
  }
}

/** Row i is input `sources[i]` times `gains[i]`. It is 0 where there is no such input. */
export function selection(inputs: number, sources: Int32Array, gains?: Float64Array): Matrix {
  const builder = new MatrixBuilder(sources.length, inputs)
  const offsetsAt = builder.offsets.add(Int32Array.of(0))
  const weightsAt = builder.addWeights(Float64Array.of(1))
  for (let row = 0; row < sources.length; row++)
    if (sources[row] >= 0 && sources[row] < inputs) builder.setRow(row, sources[row], offsetsAt, weightsAt, 1)
  return builder.finish(gains)
}

export function rowLength({ rows }: Matrix, row: number): number {
  return rows[ROW_FIELDS * row + 3]
}

/** Whether no row reads more than one input. */
function isSelection(matrix: Matrix): boolean {
  return matrix.rowGains.every((_, row) => rowLength(matrix, row) <= 1)
}

/**
 * A number that is equal for rows that read the same inputs, as all filters do at one pixel. Rows of one length share
 * the start of their offsets, and a tensor has under 2²⁵ units.
 */
export function supportOf({ rows }: Matrix, row: number): number {
  return rows[ROW_FIELDS * row + 1] * 2 ** 25 + rows[ROW_FIELDS * row]
}

/** outer × inner. An entry that cancels stays, as a weight of 0. */
export function compose(outer: Matrix, inner: Matrix): Matrix {
  if (isSelection(outer)) return selectedRows(outer, inner)
  if (isIdentity(inner)) return outer

  const builder = new MatrixBuilder(outer.rowGains.length, inner.columnGains.length)
  const merger = new StencilMerger(inner, builder)
  const supports = new Map<number, Merge>()
  for (let row = 0; row < outer.rowGains.length; row++) {
    const at = ROW_FIELDS * row
    const length = outer.rows[at + 3]
    if (length === 0) continue
    const support = supportOf(outer, row)
    if (!supports.has(support)) {
      const offsetsAt = outer.rows[at + 1]
      supports.set(
        support,
        merger.merge(outer.rows[at], outer.offsets.subarray(offsetsAt, offsetsAt + length)),
      )
    }
    const { first, stencil } = supports.get(support) as Merge
    const weightsAt = merger.weigh(stencil, outer.weights, outer.rows[at + 2])
    builder.setRow(row, first, stencil.offsetsAt, weightsAt, stencil.length)
  }
  return builder.finish(outer.rowGains)
}

export function addMatrices(left: Matrix, right: Matrix): Matrix {
  const outputs = left.rowGains.length
  const pairs = new MatrixBuilder(outputs, 2 * outputs)
  const offsetsAt = pairs.offsets.add(Int32Array.of(0, outputs))
  const weightsAt = pairs.addWeights(Float64Array.of(1, 1))
  for (let row = 0; row < outputs; row++) pairs.setRow(row, row, offsetsAt, weightsAt, 2)
  return compose(pairs.finish(), stacked(left, right))
}

/** The rows of one, and then those of the other. */
function stacked(top: Matrix, bottom: Matrix): Matrix {
  const joined = <Values extends Int32Array | Float64Array>(
    Kind: new (length: number) => Values,
    first: Values,
    second: Values,
  ): Values => {
    const values = new Kind(first.length + second.length)
    values.set(first)
    values.set(second, first.length)
    return values
  }
  const shifts = [0, top.offsets.length, top.weights.length, 0]
  return {
    rows: joined<Int32Array>(
      Int32Array,
      top.rows,
      bottom.rows.map((value, field) => value + shifts[field % ROW_FIELDS]),
    ),
    offsets: joined<Int32Array>(Int32Array, top.offsets, bottom.offsets),
    weights: joined<Float64Array>(Float64Array, top.weights, bottom.weights),
    rowGains: joined<Float64Array>(Float64Array, top.rowGains, bottom.rowGains),
    columnGains: top.columnGains,
  }
}

function isIdentity({ rows, offsets, weights, rowGains, columnGains }: Matrix): boolean {
  const isOwnUnit = (gain: number, row: number): boolean => {
    const at = ROW_FIELDS * row
    return (
      rows[at + 3] === 1 && rows[at] + offsets[rows[at + 1]] === row && gain * weights[rows[at + 2]] === 1
    )
  }
  return rowGains.length === columnGains.length && rowGains.every(isOwnUnit)
}

function selectedRows(outer: Matrix, inner: Matrix): Matrix {
  const rows = new Int32Array(outer.rows.length)
  const rowGains = new Float64Array(outer.rowGains.length)
  for (let row = 0, at = 0; row < rowGains.length; row++, at += ROW_FIELDS) {
    if (outer.rows[at + 3] === 0) continue
    const source = outer.rows[at] + outer.offsets[outer.rows[at + 1]]
    for (let field = 0; field < ROW_FIELDS; field++)
      rows[at + field] = inner.rows[ROW_FIELDS * source + field]
    rowGains[row] = outer.rowGains[row] * outer.weights[outer.rows[at + 2]] * inner.rowGains[source]
  }
  return { ...inner, rows, rowGains }
}

/** Several rows of a matrix laid over each other, wherever in the tensor they lie. */
interface MergedStencil {
  /** One such set of rows. */
  readonly rows: Int32Array
  /** The inputs that those rows read, in ascending order. */
  readonly columns: Int32Array
  readonly offsetsAt: number
  readonly length: number
  /** A cache of weighted sums of the rows: where each sum starts, by where its factors do. */
  readonly sums: Map<number, number>
}

interface Merge {
  readonly first: number
  readonly stencil: MergedStencil
}

class StencilMerger {
  private readonly signatures = new DistinctArrays<Float64Array>(Float64Array)
  private readonly stencils = new Map<number, MergedStencil>()
  private readonly totals: Float64Array
  private readonly isRead: Uint8Array

  constructor(
    private readonly matrix: Matrix,
    private readonly builder: MatrixBuilder,
  ) {
    this.totals = new Float64Array(matrix.columnGains.length)
    this.isRead = new Uint8Array(matrix.columnGains.length)
  }

  /**
   * The merged stencil of the rows `firstRow + rowOffsets[k]`. Two sets of rows share one if they differ only by a
   * shift.
   */
  merge(firstRow: number, rowOffsets: Int32Array): Merge {
    const { rows, offsets, rowGains } = this.matrix
    const merged = rowOffsets.map((offset) => firstRow + offset)
    let first = Number.POSITIVE_INFINITY
    for (const row of merged)
      if (rowLength(this.matrix, row) > 0)
        first = Math.min(first, rows[ROW_FIELDS * row] + offsets[rows[ROW_FIELDS * row + 1]])
    const signature = new Float64Array(ROW_FIELDS * merged.length)
    for (let k = 0; k < merged.length; k++) {
      const at = ROW_FIELDS * merged[k]
      if (rows[at + 3] === 0) continue
      signature[ROW_FIELDS * k] = rows[at] - first
      signature[ROW_FIELDS * k + 1] = rows[at + 1] + 1
      signature[ROW_FIELDS * k + 2] = rows[at + 2]
      signature[ROW_FIELDS * k + 3] = rowGains[merged[k]]
    }
    const name = this.signatures.add(signature)
    if (!this.stencils.has(name)) this.stencils.set(name, this.stencilOf(merged))
    return { first: Number.isFinite(first) ? first : 0, stencil: this.stencils.get(name) as MergedStencil }
  }

  /** Adds up the stencil's rows, row k times `factors[start + k]`, and gives where the sum starts. */
  weigh(stencil: MergedStencil, factors: Float64Array, start: number): number {
    const known = stencil.sums.get(start)
    if (known !== undefined) return known
    const { rows, offsets, weights, rowGains } = this.matrix
    const { totals } = this
    for (let k = 0; k < stencil.rows.length; k++) {
      const at = ROW_FIELDS * stencil.rows[k]
      const factor = factors[start + k] * rowGains[stencil.rows[k]]
      for (let entry = 0; entry < rows[at + 3]; entry++)
        totals[rows[at] + offsets[rows[at + 1] + entry]] += factor * weights[rows[at + 2] + entry]
    }
    const sum = new Float64Array(stencil.length)
    for (let k = 0; k < sum.length; k++) {
      sum[k] = totals[stencil.columns[k]]
      totals[stencil.columns[k]] = 0
    }
    const weightsAt = this.builder.addWeights(sum)
    stencil.sums.set(start, weightsAt)
    return weightsAt
  }

  private stencilOf(merged: Int32Array): MergedStencil {
    const { rows, offsets } = this.matrix
    const read: number[] = []
    for (const row of merged) {
      const at = ROW_FIELDS * row
      for (let entry = 0; entry < rows[at + 3]; entry++) {
        const column = rows[at] + offsets[rows[at + 1] + entry]
        if (!this.isRead[column]) read.push(column)
        this.isRead[column] = 1
      }
    }
    for (const column of read) this.isRead[column] = 0
    const columns = Int32Array.from(read).sort()
    const offsetsAt = this.builder.offsets.add(columns.map((column) => column - columns[0]))
    return { rows: merged, columns, offsetsAt, length: columns.length, sums: new Map() }
  }
}
