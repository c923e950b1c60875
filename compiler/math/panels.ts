// A matrix's blocks as the add-on multiplies them: in single precision, as the owner's network was trained, and with the
// weights of sixteen filters side by side.

import type { Addon } from '../../engine/evaluators/native/addon.js'
import { type Matrix, multiplyCount, ROW_FIELDS } from '../../engine/math/matrix.js'
import { sum } from '../../engine/math/vectors.js'
import { type Block, blocksOf } from './blocks.js'

const PANEL_FILTERS = 16
/** A smaller matrix takes little time in JavaScript, and keeps its doubles. */
const LEAST_MULTIPLIES = 2 ** 16
/** So does one that only picks and adds a few values for each unit, as max pooling's do. */
const LEAST_MULTIPLIES_PER_UNIT = 6
/**
 * The most room for weights, padding included, for each multiply. It is passed where few rows read the same inputs or
 * have the same weights.
 */
const MOST_PADDING = 2

export interface PackedBlock {
  readonly panels: Float32Array
  readonly firsts: Uint32Array
  readonly offsets: Uint32Array
  /** Each pixel's row for each filter, and −1 for those that fill up the last panel. */
  readonly rows: Int32Array
}

/** Packs a matrix for the add-on. Undefined where blocks would gain nothing. */
export function packedBlocksOf(matrix: Matrix): PackedBlock[] | undefined {
  const multiplies = multiplyCount(matrix)
  if (multiplies < Math.max(LEAST_MULTIPLIES, LEAST_MULTIPLIES_PER_UNIT * matrix.rowGains.length))
    return undefined
  const blocks = blocksOf(matrix)
  const room = sum(blocks.map((block) => paddedFilters(block) * block.length))
  return room > MOST_PADDING * multiplies ? undefined : blocks.map((block) => packed(matrix, block))
}

function paddedFilters({ weightStarts }: Block): number {
  return PANEL_FILTERS * Math.ceil(weightStarts.length / PANEL_FILTERS)
}

function packed(matrix: Matrix, block: Block): PackedBlock {
  const { length, weightStarts, pixels } = block
  const filters = paddedFilters(block)
  const panels = new Float32Array(filters * length)
  for (const [filter, start] of weightStarts.entries()) {
    const lane = filter % PANEL_FILTERS
    for (let k = 0; k < length; k++)
      panels[(filter - lane) * length + k * PANEL_FILTERS + lane] = matrix.weights[start + k]
  }
  const rows = new Int32Array(pixels.length * filters).fill(-1)
  for (const [pixel, own] of pixels.entries()) rows.set(own, pixel * filters)
  const offsetsAt = matrix.rows[ROW_FIELDS * rows[0] + 1]
  // A stencil's offsets may be negative, and the add-on's may not.
  const least = matrix.offsets[offsetsAt]
  return {
    panels,
    firsts: Uint32Array.from(pixels, ([row]) => matrix.rows[ROW_FIELDS * row] + least),
    offsets: Uint32Array.from(
      matrix.offsets.subarray(offsetsAt, offsetsAt + length),
      (offset) => offset - least,
    ),
    rows,
  }
}

/** Shared by all products, since a large model's would otherwise make gigabytes of garbage. */
let room = new Float32Array(0)

/** Like `multiplyVector`, on a packed matrix. */
export function multiplyPacked(
  { rowGains, columnGains }: Matrix,
  blocks: readonly PackedBlock[],
  vector: Float64Array,
  result: Float64Array,
  blockDots: Addon['blockDots'],
): void {
  const needed = vector.length + blocks.reduce((most, { rows }) => Math.max(most, rows.length), 0)
  if (room.length < needed) room = new Float32Array(needed)
  const x = room.subarray(0, vector.length)
  for (let column = 0; column < x.length; column++) x[column] = vector[column] * columnGains[column]
  for (const { panels, firsts, offsets, rows } of blocks) {
    const dots = room.subarray(x.length, x.length + rows.length)
    blockDots(dots, panels, x, firsts, offsets)
    for (let at = 0; at < rows.length; at++) {
      const row = rows[at]
      if (row >= 0) result[row] += rowGains[row] * dots[at]
    }
  }
}
