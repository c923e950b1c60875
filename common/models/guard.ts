// The client's half of the range guard. `compiler/circuits/guard.ts` has the circuit, and why it works.

import { VeilError } from '../errors.js'
import type { ResultLayout } from './description.js'

/** The warning for a model whose description says `isUnguarded`. */
export const UNGUARDED =
  'It has no range guard, so an unusual input may get a wrong answer instead of an error. Compile it again.'

/**
 * Checks the guard, which is the last ciphertext of one input's slots, and gives the slots before it. Throws if it has
 * tripped.
 */
export function withinGuard({ guard, ciphertexts = 1 }: ResultLayout, slots: Float64Array): Float64Array {
  if (!guard) return slots
  const start = slots.length - slots.length / ciphertexts
  if (slots.subarray(start).every((slot) => Math.abs(slot) <= guard.limit)) return slots.subarray(0, start)
  throw new VeilError(
    'OUT_OF_PLANNED_RANGE',
    'There is no answer: the input took an activation past the range that the model was compiled for. It may be ' +
      'unlike the calibration data.',
  )
}

/**
 * Runs `read`, and returns an OUT_OF_PLANNED_RANGE error instead of throwing it, so that a bulk call's other rows keep
 * their answers.
 */
export function orOutOfRange<Answer>(read: () => Answer): Answer | VeilError {
  try {
    return read()
  } catch (error) {
    if (error instanceof VeilError && error.code === 'OUT_OF_PLANNED_RANGE') return error
    throw error
  }
}
