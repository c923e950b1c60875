import { VeilError } from '../common/errors.js'

/** Refuses what a test asked for, with the reason. */
export function checkArgument(condition: boolean, message: string): asserts condition {
  if (!condition) throw new VeilError('INVALID_ARGUMENT', message)
}
