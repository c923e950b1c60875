// A sparse matrix as dense blocks. All filters of a convolution read the same inputs at one pixel, and all pixels away from
// the border have the same weights, so a block is some filters by some pixels.

import { gatheredDot } from '../../engine/math/dot.js'
import { type Matrix, multiplyCount, ROW_FIELDS } from '../../engine/math/matrix.js'
import { DistinctArrays } from './distinct-arrays.js'
import { rowLength, supportOf } from './stencils.js'

export interface Block {
  /** The length of each row. */
  readonly length: number
  /** Where each filter's weights start. */
  readonly weightStarts: Int32Array
  /** For each pixel, a row for each filter. */
  readonly pixels: readonly (readonly number[])[]
}

const LEAST_MULTIPLIES = 2 ** 22
const LEAST_SHARING = 4

const known = new WeakMap<Matrix['rows'], Block[]>()

/** Divides a matrix into blocks, and caches them. Each row that reads an input is in exactly one. */
export function blocksOf(matrix: Matrix): Block[] {
  const found = known.get(matrix.rows)
  if (found) return found
  const bySupport = new Map<number, number[]>()
  for (let row = 0; row < matrix.rowGains.length; row++) {
    if (rowLength(matrix, row) === 0) continue
    const support = supportOf(matrix, row)
    if (!bySupport.get(support)?.push(row)) bySupport.set(support, [row])
  }
  const filters = new DistinctArrays<Int32Array>(Int32Array)
  const blocks = new Map<string, Block & { pixels: number[][] }>()
  for (const rows of bySupport.values()) {
    const weightStarts = new Int32Array(rows).map((row) => matrix.rows[ROW_FIELDS * row + 2])
    const name = [
      filters.add(weightStarts),
      matrix.rows[ROW_FIELDS * rows[0] + 1],
      rowLength(matrix, rows[0]),
    ].join()
    if (!blocks.get(name)?.pixels.push(rows))
      blocks.set(name, { length: rowLength(matrix, rows[0]), weightStarts, pixels: [rows] })
  }
  known.set(matrix.rows, [...blocks.values()])
  return blocksOf(matrix)
}

/** The inputs that a row reads. */
function columnsOf({ rows, offsets }: Matrix, row: number): Int32Array {
  const [first, offsetsAt, , length] = rows.subarray(ROW_FIELDS * row)
  const columns = offsets.slice(offsetsAt, offsetsAt + length)
  for (let k = 0; k < length; k++) columns[k] += first
  return columns
}

/** As `multiplyVector`, but quick for a vector that is the same at every pixel, as each channel's offset is. */
export function multiplyUniform(matrix: Matrix, vector: Float64Array, result: Float64Array): Float64Array {
  const { offsets, weights, rowGains, columnGains } = matrix
  const x = vector.map((value, column) => value * columnGains[column])
  for (const { length, weightStarts, pixels } of blocksOf(matrix)) {
    const dots = new Float64Array(weightStarts.length)
    let computedFor: Int32Array | undefined
    for (const rows of pixels) {
      const columns = columnsOf(matrix, rows[0])
      if (!computedFor?.every((column, k) => x[column] === x[columns[k]])) {
        const [first, offsetsAt] = matrix.rows.subarray(ROW_FIELDS * rows[0])
        for (const [filter, start] of weightStarts.entries())
          dots[filter] = gatheredDot(weights, start, length, x, first, offsets, offsetsAt)
        computedFor = columns
      }
      for (let filter = 0; filter < rows.length; filter++)
        result[rows[filter]] += rowGains[rows[filter]] * dots[filter]
    }
  }
  return result
}

/** Whether a matrix has enough multiplies, and shares its weights enough, to repay finding its blocks. */
export function hasLargeBlocks(matrix: Matrix): boolean {
  return multiplyCount(matrix) >= Math.max(LEAST_MULTIPLIES, LEAST_SHARING * matrix.weights.length)
}
