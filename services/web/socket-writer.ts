// Writes to one WebSocket. A dishonest client can grant credit without reading, so the socket's own back-pressure
// counts too: responses wait for it, and a client that does not read is not read from.

import { EventEmitter, once } from 'node:events'
import type { WebSocket } from 'ws'
import { BEAT_MS, encodeFrame, type SocketFrame } from '../../common/web/framing.js'
import { MIN_BYTES_PER_MS } from '../limits/paced-call.js'

/** Limits on the frames that the kernel has not taken. Responses wait at the first, and reading stops at the second. */
const RESPONSE_BACKLOG = 32
const READ_BACKLOG = 512
/** How long a client has to answer a close frame, once everything before it could have arrived. */
const CLOSING_MS = 1000
const LONGEST_CLOSING_MS = 30_000

export class SocketWriter {
  private readonly events = new EventEmitter().setMaxListeners(0)
  private readonly beat = setInterval(() => this.unsent || this.transmit({ kind: 'beat', call: 0 }), BEAT_MS)
  private unsent = 0
  /** When the slowest link would have carried all that was sent. */
  private deliveredBy = 0

  constructor(private readonly socket: WebSocket) {
    socket.once('close', () => clearInterval(this.beat))
  }

  /** `onLeft` is called when the kernel has the frame, or the socket is gone. */
  transmit(frame: SocketFrame, onLeft?: () => void): void {
    const bytes = encodeFrame(frame)
    this.deliveredBy = Math.max(this.deliveredBy, performance.now()) + bytes.length / MIN_BYTES_PER_MS
    this.beat.refresh()
    if (++this.unsent === READ_BACKLOG) this.socket.pause()
    this.socket.send(bytes, () => {
      if (--this.unsent === RESPONSE_BACKLOG - 1) {
        this.socket.resume()
        this.events.emit('room')
      }
      onLeft?.()
    })
  }

  async room(signal: AbortSignal): Promise<void> {
    while (this.unsent >= RESPONSE_BACKLOG) await once(this.events, 'room', { signal })
  }

  /**
   * Closes the socket, with time for what has been sent to arrive. Dropping it at once would lose the last answer on a
   * slow link.
   */
  close(code: number, reason: string): void {
    const { socket } = this
    if (socket.readyState !== socket.OPEN) return
    socket.close(code, reason)
    const backlogMs = Math.max(0, this.deliveredBy - performance.now())
    const timer = setTimeout(() => socket.terminate(), Math.min(LONGEST_CLOSING_MS, CLOSING_MS + backlogMs))
    socket.once('close', () => clearTimeout(timer))
  }
}
