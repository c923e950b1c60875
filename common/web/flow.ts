// One call's messages over a WebSocket, the same at both ends. A page cannot stop its socket from reading, so
// back-pressure is by credit: a sender has a window, and the receiver gives back each message's cost as it takes it.

import { VeilError } from '../errors.js'
import { type CreditFrame, type DataFrame, FramingError, PIECE_BYTES, type SocketFrame } from './framing.js'

/**
 * The credit that each side starts with, enough for 20 MB/s over a round trip of 100 ms. A message may be sent while
 * any credit is left.
 */
export const WINDOW_BYTES = 2 * 2 ** 20
/** Added to each message's length, so that empty ones cannot pile up without end. */
const MESSAGE_COST = 64

export const costOf = (message: Uint8Array): number => message.length + MESSAGE_COST

export class Flow {
  private mayTransmit = WINDOW_BYTES
  private mayReceive = WINDOW_BYTES
  private pieces: Uint8Array[] = []
  private readonly arrived: Uint8Array[] = []
  private isFinished = false
  private failure?: { reason: unknown }
  private readonly waiting: (() => void)[] = []

  constructor(
    private readonly call: number,
    private readonly transmit: (frame: SocketFrame) => void,
    private readonly maxMessageBytes: number,
  ) {}

  /** Waits for credit, and resolves when the message has been handed to the socket. */
  async send(message: Uint8Array): Promise<void> {
    this.checkSize(message.length)
    while (!this.failure && this.mayTransmit <= 0) await this.change()
    if (this.failure) throw this.failure.reason
    const { call } = this
    this.mayTransmit -= costOf(message)
    let rest = message
    for (; rest.length > PIECE_BYTES; rest = rest.subarray(PIECE_BYTES)) {
      this.transmit({ kind: 'piece', call, bytes: rest.subarray(0, PIECE_BYTES) })
    }
    this.transmit({ kind: 'message', call, bytes: rest })
  }

  /** Gives the peer's next message, or nothing after its last. */
  async receive(): Promise<Uint8Array | undefined> {
    while (!this.failure && !this.isFinished && this.arrived.length === 0) await this.change()
    if (this.failure) throw this.failure.reason
    const message = this.arrived.shift()
    if (message && !this.isFinished) {
      this.mayReceive += costOf(message)
      this.transmit({ kind: 'credit', call: this.call, amount: costOf(message) })
    }
    return message
  }

  /** Throws a FramingError, which ends the socket, or RESOURCE_EXHAUSTED, which ends only this call. */
  accept(frame: DataFrame | CreditFrame): void {
    if (frame.kind === 'credit') this.mayTransmit += frame.amount
    else this.collect(frame)
    if (this.mayTransmit > WINDOW_BYTES) throw new FramingError('credit came for more than was sent')
    this.wake()
  }

  /** The peer sends no more: its `finish` or `status` has come. What has arrived can still be received. */
  finish(): void {
    this.isFinished = true
    this.wake()
  }

  /** Makes `send` and `receive` throw `reason`, now and from now on. */
  abort(reason: unknown): void {
    this.failure ??= { reason }
    this.arrived.length = 0
    this.wake()
  }

  private collect({ kind, bytes }: DataFrame): void {
    if (this.isFinished) throw new FramingError('a message came after the last')
    if (this.mayReceive <= 0) throw new FramingError('a message came without credit')
    const length = this.pieces.length * PIECE_BYTES + bytes.length
    this.checkSize(length)
    // A piece that waits is copied, since a view keeps alive the whole buffer that it was read in.
    this.pieces.push(kind === 'piece' ? new Uint8Array(bytes) : bytes)
    if (kind === 'piece') return
    const message = new Uint8Array(length)
    for (const [index, piece] of this.pieces.entries()) message.set(piece, index * PIECE_BYTES)
    this.pieces = []
    this.mayReceive -= costOf(message)
    this.arrived.push(message)
  }

  private checkSize(length: number): void {
    if (length <= this.maxMessageBytes) return
    throw new VeilError('RESOURCE_EXHAUSTED', `A message is past the limit of ${this.maxMessageBytes} bytes.`)
  }

  private change(): Promise<void> {
    return new Promise((resolve) => this.waiting.push(resolve))
  }

  private wake(): void {
    for (const resolve of this.waiting.splice(0)) resolve()
  }
}
