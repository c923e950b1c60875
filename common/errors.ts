/** gRPC's status names where one fits, and Veil's own for what only the trusted side can notice. */
export type ErrorCode =
  | 'CANCELLED'
  | 'INVALID_ARGUMENT'
  | 'DEADLINE_EXCEEDED'
  | 'NOT_FOUND'
  | 'PERMISSION_DENIED'
  | 'RESOURCE_EXHAUSTED'
  | 'FAILED_PRECONDITION'
  | 'ABORTED'
  | 'UNIMPLEMENTED'
  | 'INTERNAL'
  | 'UNAVAILABLE'
  | 'DATA_LOSS'
  | 'UNAUTHENTICATED'
  /** The server offered encryption parameters under 128 bits. */
  | 'INSECURE_PARAMETERS'
  /** The server sent something that the contract does not allow. */
  | 'BAD_RESPONSE'
  /** The decrypted result is not one that the circuit gives while logits stay in their planned range. */
  | 'OUT_OF_PLANNED_RANGE'

/** The one error that Veil throws. Its message never holds a secret, an input or a decrypted value. */
export class VeilError extends Error {
  override readonly name = 'VeilError'
  /** The id of the call that failed. The server's log has it too, if the call got that far. */
  declare readonly requestId?: string

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options)
  }
}

/**
 * Copies a VeilError and adds the request id, since one error may end many calls. Any other error, or one that has an
 * id, is returned as it is.
 */
export function withRequestId<Thrown>(error: Thrown, requestId: string): Thrown {
  if (!(error instanceof VeilError) || error.requestId) return error
  const copy = Object.setPrototypeOf(new Error(), Object.getPrototypeOf(error))
  Object.defineProperties(copy, Object.getOwnPropertyDescriptors(error))
  Object.defineProperty(copy, 'stack', { value: error.stack })
  return Object.assign(copy, { requestId })
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** A refusal whose message leads into a list, which the command prints one item to a line. */
export class ListingError extends VeilError {
  constructor(
    message: string,
    readonly items: readonly string[],
  ) {
    super('INVALID_ARGUMENT', message)
  }
}

/** The error for a bad input, file, flag or option. */
export function refusal(message: string, options?: ErrorOptions): VeilError {
  return new VeilError('INVALID_ARGUMENT', message, options)
}

/** Throws that error. As an expression it fits where a value is expected, such as after `??`. */
export function refuse(message: string): never {
  throw refusal(message)
}
