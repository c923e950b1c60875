// Calls between two threads or processes of one program.

import { type BirpcReturn, createBirpc } from 'birpc'
import { type ErrorCode, messageOf, VeilError } from './errors.js'

export interface RpcChannel {
  /** A reply has its result in `r`. */
  post(message: { r?: unknown }): unknown
  listen(receive: (message: unknown) => void): void
}

/** An error as it crosses, since a structured clone would lose a VeilError's code. */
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

/** Answers the other end's calls with `local`, and gives its functions. A call takes as long as it needs. */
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
