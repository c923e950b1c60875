// What carries calls to a server. A transport knows bytes and statuses, and nothing of tokens, retries or schemes.

import { VeilError } from '../../common/errors.js'

/** PEM contents, not paths. Without `ca`, the roots that Node trusts are used. */
export interface TlsOptions {
  ca?: string | Uint8Array
  cert?: string | Uint8Array
  key?: string | Uint8Array
  /** The name that the server's certificate must have, when it is not the address's host. */
  serverName?: string
}

export interface CallSettings {
  /** The gRPC method, as in /veil.v1.Models/ListModels. */
  readonly path: string
  /** Names are in lower case. */
  readonly metadata: Record<string, string>
  readonly timeoutMs?: number
  /** Cancels the call, which then throws the signal's reason. */
  readonly signal: AbortSignal
  /** Called before each health check that is sent with this call's metadata. If it throws, the link is closed. */
  onCheck?(): void
  /** Called when the server has shown that it has the call. */
  onAnswer?(): void
  /** Called for each request, in order, once it is known to have reached the server. */
  onDelivered?(): void
}

export interface Transport {
  /**
   * Makes one call of any kind, once: on the wire they are all two-way streams. Requests are pulled as the stream has
   * room, and leaving the loop early cancels the call.
   */
  call(call: CallSettings, requests: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array, void>
  /** Closes the connection. Cancel its calls first. */
  close(): void
}

/** The connection could not be made, broke or went silent. */
export class LinkError extends VeilError {
  constructor(address: string, reason: string) {
    super('UNAVAILABLE', `The server at ${address} is unavailable: ${reason}`)
  }
}

export const PLAIN_HINT = 'If a mesh encrypts the connection, pass { tls: false } or --no-tls.'

/** 16 KB/s, the slowest upload that a server accepts. */
export const SLOWEST_BYTES_PER_MS = 16
