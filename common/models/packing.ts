import type { Packing, Protocol } from './description.js'

/** One period of the slots that the circuit expects for one encoded input. */
export function packInput({ slotFeatures, offset, gain }: Packing, input: ArrayLike<number>): Float64Array {
  // Plain loops, here and below, since a bulk run's time goes on these.
  const slots = new Float64Array(slotFeatures.length)
  for (let slot = 0; slot < slots.length; slot++) {
    const feature = slotFeatures[slot]
    if (feature >= 0)
      slots[slot] = (input[feature] - offset[feature % offset.length]) * gain[feature % gain.length]
  }
  return slots
}

/**
 * Interleaves a call's inputs, and gives one period of slots for each ciphertext. Spare rows repeat the inputs, since a
 * row of zeros could leave a planned range and ruin the others.
 */
export function packInputs(
  packing: Packing,
  { rows, ciphertexts }: Pick<Protocol['upload'], 'rows' | 'ciphertexts'>,
  inputs: readonly ArrayLike<number>[],
): Float64Array[] {
  const packed = inputs.map((input) => packInput(packing, input))
  const period = packing.slotFeatures.length / ciphertexts
  return Array.from({ length: ciphertexts }, (_, part) => {
    const slots = new Float64Array(period * rows)
    for (let row = 0; row < rows; row++) {
      const own = packed[row % packed.length]
      for (let slot = 0; slot < period; slot++) slots[slot * rows + row] = own[part * period + slot]
    }
    return slots
  })
}

/**
 * Separates the slots of a result's first `count` interleaved rows. `slots` holds all its ciphertexts' slots, end to
 * end.
 */
export function resultRows(rows: number, slots: Float64Array, count: number): Float64Array[] {
  return Array.from({ length: count }, (_, row) => {
    const own = new Float64Array(slots.length / rows)
    for (let slot = 0; slot < own.length; slot++) own[slot] = slots[slot * rows + row]
    return own
  })
}
