// Turns a call's final status into an error, for gRPC and WebSocket transports alike.

import { type ErrorCode, VeilError } from '../errors.js'

/** gRPC's own trailer for a server's advice on when to try again. */
export const RETRY_HINT_TRAILER = 'grpc-retry-pushback-ms'
/** Whole seconds until a spent budget is renewed. */
export const BUDGET_RESET_TRAILER = 'veil-budget-reset-seconds'
/** The inputs that the budget still covers. */
export const BUDGET_LEFT_TRAILER = 'veil-budget-left'
/** A status's text is cut to this length, since it comes from a peer and ends up in logs and terminals. */
const MAX_DETAILS_LENGTH = 500

/** The server is at a limit that passes with time, so the call may be made again after `retryAfterMs`. */
export class BusyError extends VeilError {
  constructor(
    message: string,
    readonly retryAfterMs: number,
  ) {
    super('RESOURCE_EXHAUSTED', message)
  }
}

/** A failure that the server has asked its clients not to retry, whatever its code. */
export class FinalError extends VeilError {}

/** The caller's budget of inputs does not cover the call, which was neither answered nor charged. */
export class BudgetError extends FinalError {
  constructor(
    message: string,
    /** Seconds until the budget is renewed. */
    readonly resetSeconds: number,
    /** The inputs that the budget still covers: fewer than the call had, and 0 once it is spent. */
    readonly inputsLeft = 0,
  ) {
    super('RESOURCE_EXHAUSTED', message)
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is VeilError {
  return error instanceof VeilError && codes.includes(error.code)
}

/**
 * Veil's error codes, indexed by gRPC status number. OK, UNKNOWN, ALREADY_EXISTS and OUT_OF_RANGE map to the nearest.
 */
const CODES: readonly ErrorCode[] = [
  'INTERNAL',
  'CANCELLED',
  'INTERNAL',
  'INVALID_ARGUMENT',
  'DEADLINE_EXCEEDED',
  'NOT_FOUND',
  'ABORTED',
  'PERMISSION_DENIED',
  'RESOURCE_EXHAUSTED',
  'FAILED_PRECONDITION',
  'ABORTED',
  'INVALID_ARGUMENT',
  'UNIMPLEMENTED',
  'INTERNAL',
  'UNAVAILABLE',
  'DATA_LOSS',
  'UNAUTHENTICATED',
]

export interface Status {
  readonly code: number
  readonly details: string
  readonly metadata?: Readonly<Record<string, unknown>>
}

export function fromStatus({ code: number, details, metadata }: Status): VeilError {
  const message = details.slice(0, MAX_DETAILS_LENGTH)
  const code = CODES[number] ?? 'INTERNAL'
  const hint = Number(metadata?.[RETRY_HINT_TRAILER])
  const resetSeconds = Number(metadata?.[BUDGET_RESET_TRAILER])
  if (code === 'RESOURCE_EXHAUSTED' && resetSeconds >= 0) {
    const left = Number(metadata?.[BUDGET_LEFT_TRAILER])
    return new BudgetError(message, resetSeconds, Number.isSafeInteger(left) && left > 0 ? left : 0)
  }
  if (hint < 0) return new FinalError(code, message)
  return code === 'RESOURCE_EXHAUSTED' && hint >= 0
    ? new BusyError(message, hint)
    : new VeilError(code, message)
}
