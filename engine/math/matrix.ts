// A sparse matrix whose rows share their stencils, so that a convolution takes the room of its kernels.

import { z } from 'zod'
import { type FourDots, fourDots, gatheredDot } from './dot.js'

export const integers = z.custom<Int32Array>((value) => value instanceof Int32Array)
/**
 * The arrays already found finite. A program names one array for each ciphertext of a tensor, and it is checked once.
 */
const finite = new WeakSet<Float32Array | Float64Array>()
export const reals = z.custom<Float64Array>((value) => value instanceof Float64Array && areFinite(value))
const singles = z.custom<Float32Array>((value) => value instanceof Float32Array && areFinite(value))

function areFinite(values: Float32Array | Float64Array): boolean {
  if (finite.has(values)) return true
  for (let at = 0; at < values.length; at++) if (!Number.isFinite(values[at])) return false
  finite.add(values)
  return true
}

/** One row: input `first + offsets[k]` has weight `gain × weights[k]`. The offsets rise. */
export interface Stencil {
  readonly first: number
  readonly offsets: Int32Array
  readonly weights: Float64Array
  readonly gain: number
}

export interface Matrix {
  /**
   * Four numbers for each row: its first input, where its offsets start, where its weights start, and how many it has.
   */
  readonly rows: Int32Array
  readonly offsets: Int32Array
  readonly weights: Float64Array
  /**
   * A gain for each output, and one for each input. Scaling a matrix changes these, so that its weights stay shared.
   */
  readonly rowGains: Float64Array
  readonly columnGains: Float64Array
}

/** How many numbers `Matrix.rows` has for each row. */
export const ROW_FIELDS = 4

/** A matrix with its weights in single precision, which is how a transformer's are stored. */
export type SingleMatrix = Omit<Matrix, 'weights'> & { readonly weights: Float32Array }

const fields = { rows: integers, offsets: integers, rowGains: reals, columnGains: reals }
export const matrixSchema = z.object({ ...fields, weights: reals }).refine(isWhole)
export const singleMatrixSchema = z.object({ ...fields, weights: singles }).refine(isWhole)

const singlesOf = new WeakMap<Float64Array, Float32Array>()

/** Converts a matrix to single precision. Matrices that share their weights still do. */
export function inSinglePrecision(matrix: Matrix): SingleMatrix {
  const weights = singlesOf.get(matrix.weights) ?? new Float32Array(matrix.weights)
  singlesOf.set(matrix.weights, weights)
  return { ...matrix, weights }
}

function isWhole({ rows, offsets, weights, rowGains, columnGains }: Matrix | SingleMatrix): boolean {
  if (rows.length !== ROW_FIELDS * rowGains.length) return false
  for (let at = 0; at < rows.length; at += ROW_FIELDS) {
    const length = rows[at + 3]
    if (length === 0) continue
    const least = rows[at] + offsets[rows[at + 1]]
    const most = rows[at] + offsets[rows[at + 1] + length - 1]
    const fits = rows[at + 2] >= 0 && rows[at + 2] + length <= weights.length
    if (!(length > 0 && fits && least >= 0 && most < columnGains.length)) return false
  }
  return true
}

/** Makes a matrix from a stencil for each row. Stencils that share an array store it once. A row without one is 0. */
export function sparseMatrix(inputs: number, stencils: readonly (Stencil | undefined)[]): Matrix {
  const offsets = joined(
    Int32Array,
    stencils.map((stencil) => stencil?.offsets),
  )
  const weights = joined(
    Float64Array,
    stencils.map((stencil) => stencil?.weights),
  )
  const rows = new Int32Array(ROW_FIELDS * stencils.length)
  for (const [row, stencil] of stencils.entries()) {
    if (stencil)
      rows.set(
        [stencil.first, offsets.starts[row], weights.starts[row], stencil.offsets.length],
        ROW_FIELDS * row,
      )
  }
  return {
    rows,
    offsets: offsets.values,
    weights: weights.values,
    rowGains: Float64Array.from(stencils, (stencil) => stencil?.gain ?? 0),
    columnGains: new Float64Array(inputs).fill(1),
  }
}

function joined<Values extends Int32Array | Float64Array>(
  Kind: new (length: number) => Values,
  arrays: readonly (Values | undefined)[],
): { values: Values; starts: number[] } {
  const starts = new Map<Values | undefined, number>()
  let end = 0
  for (const array of new Set(arrays)) {
    starts.set(array, end)
    end += array?.length ?? 0
  }
  const values = new Kind(end)
  for (const [array, start] of starts) if (array) values.set(array, start)
  return { values, starts: arrays.map((array) => starts.get(array) as number) }
}

/** Makes a matrix from row-major weights. */
export function denseMatrix(inputs: number, weights: Float64Array): Matrix {
  const offsets = Int32Array.from({ length: inputs }, (_, input) => input)
  const rowAt = (start: number): Stencil => ({
    first: 0,
    offsets,
    weights: weights.subarray(start, start + inputs),
    gain: 1,
  })
  return sparseMatrix(
    inputs,
    Array.from({ length: weights.length / inputs }, (_, row) => rowAt(row * inputs)),
  )
}

