// Gets exactly one reply or one error for each frame, over as many calls as that takes.
//
// A frame that a broken call left unanswered goes again as the very same bytes. The server may have seen them
// already, and learns nothing from a copy. Binding afresh would hand a server that breaks calls on purpose as many
// views of one input as it liked. Only the first reply is used, so a secret still unbinds once.

import { allowManyListeners } from '#platform/event-loop'
import { messageOf, VeilError } from '../../common/errors.js'
import { FinalError } from '../../common/grpc/status.js'
import type { CspsDescription } from '../../common/models/description.js'
import { abortError, throwIfAborted } from '../../common/waiting.js'
import type { Connection } from '../connection.js'
import { type Backoff, isTransient } from '../retry.js'
import { type Account, type Frame, type FrameTerms, InferCall } from './call.js'

/**
 * For this long after retries ran out, a new frame gets only one attempt, so that a long stream does not wait out the
 * same outage again and again.
 */
const OUTAGE_MEMORY_MS = 5000

export class FrameStream {
  private readonly unanswered = new Map<number, Frame>()
  private readonly closing = new AbortController()
  /** Aborts when the stream is closed. */
  readonly closed: AbortSignal = this.closing.signal
  private nextId = 0
  private isRunning = false
  private call?: InferCall
  private outage?: { backoff: Backoff; lastFailure: number }

  constructor(
    private readonly connection: Connection,
    private readonly description: CspsDescription,
  ) {
    allowManyListeners(this.closed)
  }

  exchange(tensor: Uint8Array, account: Account, { signal, expiresAt }: FrameTerms): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      throwIfAborted(this.closed)
      throwIfAborted(signal)
      // Adding the same listener again does nothing, so frames that share a signal share one.
      signal?.addEventListener('abort', this.dropCancelled)
      const id = this.nextId
      this.nextId = (id + 1) >>> 0
      const settle: Frame['settle'] = (outcome) => {
        this.unanswered.delete(id)
        this.call?.forget(frame)
        if (outcome instanceof VeilError) reject(outcome)
        else resolve(outcome)
      }
      const frame: Frame = { id, tensor, account, signal, expiresAt, settle }
      this.unanswered.set(id, frame)
      this.call?.send(frame)
      if (!this.isRunning) void this.run()
    })
  }

  close(): void {
    const reason = new VeilError('CANCELLED', 'The model is closed.')
    this.closing.abort(reason)
    this.call?.cancel(reason)
    this.failAll(reason)
  }

  private readonly dropCancelled = (): void => {
    for (const { signal, settle } of this.unanswered.values()) if (signal?.aborted) settle(abortError(signal))
  }

  private dropExpired(): void {
    for (const { expiresAt, settle } of this.unanswered.values()) {
      if (expiresAt && performance.now() > expiresAt)
        settle(new VeilError('DEADLINE_EXCEEDED', 'The frame is too old to send again.'))
    }
  }

  private async run(): Promise<void> {
    this.isRunning = true
    if (this.outage && performance.now() - this.outage.lastFailure > OUTAGE_MEMORY_MS) this.outage = undefined
    while (this.unanswered.size > 0) {
      await this.attempt().catch((error) => this.failAll(error))
      this.dropExpired()
    }
    this.isRunning = false
  }

  /** Makes one call and, if it fails, waits until the next is due. Throws if it should not be retried. */
  private async attempt(): Promise<void> {
    const call = new InferCall(this.description, this.unanswered)
    this.call = call
    const failure: unknown = await call.run(this.connection).catch((error) => error)
    this.call = undefined
    if (call.hasAnswered) this.outage = undefined
    if (failure instanceof FinalError) throw failure
    // A call that got answers may have met a proxy's time limit or outlived its token, so it is reopened at once,
    // however it ended.
    if (!failure || call.hasAnswered || this.unanswered.size === 0) return
    if (!isTransient(failure)) throw failure
    const backoff = this.outage?.backoff ?? this.connection.backoff()
    this.outage = { backoff, lastFailure: performance.now() }
    await backoff.wait(failure, this.closed)
  }

  private failAll(cause: unknown): void {
    const error = cause instanceof VeilError ? cause : new VeilError('INTERNAL', messageOf(cause), { cause })
    for (const { settle } of this.unanswered.values()) settle(error)
  }
}
