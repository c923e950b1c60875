import { VeilError } from '../common/errors.js'

export const FAILURE = 1
/** The status for wrong flags, and for a bad input. */
export const BAD_USAGE = 2

export function exitStatusOf(error: unknown): number {
  return error instanceof VeilError && error.code === 'INVALID_ARGUMENT' ? BAD_USAGE : FAILURE
}