/** Calls `visit` for each weight that is not 0. */
export function forEachWeight(
  { rows, offsets, weights, rowGains, columnGains }: Matrix,
  visit: (row: number, column: number, weight: number) => void,
): void {
  for (let row = 0, at = 0; row < rowGains.length; row++, at += ROW_FIELDS) {
    for (let k = 0; k < rows[at + 3]; k++) {
      const column = rows[at] + offsets[rows[at + 1] + k]
      const weight = rowGains[row] * weights[rows[at + 2] + k] * columnGains[column]
      if (weight !== 0) visit(row, column, weight)
    }
  }
}

export function weightAt(
  { rows, offsets, weights, rowGains, columnGains }: Matrix | SingleMatrix,
  row: number,
  column: number,
): number {
  const at = ROW_FIELDS * row
  const wanted = column - rows[at]
  for (let low = 0, high = rows[at + 3]; low < high; ) {
    const middle = (low + high) >> 1
    const offset = offsets[rows[at + 1] + middle]
    if (offset === wanted) return rowGains[row] * weights[rows[at + 2] + middle] * columnGains[column]
    if (offset < wanted) low = middle + 1
    else high = middle
  }
  return 0
}

export function multiplyCount({ rows }: Matrix): number {
  let total = 0
  for (let at = 3; at < rows.length; at += ROW_FIELDS) total += rows[at]
  return total
}

/** Rows shorter than this are not worth testing with `isDenseBlock`. */
const LEAST_BLOCK_LENGTH = 32
/** Scratch space for every product, since allocating an array costs more than a small product does. */
let scaled = new Float64Array(0)
const totals = new Float64Array(4)

/**
 * Adds matrix · vector to `result`. A short vector is padded with zeros: noise is shorter than an input that ends in
 * indicator columns.
 */
export function multiplyVector(
  { rows, offsets, weights, rowGains, columnGains }: Matrix,
  vector: ArrayLike<number>,
  result: Float64Array = new Float64Array(rowGains.length),
  dots: FourDots = fourDots,
): Float64Array {
  if (scaled.length < columnGains.length) scaled = new Float64Array(columnGains.length)
  const x = scaled.fill(0, vector.length, columnGains.length)
  for (let input = 0; input < vector.length; input++) x[input] = vector[input] * columnGains[input]
  for (let row = 0; row < rowGains.length; row++) {
    const at = ROW_FIELDS * row
    const first = rows[at]
    const o = rows[at + 1]
    const w = rows[at + 2]
    const length = rows[at + 3]
    // Skip connections and pooling have millions of such short rows, for which a call would cost more than the
    // products.
    if (length <= 2) {
      let total = 0
      for (let k = 0; k < length; k++) total += weights[w + k] * x[first + offsets[o + k]]
      result[row] += rowGains[row] * total
      continue
    }
    if (length < LEAST_BLOCK_LENGTH || !isDenseBlock(rows, offsets, at)) {
      result[row] += rowGains[row] * gatheredDot(weights, w, length, x, first, offsets, o)
      continue
    }
    const start = first + offsets[o]
    dots(totals, weights.subarray(w, w + 4 * length), x.subarray(start, start + length))
    for (let k = 0; k < totals.length; k++) result[row + k] += rowGains[row + k] * totals[k]
    row += totals.length - 1
  }
  return result
}

/** Whether the four rows that start at `rows[at]` read one unbroken run of inputs, with their weights end to end. */
function isDenseBlock(rows: Int32Array, offsets: Int32Array, at: number): boolean {
  const [o, length] = [rows[at + 1], rows[at + 3]]
  if (at + 4 * ROW_FIELDS > rows.length || offsets[o + length - 1] - offsets[o] !== length - 1) return false
  for (let field = at + ROW_FIELDS; field < at + 4 * ROW_FIELDS; field++) {
    if (rows[field] !== rows[field - ROW_FIELDS] + (field % ROW_FIELDS === 2 ? length : 0)) return false
  }
  return true
}

/** Selects and reorders columns: column i of the result is column `order[i]` of `matrix`. */
export function movedColumns(matrix: Matrix, order: readonly number[]): Matrix {
  const places = new Map(order.map((column, place) => [column, place]))
  const rows = Array.from(matrix.rowGains, (): [place: number, weight: number][] => [])
  forEachWeight(matrix, (row, column, weight) => {
    if (places.has(column)) rows[row].push([places.get(column) as number, weight])
  })
  const stencils = rows.map((row): Stencil => {
    row.sort(([a], [b]) => a - b)
    const [offsets, weights] = [
      Int32Array.from(row, ([place]) => place),
      Float64Array.from(row, ([, weight]) => weight),
    ]
    return { first: 0, offsets, weights, gain: 1 }
  })
  return sparseMatrix(order.length, stencils)
}

/** Applies a linear function to each column, and returns the results as a dense matrix. */
export function mapColumns(matrix: Matrix, through: (column: Float64Array) => Float64Array): Matrix {
  const columns = Array.from(matrix.columnGains, () => new Float64Array(matrix.rowGains.length))
  forEachWeight(matrix, (row, column, weight) => {
    columns[column][row] = weight
  })
  const mapped = columns.map((column) => through(column))
  const weights = new Float64Array(mapped.length * mapped[0].length)
  return denseMatrix(
    mapped.length,
    weights.map((_, at) => mapped[at % mapped.length][Math.floor(at / mapped.length)]),
  )
}
