// The one way out for every call to a server: cancellation, counted bytes, and failures as VeilErrors.

import { setMaxListeners } from 'node:events'
import { type Client, type Metadata, type StatusObject, status } from '@grpc/grpc-js'
import { VeilError } from '../common/errors.js'
import { REQUEST_ID_HEADER } from '../common/grpc/contract.js'
import { write } from '../common/grpc/streams.js'
import { abortable, abortError, throwIfAborted } from '../common/waiting.js'
import { openChannel, type TlsOptions } from './channel.js'
import { errorOf, unavailable } from './failures.js'
import { ignoresProbe, SILENCE_SECONDS, Watchdog } from './liveness.js'
import { type MetadataOptions, metadataFor } from './metadata.js'
import { Backoff, patienceMs, retry } from './retry.js'
import { type SentMessage, sentMessages } from './tap.js'

export type { TlsOptions }

export interface ConnectionOptions extends MetadataOptions {
  /** Without it the connection is plain, which suits loopback or a mesh's sidecar. */
  tls?: TlsOptions | boolean
  /** How long to keep trying while the server is unreachable or busy. 0 tries once. */
  retrySeconds?: number
}

/** The bytes of gRPC messages, framing included. */
export interface Traffic {
  bytesSent: number
  bytesReceived: number
}

export interface CallOptions {
  signal?: AbortSignal
  headers?: Record<string, string>
  timeoutMs?: number
  /** The call adds its bytes to this. */
  traffic?: Traffic
}

export interface Method<Request, Response> {
  readonly path: string
  requestSerialize(request: Request): Buffer
  responseDeserialize(bytes: Buffer): Response
}

type Requests<Request> = Iterable<Request> | AsyncIterable<Request>

/** For calls that do no heavy work, so that a server that hangs is noticed. */
export const QUICK_CALL_TIMEOUT_MS = 30_000
export const MESSAGE_PREFIX_BYTES = 5

export class Connection {
  private channel: Client
  private readonly closing = new AbortController()
  /** Aborts when the connection is closed. */
  readonly closed: AbortSignal = this.closing.signal
  private readonly calls = new Set<{ watchdog: Watchdog; cancel(): void }>()
  private hasAnswered = false

  constructor(
    readonly address: string,
    private readonly options: ConnectionOptions,
  ) {
    setMaxListeners(0, this.closed)
    this.channel = openChannel(address, options.tls)
  }

  /**
   * Makes one call of any kind, once: on the wire they are all two-way streams. Requests are pulled as the
   * stream has room, and leaving the loop early cancels the call.
   */
  async *stream<Request, Response>(
    method: Method<Request, Response>,
    requests: Requests<NoInfer<Request>>,
    { signal, headers, timeoutMs, traffic = { bytesSent: 0, bytesReceived: 0 } }: CallOptions = {},
  ): AsyncGenerator<Response, void> {
    const metadata = await abortable(metadataFor(this.options, headers), signal)
    throwIfAborted(signal)
    throwIfAborted(this.closed)
    const asIs = (bytes: Buffer) => bytes
    const { channel } = this
    const deadline = timeoutMs ? Date.now() + this.backlogMs() + timeoutMs : undefined
    const call = channel.makeBidiStreamRequest(method.path, asIs, asIs, metadata, { deadline })

    const ended = new AbortController()
    const fail = (error: unknown) => {
      ended.abort(error)
      call.cancel()
    }
    const cancel = () => fail(abortError(signal?.aborted ? signal : this.closed))
    signal?.addEventListener('abort', cancel)
    const watchdog = new Watchdog(
      () => this.isSilent(metadata),
      () => {
        fail(unavailable(this.address, `It has been silent for ${SILENCE_SECONDS} seconds.`))
        this.abandon(channel)
      },
    )
    const inProgress = { watchdog, cancel }
    this.calls.add(inProgress)
    call.once('metadata', () => {
      this.hasAnswered = true
    })
    // The status says all that the `error` event does, and only once.
    call.on('error', () => {})
    call.on('status', (outcome: StatusObject) => {
      watchdog.stop()
      this.hasAnswered ||= outcome.metadata.get(REQUEST_ID_HEADER).length > 0
      if (outcome.code !== status.OK) ended.abort(errorOf(outcome, this.address))
    })

    const sendAll = async () => {
      for await (const request of requests) {
        const bytes = method.requestSerialize(request)
        traffic.bytesSent += MESSAGE_PREFIX_BYTES + bytes.length
        watchdog.sent(bytes.length)
        sentMessages.publish({ path: method.path, bytes } satisfies SentMessage)
        await write(call, bytes, ended.signal)
      }
      call.end()
    }
    sendAll().catch(fail)

    try {
      for await (const bytes of call.iterator({ destroyOnReturn: false })) {
        traffic.bytesReceived += MESSAGE_PREFIX_BYTES + bytes.length
        watchdog.heard()
        yield method.responseDeserialize(bytes)
      }
      ended.signal.throwIfAborted()
    } catch (cause) {
      ended.signal.throwIfAborted()
      throw new VeilError('BAD_RESPONSE', 'The server sent a message that cannot be read.', { cause })
    } finally {
      signal?.removeEventListener('abort', cancel)
      this.calls.delete(inProgress)
      watchdog.stop()
      fail(undefined)
    }
  }

  /** A call that has one response and is safe to repeat. `requests` is asked again for each attempt. */
  ask<Request, Response>(
    method: Method<Request, Response>,
    requests: () => Requests<NoInfer<Request>>,
    options: CallOptions = {},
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
    return new Backoff(patienceMs(this.options.retrySeconds, this.hasAnswered), this.closed)
  }

  /** Cancels the calls in progress. */
  close(): void {
    this.closing.abort(new VeilError('CANCELLED', 'The client is closed.'))
    for (const { watchdog, cancel } of this.calls) {
      watchdog.stop()
      cancel()
    }
    this.channel.close()
  }

  /** How long a new call might wait behind what the others have sent. */
  private backlogMs(): number {
    let total = 0
    for (const { watchdog } of this.calls) total += watchdog.backlogMs
    return Math.ceil(total)
  }

  /** The probe has the quiet call's metadata, so that a proxy sends it to the same replica. */
  private async isSilent(metadata: Metadata): Promise<boolean> {
    if (this.backlogMs() === 0) return ignoresProbe(this.channel, metadata)
    const bypass = openChannel(this.address, this.options.tls)
    return ignoresProbe(bypass, metadata).finally(() => bypass.close())
  }

  /** grpc-js would go on using a connection that has gone silent. */
  private abandon(channel: Client): void {
    if (channel !== this.channel || this.closed.aborted) return
    channel.close()
    this.channel = openChannel(this.address, this.options.tls)
  }
}
