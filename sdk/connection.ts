// Every call to a server goes through here. It serializes messages for a transport, and counts their bytes.

import { openTransport } from '#device/transport'
import { allowManyListeners } from '#platform/event-loop'
import { VeilError, withRequestId } from '../common/errors.js'
import { HEALTH_CHECK_PATH, REQUEST_ID_HEADER } from '../common/grpc/contract.js'
import { abortable, abortError } from '../common/waiting.js'
import { type MetadataOptions, metadataFor } from './metadata.js'
import { type ConnectionChange, Reachability } from './reachability.js'
import { Backoff, patienceMs, retry } from './retry.js'
import { SLOWEST_BYTES_PER_MS, type TlsOptions, type Transport } from './transport/transport.js'

/** The start of a call. Each retry counts as another call, and so does each health check of a gRPC connection. */
export interface SentCall {
  /** Counts the client's calls from 1. */
  readonly call: number
  /** The gRPC method. */
  readonly path: string
  /** The token's characters are replaced by asterisks. */
  readonly metadata: Readonly<Record<string, string>>
}

/** A request, as the server will read it. */
export interface SentMessage {
  /** The number of its call. */
  readonly call: number
  /** The gRPC method. */
  readonly path: string
  readonly bytes: Uint8Array
}

export interface ConnectionOptions extends MetadataOptions {
  /** On by default, except to this machine. `false` allows a plain connection, for a mesh that encrypts it. */
  tls?: TlsOptions | boolean
  /** How long to keep trying while the server is unreachable or busy. 0 tries once. */
  retrySeconds?: number
  /** Called when the server is first reached, is lost, and is reached again. */
  onConnectionChange?: (change: ConnectionChange) => void
  /** Called with every call that is handed to the network. */
  onCall?: (call: SentCall) => void
  /** Called with every request message that is handed to the network. */
  onSend?: (message: SentMessage) => void
}

/** The bytes of gRPC messages, framing included. A request counts once it is known to have arrived. */
export interface Traffic {
  bytesSent: number
  bytesReceived: number
}

export interface CallOptions<Request = unknown> {
  signal?: AbortSignal
  headers?: Record<string, string>
  timeoutMs?: number
  /** The call adds its bytes to this. */
  traffic?: Traffic
  /** Called for each request, in order, once it is known to have arrived. */
  onDelivered?: (request: Request, bytes: number) => void
}

export interface Method<Request, Response> {
  readonly path: string
  requestSerialize(request: Request): Uint8Array
  responseDeserialize(bytes: Uint8Array): Response
}

type Requests<Request> = Iterable<Request> | AsyncIterable<Request>

/** For calls that do no heavy work, so that a server that hangs is noticed. */
export const QUICK_CALL_TIMEOUT_MS = 30_000
export const MESSAGE_PREFIX_BYTES = 5

function decode<Response>(method: Method<never, Response>, bytes: Uint8Array): Response {
  try {
    return method.responseDeserialize(bytes)
  } catch (cause) {
    throw new VeilError('BAD_RESPONSE', 'The server sent a message that cannot be read.', { cause })
  }
}

export class Connection {
  private readonly transport: Transport
  private readonly reachability: Reachability
  private readonly closing = new AbortController()
  /** Aborts when the connection is closed. */
  readonly closed: AbortSignal = this.closing.signal
  /** For each call in progress, the requests that it has sent and that are not known to have arrived. */
  private readonly underWay = new Set<{ bytes: number }[]>()
  private callCount = 0

  constructor(
    readonly address: string,
    private readonly options: ConnectionOptions,
  ) {
    allowManyListeners(this.closed)
    this.transport = openTransport(address, options.tls)
    this.reachability = new Reachability(options.onConnectionChange)
  }

