// The client's half of the range guard. `compiler/circuits/guard.ts` has the circuit, and why it works.

import { VeilError } from '../errors.js'
import type { ResultLayout } from './description.js'

/** What a model's owner is told of one that release 0.2 compiled. */
export const UNGUARDED =
  'It has no range guard, so an unusual input may get a wrong answer instead of an error. Compile it again.'

/** One input's slots without the guard's ciphertext, which is the last. Throws if the guard has tripped. */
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

/** Returns that error instead of throwing it, so that the other rows of a bulk call keep their answers. */
export function orOutOfRange<Answer>(read: () => Answer): Answer | VeilError {
  try {
    return read()
  } catch (error) {
    if (error instanceof VeilError && error.code === 'OUT_OF_PLANNED_RANGE') return error
    throw error
  }
}
