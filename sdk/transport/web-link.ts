// One WebSocket and the calls on it. The server sends a frame each second, so silence means a dead link.

import { nextTurn } from '#platform/event-loop'
import { VeilError } from '../../common/errors.js'
import { MAX_MESSAGE_BYTES } from '../../common/grpc/contract.js'
import { FinalError, fromStatus } from '../../common/grpc/status.js'
import { abortable } from '../../common/waiting.js'
import { Flow } from '../../common/web/flow.js'
import {
  type CallStatus,
  decodeFrame,
  encodeFrame,
  FramingError,
  SILENCE_MS,
  type SocketFrame,
} from '../../common/web/framing.js'
import { Deliveries } from './deliveries.js'
import { SilenceTimer, silent } from './silence.js'
import { type CallSettings, LinkError } from './transport.js'

export interface SocketEvents {
  onOpen(): void
  onFrame(bytes: Uint8Array): void
  /** With the code and reason of the server's close frame, if there was one. */
  onClose(code: number, reason: string): void
  onError(message: string): void
}

export interface Socket {
  /** How long it may take to open. */
  readonly openingMs: number
  send(bytes: Uint8Array<ArrayBuffer>): void
  /** Sets whether the socket keeps the process alive. */
  hold(isHeld: boolean): void
  /** Closes without waiting for the server. */
  close(): void
}

export type Dial = (url: URL, events: SocketEvents) => Socket

interface OpenCall {
  readonly flow: Flow
  readonly deliveries: Deliveries
  readonly onAnswer?: () => void
  ending?: CallStatus
}

/** RFC 6455's stand-ins for a close frame without a code, and for no close frame. */
const NO_CODE = [1005, 1006]

function closure(code: number, reason: string): string {
  if (NO_CODE.includes(code)) return 'The connection was closed.'
  return `It closed the connection with code ${code}${reason && `: ${JSON.stringify(reason)}`}.`
}

export class WebLink {
  takesCalls = true
  private readonly socket: Socket
  private readonly calls = new Map<number, OpenCall>()
  private readonly ended = new AbortController()
  private readonly silence = new SilenceTimer(() =>
    this.end(this.hasOpened ? silent(this.address) : this.unopened()),
  )
  /** Settles when the socket has opened, or never will. */
  private readonly opening: Promise<void>
  private lastNumber = 0
  private hasOpened = false

  constructor(
    private readonly address: string,
    dial: (events: SocketEvents) => Socket,
    private readonly onEnd: () => void,
  ) {
    let settle = () => {}
    this.opening = new Promise((resolve) => {
      settle = resolve
    })
    this.ended.signal.addEventListener('abort', () => settle())
    this.socket = dial({
      onOpen: () => {
        this.hasOpened = true
        this.silence.restart(SILENCE_MS)
        settle()
      },
      onFrame: (bytes) => this.receive(bytes),
      onClose: (code, reason) => this.end(new LinkError(address, closure(code, reason))),
      onError: (message) => this.end(new LinkError(address, message)),
    })
    this.silence.restart(this.socket.openingMs)
  }

  async *call(
    { path, metadata, timeoutMs, signal, onAnswer, onDelivered }: CallSettings,
    requests: AsyncIterable<Uint8Array>,
  ): AsyncGenerator<Uint8Array, void> {
    const number = ++this.lastNumber
    const flow = new Flow(number, (frame) => this.transmit(frame), MAX_MESSAGE_BYTES)
    const call: OpenCall = { flow, deliveries: new Deliveries(onDelivered), onAnswer }
    let isOpen = false
    const leave = (reason?: unknown) => {
      flow.abort(reason)
      if (!this.calls.delete(number)) return
      if (isOpen && !call.ending) this.transmit({ kind: 'cancel', call: number })
      this.release()
    }
    const cancel = () => leave(signal.reason)
    const sendAll = async () => {
      for await (const bytes of requests) {
        if (call.ending) return
        await flow.send(bytes)
        call.deliveries.expect()
        // Sending a whole window at one go would stall a page.
        await nextTurn()
      }
      if (this.calls.has(number) && !call.ending) this.transmit({ kind: 'finish', call: number })
    }
    // A server that has hung would not keep the deadline itself.
    const late = () => leave(new VeilError('DEADLINE_EXCEEDED', 'The call passed its deadline.'))
    let deadline: ReturnType<typeof setTimeout> | undefined
    this.calls.set(number, call)
    this.socket.hold(true)
    signal.addEventListener('abort', cancel)
    try {
      await abortable(this.opening, signal)
      if (this.calls.has(number)) {
        this.transmit({ kind: 'open', call: number, opening: { path, metadata, timeoutMs } })
        isOpen = true
        if (timeoutMs) deadline = setTimeout(late, timeoutMs)
        sendAll().catch(leave)
      }
      for (let bytes = await flow.receive(); bytes; bytes = await flow.receive()) yield bytes
      if (call.ending?.code) throw this.errorOf(call.ending)
    } finally {
      signal.removeEventListener('abort', cancel)
      clearTimeout(deadline)
      leave()
    }
  }

  close(): void {
    this.end(new VeilError('CANCELLED', 'The client is closed.'))
  }

  private unopened(): LinkError {
    return new LinkError(this.address, `No connection opened in ${this.socket.openingMs / 1000} seconds.`)
  }

  /**
   * The error for a final status. CANCELLED counts as a lost link, since a server cancels its calls at the end of a
   * drain.
   */
  private errorOf(ending: CallStatus): VeilError {
    const error = fromStatus(ending)
    if (error instanceof FinalError) return error
    const wasCut = error.code === 'CANCELLED' || error.code === 'UNAVAILABLE'
    return wasCut ? new LinkError(this.address, error.message) : error
  }

  private transmit(frame: SocketFrame): void {
    if (!this.ended.signal.aborted) this.socket.send(encodeFrame(frame))
  }

  private receive(bytes: Uint8Array): void {
    if (this.ended.signal.aborted) return
    this.silence.restart(SILENCE_MS)
    let call: OpenCall | undefined
    try {
      const frame = decodeFrame(bytes)
      call = this.calls.get(frame.call)
      if (frame.kind === 'leaving') {
        this.takesCalls = false
        this.release()
      } else if (call && !call.ending) this.deliver(frame, call)
    } catch (error) {
      if (error instanceof FramingError) this.end(error)
      else call?.flow.abort(error)
    }
  }

  private deliver(frame: SocketFrame, call: OpenCall): void {
    call.onAnswer?.()
    if (frame.kind === 'status') {
      call.ending = frame.ending
      call.flow.finish()
      call.deliveries.confirm()
    } else if ('bytes' in frame || 'amount' in frame) {
      call.flow.accept(frame)
      if (frame.kind === 'credit') call.deliveries.confirmNext()
    } else {
      throw new FramingError(`a call was sent a ${frame.kind} frame`)
    }
  }

  private release(): void {
    if (this.calls.size > 0) return
    if (this.takesCalls) this.socket.hold(false)
    else this.close()
  }

  /** Ends the link and fails its calls. A call whose status has already come can still read its messages. */
  private end(reason: VeilError): void {
    if (this.ended.signal.aborted) return
    this.takesCalls = false
    this.ended.abort()
    this.silence.stop()
    this.socket.close()
    for (const { flow, ending } of this.calls.values()) if (!ending) flow.abort(reason)
    this.onEnd()
  }
}
