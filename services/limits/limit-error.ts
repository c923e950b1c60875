import { BusyError } from '../../common/grpc/status.js'

/** A refusal by one of the operator's limits. `limit` is its flag, without the dashes. */
export class LimitError extends BusyError {
  constructor(
    readonly limit: string,
    message: string,
    retryAfterMs: number,
  ) {
    super(message, retryAfterMs)
  }
}

/** Formats a size for a refusal's message. */
export function megabytes(bytes: number): string {
  return `${Number((bytes / 1e6).toFixed(2))} MB`
}
