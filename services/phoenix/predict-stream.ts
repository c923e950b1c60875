// The messages of one Predict call after its header. The two directions never wait for each other: a client may be
// unable to read until it has written, and the other way round.

import { setTimeout as sleep } from 'node:timers/promises'
import { Mutex } from 'async-mutex'
import { type FreshShape, freshBytes } from '../../common/ckks/sizes.js'
import { VeilError } from '../../common/errors.js'
import type { PredictRequest__Output } from '../../common/generated/veil/v1/PredictRequest.js'
import type { PredictResponse } from '../../common/generated/veil/v1/PredictResponse.js'
import { certificateToWire } from '../../common/grpc/descriptions.js'
import { chunksOf, readChunks, takeChunks } from '../../common/grpc/streams.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { inputBytes, refreshShapes } from '../../common/models/traffic.js'
import { abortable } from '../../common/waiting.js'
import type { Send } from '../calls.js'
import { LimitError } from '../limits/limit-error.js'
import type { Progress } from './worker/protocol.js'

const RETRY_HINT_MS = 100
/**
 * A client that cancels closes its side first. Waiting this long for the cancellation keeps it from being logged as a
 * broken contract.
 */
const CANCELLATION_LAG_MS = 50

export class PredictStream {
  /** The bytes of ciphertext so far. An incoming one counts when it is whole. */
  readonly traffic = { bytesIn: 0, bytesOut: 0 }
  private readonly outgoing = new Mutex()
  private readonly incoming = new Mutex()
  private readonly answers: readonly FreshShape[]
  private isClosed = false

  /** `answerMs` is the time for each refresh, from when the one before it was answered. */
  constructor(
    private readonly description: PhoenixDescription,
    private readonly requests: AsyncIterator<PredictRequest__Output>,
    private readonly send: Send<PredictResponse>,
    private readonly answerMs: number,
  ) {
    this.answers = refreshShapes(description)
  }

  /** Whether the client owes an answer. */
  get isPaused(): boolean {
    return this.incoming.isLocked()
  }

  receiveInput(): Promise<Uint8Array> {
    return this.receive('ciphertext', inputBytes(this.description), this.answers.length === 0)
  }

  /** Sends progress, unless the stream is busy, so that it neither splits a ciphertext nor piles up. */
  report(progress: Progress): void {
    if (!this.outgoing.isLocked()) this.sendAll([{ progress }]).catch(() => {})
  }

  refresh(index: number, masked: Uint8Array): Promise<Uint8Array> {
    const sent = this.sendAll([{ refresh: { index } }, ...chunksOf(masked)])
    sent.catch(() => {})
    return this.incoming.runExclusive(async () => {
      this.assertOpen()
      const late = new AbortController()
      const timer = setTimeout(() => late.abort(this.lateness(index)), this.answerMs)
      try {
        const [answer] = await abortable(Promise.all([this.receiveAnswer(index), sent]), late.signal)
        return answer
      } catch (error) {
        this.close()
        throw error
      } finally {
        clearTimeout(timer)
      }
    })
  }

  sendResult(result: Uint8Array): Promise<void> {
    const { name, version, plan, certificate } = this.description
    const header = { model: { name, version, plan }, certificate: certificateToWire(certificate) }
    return this.sendAll([{ result: header }, ...chunksOf(result)])
  }

  /**
   * Stops all sending. The worker may go on for a step after a call has failed, and nothing may follow the call's
   * status.
   */
  close(): void {
    this.isClosed = true
  }

  private async receiveAnswer(index: number): Promise<Uint8Array> {
    const { done, value } = await this.requests.next()
    if (done) await sleep(CANCELLATION_LAG_MS)
    const answered = done ? undefined : value.refresh?.index
    if (answered !== index) {
      const instead = answered === undefined ? '' : `, and got one to refresh ${answered}`
      throw new VeilError('INVALID_ARGUMENT', `The server expected the answer to refresh ${index}${instead}.`)
    }
    const size = freshBytes(this.description.encryption, this.answers[index])
    return this.receive(`answer to refresh ${index}`, size, index === this.answers.length - 1)
  }

  private async receive(what: string, size: number, isLast: boolean): Promise<Uint8Array> {
    const bytes = await (isLast ? readChunks : takeChunks)(this.requests, {
      size,
      what,
      code: 'INVALID_ARGUMENT',
    })
    this.traffic.bytesIn += size
    return bytes
  }

  private sendAll(responses: readonly PredictResponse[]): Promise<void> {
    return this.outgoing.runExclusive(async () => {
      for (const response of responses) {
        this.assertOpen()
        this.traffic.bytesOut += response.chunk?.length ?? 0
        await this.send(response)
      }
    })
  }

  private assertOpen(): void {
    if (this.isClosed) throw new VeilError('CANCELLED', 'The prediction has ended.')
  }

  private lateness(index: number): LimitError {
    const message = `The caller did not answer refresh ${index} within the limit of ${this.answerMs / 1000} seconds.`
    return new LimitError('paused-seconds', message, RETRY_HINT_MS)
  }
}
