import { Metadata, type StatusObject, status } from '@grpc/grpc-js'
import { VeilError } from '../errors.js'
import {
  BUDGET_LEFT_TRAILER,
  BUDGET_RESET_TRAILER,
  BudgetError,
  BusyError,
  FinalError,
  RETRY_HINT_TRAILER,
} from '../grpc/status.js'

/**
 * The gRPC status for an error. Only a VeilError's message is sent: any other may name paths or internals, and stays in
 * the log.
 */
export function toStatus(error: unknown): StatusObject {
  const metadata = new Metadata()
  if (!(error instanceof VeilError)) {
    return { code: status.INTERNAL, details: 'The server failed; its log has the cause.', metadata }
  }
  if (error instanceof BusyError) metadata.set(RETRY_HINT_TRAILER, String(Math.ceil(error.retryAfterMs)))
  if (error instanceof FinalError) metadata.set(RETRY_HINT_TRAILER, '-1')
  if (error instanceof BudgetError) {
    metadata.set(BUDGET_RESET_TRAILER, String(error.resetSeconds))
    metadata.set(BUDGET_LEFT_TRAILER, String(error.inputsLeft))
  }
  const code = error.code in status ? status[error.code as keyof typeof status] : status.INTERNAL
  return { code, details: error.message, metadata }
}
