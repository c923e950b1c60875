import { VeilError } from '../common/errors.js'

/** Throws INVALID_ARGUMENT with the message unless the condition holds. */
export function checkArgument(condition: boolean, message: string): asserts condition {
  if (!condition) throw new VeilError('INVALID_ARGUMENT', message)
}
