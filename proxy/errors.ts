// Refusals of a caller's request. Like the SDK's, they may name a tensor and never quote a value.

import { VeilError } from '../common/errors.js'

const MAX_QUOTED_LENGTH = 80

/** Past a limit on one request's size, which HTTP tells apart from a spent budget. */
export class TooLargeError extends VeilError {
  constructor(message: string) {
    super('INVALID_ARGUMENT', message)
  }
}

export function refuse(message: string): never {
  throw new VeilError('INVALID_ARGUMENT', message)
}

/** A name that the caller chose, which may be of any length. */
export function quoted(name: string): string {
  return JSON.stringify(name.slice(0, MAX_QUOTED_LENGTH))
}
