// Refusals of a caller's request. Like the SDK's, they may name a tensor and never quote a value.

import { VeilError } from '../common/errors.js'

const MAX_QUOTED_LENGTH = 80

/** A request is over a size limit. HTTP answers it with 413, and not with the 429 of a spent budget. */
export class TooLargeError extends VeilError {
  constructor(message: string) {
    super('INVALID_ARGUMENT', message)
  }
}

/** Quotes a name that the caller chose, cut to a length that suits a message. */
export function quoted(name: string): string {
  return JSON.stringify(name.slice(0, MAX_QUOTED_LENGTH))
}
