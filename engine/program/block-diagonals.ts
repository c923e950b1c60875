// Reads the diagonals of a map that does the same to every block of slots, as a transformer's does to its tokens.

import { ROW_FIELDS, weightAt } from '../math/matrix.js'
import type { Constant } from './program.js'

type Blocks = Constant & { kind: 'blocks' }

const inverses = new WeakMap<Int32Array, Int32Array>()

/** Inverts a list of positions: for each position its unit, or −1. */
function unitsAt(positions: Int32Array): Int32Array {
  if (!inverses.has(positions)) {
    const units = new Int32Array(positions.reduce((most, each) => Math.max(most, each), 0) + 1).fill(-1)
    for (const [unit, position] of positions.entries()) units[position] = unit
    inverses.set(positions, units)
  }
  return inverses.get(positions) as Int32Array
}

/** Writes the diagonal of each offset, moved right by `first`, into `diagonals`, which must be all zeros. */
export function readBlockDiagonals(
  { matrix, rows, columns, gain }: Blocks,
  slots: number,
  first: number,
  offsets: readonly number[],
  diagonals: readonly Float64Array[],
): void {
  const { stride, part } = rows
  const { weights, columnGains } = matrix
  const [rowAt, columnAt] = [unitsAt(rows.positions), unitsAt(columns)]
  const starts = Int32Array.from(offsets, (offset) => Math.floor(offset / slots) * stride)
  for (let slot = 0; slot < stride; slot++) {
    const row = rowAt[part * stride + slot] ?? -1
    if (row < 0) continue
    const [base, offsetsAt, weightsAt, length] = matrix.rows.subarray(
      ROW_FIELDS * row,
      ROW_FIELDS * (row + 1),
    )
    const lowest = base + matrix.offsets[offsetsAt]
    const isDense = matrix.offsets[offsetsAt + length - 1] - matrix.offsets[offsetsAt] === length - 1
    const [target, rowGain] = [(slot + first) & (stride - 1), gain * matrix.rowGains[row]]
    for (let k = 0; k < offsets.length; k++) {
      const source = (slot + first + offsets[k]) & (slots - 1)
      if (source >= stride || starts[k] + source >= columnAt.length) continue
      const column = columnAt[starts[k] + source]
      if (!(column >= lowest)) continue
      if (!isDense) diagonals[k][target] = gain * weightAt(matrix, row, column)
      else if (column - lowest < length)
        diagonals[k][target] = rowGain * weights[weightsAt + column - lowest] * columnGains[column]
    }
  }
}
