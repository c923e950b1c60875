// Ends a call whose caller sends or reads too slowly. Only time spent waiting for the caller counts.

import { type EventEmitter, once } from 'node:events'
import type { Readable, Writable } from 'node:stream'
import type { ServerUnaryCall, StatusObject } from '@grpc/grpc-js'
import { VeilError } from '../../common/errors.js'
import { claimStream } from '../stream-guards.js'
import { LimitError } from './limit-error.js'

export type IncomingCall = Pick<
  ServerUnaryCall<unknown, unknown>,
  'metadata' | 'sendMetadata' | 'getDeadline' | 'getPath' | 'getAuthContext'
> &
  EventEmitter & {
    /** Only a call over a WebSocket has these two. */
    readonly transport?: string
    reset?(): void
  }

/** A client's cancellation at its deadline can arrive just before the server's own timer fires. */
const DEADLINE_SLACK_MS = 20
/** 16 KB/s. The time allowed grows with the bytes received, so a trickle cannot keep a call open for ever. */
export const MIN_BYTES_PER_MS = 16
const RETRY_HINT_MS = 100

/** Settles as `work` does, or as `giveUp` does after `ms`. Its timer is in `timers` meanwhile. */
function within<T>(ms: number, work: Promise<T>, giveUp: () => T, timers?: Set<NodeJS.Timeout>): Promise<T> {
  let timer: NodeJS.Timeout
  const late = new Promise((resolve) => {
    timer = setTimeout(resolve, ms)
    timers?.add(timer)
  })
  return Promise.race([work, late.then(giveUp)]).finally(() => {
    clearTimeout(timer)
    timers?.delete(timer)
  })
}

export class PacedCall {
  /** Whether the stream is gone, so that nothing more can be said to the caller. */
  isClosed = false
  private readonly controller = new AbortController()
  readonly signal: AbortSignal = this.controller.signal
  private readonly closed: Promise<void>
  private readonly reset: () => void
  /**
   * The timeouts of waits for the caller to read. They restart whenever a message leaves, since a slow link may need
   * longer for the whole queue.
   */
  private readonly waitsForReader = new Set<NodeJS.Timeout>()
  private lastWrite = Promise.resolve()

  constructor(
    call: IncomingCall,
    private readonly idleMs: number,
  ) {
    this.reset = call.reset?.bind(call) ?? claimStream(call.metadata)
    this.closed = new Promise((resolve) => {
      // grpc-js emits this however the call ends.
      call.once('cancelled', () => {
        this.isClosed = true
        const isLate = Number(call.getDeadline()) - Date.now() < DEADLINE_SLACK_MS
        this.controller.abort(
          isLate
            ? new VeilError('DEADLINE_EXCEEDED', 'The call passed its deadline.')
            : new VeilError('CANCELLED', 'The caller cancelled the call.'),
        )
        resolve()
      })
    })
  }

  async *requests<Request>(stream: Readable): AsyncGenerator<Request, void> {
    // The stream must outlive the reading of its requests, since the answer is still to be sent.
    const messages = stream.iterator({ destroyOnReturn: false })
    let allowanceMs = this.idleMs
    while (true) {
      const started = performance.now()
      const { done, value } = await within(allowanceMs, messages.next(), () => {
        throw this.stalled('sent')
      })
      if (done) return
      const earnedMs = value.chunk ? value.chunk.length / MIN_BYTES_PER_MS : this.idleMs
      allowanceMs = Math.min(this.idleMs, Math.max(0, allowanceMs - (performance.now() - started)) + earnedMs)
      yield value
    }
  }

  async send(stream: Writable, response: unknown): Promise<void> {
    const { signal } = this
    signal.throwIfAborted()
    this.lastWrite = new Promise((resolve) => {
      stream.write(response, () => {
        for (const timer of this.waitsForReader) timer.refresh()
        resolve()
      })
    })
    if (!stream.writableNeedDrain) return
    const giveUp = () => {
      this.controller.abort(this.stalled('read'))
      throw signal.reason
    }
    await within(this.idleMs, once(stream, 'drain', { signal }), giveUp, this.waitsForReader)
  }

  /**
   * Ends a stream with a failure, after its responses have left. grpc-js takes the status as an error event, and a
   * pending read then destroys the stream, along with a status that is still queued behind a response.
   */
  async fail(stream: Writable, failure: StatusObject): Promise<void> {
    await this.lastWrite
    stream.emit('error', failure)
  }

  /** Resolves when the call's responses and status have left, or were dropped because the caller does not read. */
  finish(): Promise<void> {
    return within(this.idleMs, this.closed, this.reset, this.waitsForReader)
  }

  private stalled(verb: 'sent' | 'read'): LimitError {
    const message = `The caller ${verb} too little within the idle limit of ${this.idleMs / 1000} seconds.`
    return new LimitError('idle-seconds', message, RETRY_HINT_MS)
  }
}
