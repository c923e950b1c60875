// What the end of a call means to the app.

import { type StatusObject, status } from '@grpc/grpc-js'
import { VeilError } from '../common/errors.js'
import { fromStatus } from '../common/grpc/status.js'

export function unavailable(address: string, reason: string): VeilError {
  return new VeilError('UNAVAILABLE', `The server at ${address} is unavailable: ${reason}`)
}

export function errorOf(failure: StatusObject, address: string): VeilError {
  const error = fromStatus(failure)
  // A server or proxy that goes away in mid-call, or gives up on a slow reader, shows as a cancellation or a reset.
  const wasCut =
    failure.code === status.CANCELLED ||
    (failure.code === status.INTERNAL && /RST_STREAM/.test(error.message)) ||
    (failure.code === status.RESOURCE_EXHAUSTED && /^Bandwidth exhausted/.test(error.message))
  return wasCut || failure.code === status.UNAVAILABLE ? unavailable(address, error.message) : error
}
