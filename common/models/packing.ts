import type { Packing, Protocol } from './description.js'

/** One period of the slots that the circuit expects for one encoded input. */
export function packInput({ slotFeatures, offset, gain }: Packing, input: ArrayLike<number>): Float64Array {
  // Several times as fast as `Float64Array.from` with a function, which matters in bulk.
  return new Float64Array(slotFeatures).map((feature) =>
    feature < 0 ? 0 : (input[feature] - offset[feature % offset.length]) * gain[feature % gain.length],
  )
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
  return Array.from({ length: ciphertexts }, (_, part) =>
    new Float64Array(period * rows).map(
      (_, slot) => packed[(slot % rows) % packed.length][part * period + Math.floor(slot / rows)],
    ),
  )
}

/**
 * Separates the slots of a result's first `count` interleaved rows. `slots` holds all its ciphertexts' slots, end to
 * end.
 */
export function resultRows(rows: number, slots: Float64Array, count: number): Float64Array[] {
  return Array.from({ length: count }, (_, row) =>
    new Float64Array(slots.length / rows).map((_, slot) => slots[slot * rows + row]),
  )
}
