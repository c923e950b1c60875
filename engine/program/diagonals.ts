// Reads a matrix's diagonals out of its stencils. A large model has tens of millions of diagonal entries, so each is
// found by one look-up in a table, and not by a search of its row.

import type { Matrix } from '../math/matrix.js'

/** The slots whose rows of the matrix have the same offsets, such as a convolution's pixels away from the border. */
interface RowGroup {
  readonly offsets: Int32Array
  readonly slots: Int32Array
  /** For each of those slots: its row's lowest column, where its weights start, and its gain. */
  readonly lowestColumns: Int32Array
  readonly weightStarts: Int32Array
  readonly gains: Float64Array
}

export interface DiagonalLayout {
  /** For each slot of one period, its row of the matrix, or −1. */
  readonly rows: Int32Array
  /** For every slot, its column, or −1. */
  readonly columns: Int32Array
  readonly gain: number
  readonly withinBlock: boolean
}

const ROW_FIELDS = 4

export class DiagonalReader {
  private readonly groups: RowGroup[]
  /**
   * A column's place in the current stencil, or −1. The index is its distance from a row's lowest column, plus the
   * number of columns.
   */
  private readonly places: Int32Array

  constructor(
    private readonly matrix: Matrix,
    private readonly layout: DiagonalLayout,
  ) {
    this.groups = groupRows(matrix, layout.rows)
    this.places = new Int32Array(2 * matrix.columnGains.length).fill(-1)
  }

  /** Writes diagonal `first + offsets[k]`, moved right by `first`, into `diagonals[k]`, which must be all zeros. */
  read(first: number, offsets: readonly number[], diagonals: readonly Float64Array[]): void {
    const { places } = this
    for (const group of this.groups) {
      const origin = places.length / 2 - group.offsets[0]
      for (let place = 0; place < group.offsets.length; place++) places[origin + group.offsets[place]] = place
      for (const [k, offset] of offsets.entries()) this.readGroup(group, first, first + offset, diagonals[k])
      for (const offset of group.offsets) places[origin + offset] = -1
    }
  }

  private readGroup(group: RowGroup, first: number, distance: number, diagonal: Float64Array): void {
    const { places } = this
    const { weights, columnGains } = this.matrix
    const { columns, gain, withinBlock } = this.layout
    const { slots, lowestColumns, weightStarts, gains } = group
    const [slotMask, periodMask, origin] = [columns.length - 1, diagonal.length - 1, columnGains.length]
    const end = withinBlock ? diagonal.length : columns.length
    for (let i = 0; i < slots.length; i++) {
      const source = (slots[i] + distance) & slotMask
      const column = columns[source]
      if (column < 0 || source >= end) continue
      const place = places[origin + column - lowestColumns[i]]
      if (place < 0) continue
      diagonal[(slots[i] + first) & periodMask] =
        gain * (gains[i] * weights[weightStarts[i] + place] * columnGains[column])
    }
  }
}

function groupRows({ rows, offsets, rowGains }: Matrix, rowOfSlot: Int32Array): RowGroup[] {
  const slotsByStencil = new Map<number, number[]>()
  for (let slot = 0; slot < rowOfSlot.length; slot++) {
    const at = ROW_FIELDS * rowOfSlot[slot]
    if (at < 0 || rows[at + 3] === 0) continue
    const stencil = rows[at + 3] * offsets.length + rows[at + 1]
    if (!slotsByStencil.has(stencil)) slotsByStencil.set(stencil, [])
    slotsByStencil.get(stencil)?.push(slot)
  }
  return Array.from(slotsByStencil.values(), (members) => {
    const slots = new Int32Array(members)
    const at = ROW_FIELDS * rowOfSlot[slots[0]]
    const own = offsets.subarray(rows[at + 1], rows[at + 1] + rows[at + 3])
    return {
      offsets: own,
      slots,
      lowestColumns: slots.map((slot) => rows[ROW_FIELDS * rowOfSlot[slot]] + own[0]),
      weightStarts: slots.map((slot) => rows[ROW_FIELDS * rowOfSlot[slot] + 2]),
      gains: new Float64Array(slots).map((slot) => rowGains[rowOfSlot[slot]]),
    }
  })
}
