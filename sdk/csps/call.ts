// One call of CspsInference.Infer, which lasts for as long as frames keep coming.

import { every, nextTurn } from '#platform/event-loop'
import { Bell } from '../../common/bell.js'
import { batchSize } from '../../common/csps/frames.js'
import { VeilError } from '../../common/errors.js'
import type { FrameReply__Output } from '../../common/generated/veil/v1/FrameReply.js'
import { CspsInference, REQUEST_ID_HEADER } from '../../common/grpc/contract.js'
import { fromStatus } from '../../common/grpc/status.js'
import type { CspsDescription } from '../../common/models/description.js'
import { type Connection, MESSAGE_PREFIX_BYTES } from '../connection.js'
import type { Receipt } from '../receipt.js'
import { SilenceTimer } from '../transport/silence.js'

const TICK_MS = 500
/**
 * A call is ended after this many idle ticks, since an open one keeps the process alive. Opening the next costs no
 * round trip.
 */
const IDLE_TICKS = 2
/** A server that owes replies and gives none for a minute has hung. */
const STALLED_MS = 60_000

/** What one prediction has cost so far. Its frames add their shares of the messages that carried them. */
export type Account = Pick<Receipt, 'requestId' | 'bytesSent' | 'bytesReceived'>

export interface FrameTerms {
  readonly signal?: AbortSignal
  /** After this time, by `performance.now`, the frame is not worth sending again. */
  readonly expiresAt?: number
}

export interface Frame extends FrameTerms {
  readonly id: number
  readonly tensor: Uint8Array
  readonly account: Account
  /** Delivers the reply or the error, and takes the frame off the unanswered list. */
  settle(outcome: Uint8Array | VeilError): void
}

function outcomeOf({ tensor, failure }: FrameReply__Output): Uint8Array | VeilError {
  if (failure?.code) return fromStatus({ code: failure.code, details: failure.message })
  return tensor ?? new VeilError('BAD_RESPONSE', "The server's reply holds neither a tensor nor a failure.")
}

export class InferCall {
  /** Whether the server has replied to any frame. */
  hasAnswered = false
  private readonly requestId = crypto.randomUUID()
  private readonly unsent: Set<Frame>
  /**
   * Each sent frame's share of its message's bytes, which is charged to its account once it is known to have arrived.
   */
  private readonly uncharged = new Map<Frame, number>()
  private readonly news = new Bell()
  private readonly stop = new AbortController()
  private isSending = true
  private readonly stall = new SilenceTimer(() => {
    if (this.unanswered.size === 0) return
    const seconds = STALLED_MS / 1000
    this.cancel(new VeilError('DEADLINE_EXCEEDED', `The server has not replied for ${seconds} seconds.`))
  })
  private quietTicks = 0

  /** The call starts by sending every frame in `unanswered`. The caller keeps that map up to date. */
  constructor(
    private readonly description: CspsDescription,
    private readonly unanswered: ReadonlyMap<number, Frame>,
  ) {
    this.unsent = new Set(unanswered.values())
  }

  send(frame: Frame): void {
    if (this.unanswered.size === 1 && this.isSending) this.restartClocks()
    this.unsent.add(frame)
    this.news.ring()
  }

  /** Drops a frame that has not been sent yet, so that cancelled frames do not pile up behind a stalled server. */
  forget(frame: Frame): void {
    this.unsent.delete(frame)
  }

  cancel(reason: VeilError): void {
    this.stop.abort(reason)
  }

  /** Returns when the call was ended for being idle, and throws when it ended in any other way. */
  async run(connection: Connection): Promise<void> {
    const traffic = { bytesSent: 0, bytesReceived: 0 }
    const method = { ...CspsInference.Infer, requestSerialize: (frames: Frame[]) => this.serialize(frames) }
    const options = {
      traffic,
      signal: this.stop.signal,
      headers: { [REQUEST_ID_HEADER]: this.requestId },
      onDelivered: (frames: Frame[]) => {
        for (const frame of frames) this.charge(frame)
      },
    }
    const stopClock = every(TICK_MS, () => this.tick())
    this.restartClocks()
    try {
      for await (const { replies } of connection.stream(method, this.batches(), options)) {
        // Only a reply to an unanswered frame shows that the server is working.
        if (replies.some(({ id }) => this.unanswered.has(id))) this.restartClocks()
        for (const reply of replies) this.receive(reply, Math.ceil(traffic.bytesReceived / replies.length))
        traffic.bytesReceived = 0
      }
      if (this.isSending) throw new VeilError('UNAVAILABLE', 'The server ended the stream early.')
    } catch (error) {
      if (this.isSending) throw error
    } finally {
      stopClock()
      this.stall.stop()
      this.stopSending()
    }
  }

  private async *batches(): AsyncGenerator<Frame[]> {
    const size = batchSize(this.description)
    while (this.isSending) {
      if (this.unsent.size === 0) {
        await this.news.wait()
        // Frames that are bound in the same turn of the event loop share a message.
        await nextTurn()
        continue
      }
      const batch: Frame[] = []
      for (const frame of this.unsent) {
        this.unsent.delete(frame)
        if (batch.push(frame) === size) break
      }
      yield batch
    }
  }

  private serialize(frames: Frame[]): Uint8Array {
    const { name, version } = this.description
    const bytes = CspsInference.Infer.requestSerialize({ model: { name, version }, frames })
    const share = Math.ceil((MESSAGE_PREFIX_BYTES + bytes.length) / frames.length)
    for (const frame of frames) this.uncharged.set(frame, share)
    return bytes
  }

  private charge(frame: Frame): void {
    frame.account.bytesSent += this.uncharged.get(frame) ?? 0
    this.uncharged.delete(frame)
  }

  private receive(reply: FrameReply__Output, bytes: number): void {
    const frame = this.unanswered.get(reply.id)
    // It was cancelled, or this is a second reply.
    if (!frame) return
    this.hasAnswered = true
    this.charge(frame)
    frame.account.bytesReceived += bytes
    frame.account.requestId = `${this.requestId}.${frame.id}`
    frame.settle(outcomeOf(reply))
  }

  private restartClocks(): void {
    this.quietTicks = 0
    this.stall.restart(STALLED_MS)
  }

  private tick(): void {
    this.quietTicks++
    if (!this.isSending) this.cancel(new VeilError('CANCELLED', 'The server did not end an idle stream.'))
    else if (this.unanswered.size === 0 && this.quietTicks >= IDLE_TICKS) this.stopSending()
  }

  private stopSending(): void {
    this.isSending = false
    this.news.ring()
  }
}
