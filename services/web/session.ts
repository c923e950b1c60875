// One accepted WebSocket: its frames become calls.

import type { IncomingMessage } from 'node:http'
import type { Logger } from 'pino'
import type { WebSocket } from 'ws'
import { messageOf, VeilError } from '../../common/errors.js'
import { toStatus } from '../../common/node/status.js'
import { decodeFrame, FramingError, type Opening, type SocketFrame } from '../../common/web/framing.js'
import { CONNECTION_IDLE_MS } from '../limits/connections.js'
import { WebCall } from './call.js'
import { authContextOf, metadataOf } from './credentials.js'
import type { Routes } from './routes.js'
import { SocketWriter } from './socket-writer.js'

const GOING_AWAY = 1001
const PROTOCOL_ERROR = 1002

export interface SessionRules {
  readonly routes: Routes
  readonly mostCalls: number
  readonly log: Pick<Logger, 'debug'>
}

export class WebSession {
  private readonly writer: SocketWriter
  private readonly calls = new Map<number, WebCall>()
  private readonly idleTimer = setTimeout(() => this.calls.size || this.leave(), CONNECTION_IDLE_MS)
  private lastCall = 0
  private isLeaving = false

  constructor(
    private readonly socket: WebSocket,
    private readonly handshake: IncomingMessage,
    private readonly rules: SessionRules,
  ) {
    this.writer = new SocketWriter(socket)
    socket.on('message', (data: Buffer, isBinary) => {
      if (socket.readyState !== socket.OPEN) return
      try {
        if (!isBinary) throw new FramingError('a frame is text')
        this.accept(decodeFrame(data))
      } catch (error) {
        this.writer.close(PROTOCOL_ERROR, messageOf(error))
        this.abandon(error)
      }
    })
    // `ws` closes the socket after each of its errors.
    socket.on('error', (error) => this.abandon(error))
    socket.once('close', () => this.abandon())
  }

  /** Tells the client to make new calls elsewhere, and closes after the last one. */
  leave(): void {
    if (!this.isLeaving) this.writer.transmit({ kind: 'leaving', call: 0 })
    this.isLeaving = true
    if (this.calls.size === 0) this.writer.close(GOING_AWAY, 'Connect again.')
  }

  private accept(frame: SocketFrame): void {
    const call = this.calls.get(frame.call)
    if (frame.kind === 'open') this.open(frame.call, frame.opening)
    else if (frame.call > this.lastCall) throw new FramingError('a frame is for a call that was never opened')
    else if ('bytes' in frame || frame.kind === 'credit') call?.accept(frame)
    else if (frame.kind === 'finish') call?.finishRequests()
    else if (frame.kind === 'cancel') call?.close()
    else throw new FramingError(`only a server sends ${frame.kind}`)
  }

  private open(number: number, opening: Opening): void {
    if (number <= this.lastCall) throw new FramingError("a call's number is not above the last")
    this.lastCall = number
    try {
      this.start(number, opening)
    } catch (error) {
      const { code, details } = toStatus(error)
      this.writer.transmit({ kind: 'status', call: number, ending: { code, details, metadata: {} } })
    }
  }

  private start(number: number, { path, metadata, timeoutMs }: Opening): void {
    const { routes, mostCalls } = this.rules
    if (this.isLeaving) throw new VeilError('UNAVAILABLE', 'The server is closing this connection.')
    if (this.calls.size >= mostCalls) {
      throw new VeilError(
        'RESOURCE_EXHAUSTED',
        `The connection is at its limit of ${mostCalls} calls at once.`,
      )
    }
    const route = routes.find(path)
    if (!route) throw new VeilError('UNIMPLEMENTED', 'The server has no such method.')
    const call = new WebCall(number, this.writer, {
      method: route.method,
      metadata: metadataOf(this.handshake, metadata),
      authContext: authContextOf(this.handshake),
      timeoutMs,
    })
    this.calls.set(number, call)
    call.once('cancelled', () => {
      this.calls.delete(number)
      if (this.socket.readyState !== this.socket.OPEN) return
      if (this.isLeaving) this.leave()
      else this.idleTimer.refresh()
    })
    routes.serve(call, route)
  }

  private abandon(fault?: unknown): void {
    if (fault) this.rules.log.debug({ reason: messageOf(fault) }, 'WebSocket dropped')
    clearTimeout(this.idleTimer)
    for (const call of this.calls.values()) call.close()
  }
}
