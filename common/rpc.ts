// Calls between two threads or processes of one program.

import { type BirpcReturn, createBirpc } from 'birpc'
import { type ErrorCode, messageOf, VeilError } from './errors.js'

export interface RpcChannel {
  /** Sends a message. If it is a reply, `r` is the result, whose buffers the channel may transfer. */
  post(message: { r?: unknown }): unknown
  listen(receive: (message: unknown) => void): void
}

/** An error as plain data, since a structured clone would lose a VeilError's code. */
interface Failure {
  readonly code?: ErrorCode
  readonly message: string
  readonly stack?: string
}

function toFailure(error: unknown): Failure {
  const message = messageOf(error)
  return error instanceof VeilError
    ? { code: error.code, message }
    : { message, stack: (error as Error).stack }
}

function fromFailure({ code, message, stack }: Failure): Error {
  return code ? new VeilError(code, message) : Object.assign(new Error(message), { stack })
}

/**
 * Serves the functions of `local` to the other end, and returns a proxy for that end's functions. Calls have no
 * timeout.
 */
export function openRpc<Remote extends object, Local extends object = object>(
  local: Local,
  channel: RpcChannel,
): BirpcReturn<Remote, Local> {
  return createBirpc<Remote, Local>(local, {
    post: (message) => channel.post(message),
    on: (receive) => void channel.listen(receive),
    serialize: (message) => (message.e ? { ...message, e: toFailure(message.e) } : message),
    deserialize: (message) => (message.e ? { ...message, e: fromFailure(message.e) } : message),
    timeout: -1,
  })
}