  /** Makes one call, once. Requests are pulled as the stream has room, and leaving the loop early cancels it. */
  async *stream<Request, Response>(
    method: Method<Request, Response>,
    requests: Requests<NoInfer<Request>>,
    options: CallOptions<NoInfer<Request>> = {},
  ): AsyncGenerator<Response, void> {
    const { signal, headers, timeoutMs, traffic = { bytesSent: 0, bytesReceived: 0 } } = options
    const { path } = method
    const { onSend } = this.options
    let number: number
    const requestId = headers?.[REQUEST_ID_HEADER] ?? crypto.randomUUID()
    const underWay: { request: Request; bytes: number }[] = []
    async function* serialized(): AsyncGenerator<Uint8Array> {
      for await (const request of requests) {
        const bytes = method.requestSerialize(request)
        underWay.push({ request, bytes: MESSAGE_PREFIX_BYTES + bytes.length })
        onSend?.({ call: number, path, bytes })
        yield bytes
      }
    }
    const onDelivered = () => {
      const [{ request, bytes }] = underWay.splice(0, 1)
      traffic.bytesSent += bytes
      try {
        options.onDelivered?.(request, bytes)
      } catch (error) {
        stop.abort(error)
      }
    }

    const stop = new AbortController()
    const cancel = () => stop.abort(abortError(signal?.aborted ? signal : this.closed))
    for (const source of [signal, this.closed]) source?.addEventListener('abort', cancel)
    if (signal?.aborted || this.closed.aborted) cancel()
    this.underWay.add(underWay)
    try {
      const metadata = await abortable(metadataFor(this.options, requestId, headers), stop.signal)
      number = this.announce(path, metadata)
      const call = {
        path,
        metadata,
        onCheck: () => void this.announce(HEALTH_CHECK_PATH, metadata),
        timeoutMs: timeoutMs && timeoutMs + this.backlogMs(),
        signal: stop.signal,
        onAnswer: () => this.reachability.answered(),
        onDelivered,
      }
      for await (const bytes of this.transport.call(call, serialized())) {
        traffic.bytesReceived += MESSAGE_PREFIX_BYTES + bytes.length
        yield decode(method, bytes)
      }
    } catch (error) {
      this.reachability.failed(error)
      throw withRequestId(error, requestId)
    } finally {
      for (const source of [signal, this.closed]) source?.removeEventListener('abort', cancel)
      this.underWay.delete(underWay)
    }
  }

  /**
   * Makes a call that has one response and is safe to repeat, with retries. `requests` is called anew for each attempt.
   */
  ask<Request, Response>(
    method: Method<Request, Response>,
    requests: () => Requests<NoInfer<Request>>,
    options: CallOptions<NoInfer<Request>> = {},
  ): Promise<Response> {
    return this.retry(async () => {
      const responses: Response[] = []
      const call = this.stream(method, requests(), { timeoutMs: QUICK_CALL_TIMEOUT_MS, ...options })
      for await (const response of call) if (responses.push(response) > 1) break
      if (responses.length === 1) return responses[0]
      throw new VeilError('BAD_RESPONSE', `The server did not give exactly one answer to ${method.path}.`)
    }, options.signal)
  }

  retry<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return retry(attempt, () => this.backoff(), signal)
  }

  backoff(): Backoff {
    return new Backoff(patienceMs(this.options.retrySeconds, this.reachability.hasAnswered), this.closed)
  }

  /** Cancels the calls in progress. */
  close(): void {
    this.closing.abort(new VeilError('CANCELLED', 'The client is closed.'))
    this.transport.close()
  }

  /** Reports a call to `onCall`, with its token hidden, and gives the call's number. */
  private announce(path: string, metadata: Record<string, string>): number {
    const call = ++this.callCount
    const { authorization } = metadata
    const hidden = authorization && { authorization: '*'.repeat(authorization.length) }
    this.options.onCall?.({ call, path, metadata: { ...metadata, ...hidden } })
    return call
  }

  /** How long a new call might wait, on the slowest link, behind the bytes that other calls have sent. */
  private backlogMs(): number {
    let total = 0
    for (const requests of this.underWay) for (const { bytes } of requests) total += bytes
    return Math.ceil(total / SLOWEST_BYTES_PER_MS)
  }
}
