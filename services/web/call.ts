// One call that came over a WebSocket, in the shape that grpc-js gives a handler, so that no handler knows the difference.

import { Duplex } from 'node:stream'
import { type Metadata, type ServerMethodDefinition, type StatusObject, status } from '@grpc/grpc-js'
import { VeilError } from '../../common/errors.js'
import { MAX_MESSAGE_BYTES } from '../../common/grpc/contract.js'
import { toStatus } from '../../common/node/status.js'
import { Flow } from '../../common/web/flow.js'
import { type CreditFrame, type DataFrame, FramingError, type WebMetadata } from '../../common/web/framing.js'
import type { IncomingCall } from '../limits/paced-call.js'
import type { SocketWriter } from './socket-writer.js'

export interface CallSetup {
  readonly method: ServerMethodDefinition<unknown, unknown>
  readonly metadata: Metadata
  readonly authContext: ReturnType<IncomingCall['getAuthContext']>
  readonly timeoutMs?: number
}

/** The longest timer that Node supports. It fires a longer one at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1
/** A refusal may quote its caller, and must still fit a frame. */
const MAX_DETAILS_LENGTH = 2000

export class WebCall extends Duplex implements IncomingCall {
  readonly transport = 'websocket'
  readonly metadata: Metadata
  /** The only request of a method that takes one. */
  request?: unknown
  private readonly flow: Flow
  private readonly over = new AbortController()
  private readonly deadline: number
  private readonly deadlineTimer?: NodeJS.Timeout
  private readonly said: WebMetadata = {}
  private outcome: Pick<StatusObject, 'code' | 'details'> = { code: status.OK, details: 'OK' }

  constructor(
    private readonly number: number,
    private readonly writer: SocketWriter,
    private readonly setup: CallSetup,
  ) {
    super({ objectMode: true, readableHighWaterMark: 1, autoDestroy: false })
    const { metadata, timeoutMs = Number.POSITIVE_INFINITY } = setup
    this.metadata = metadata
    this.flow = new Flow(number, (frame) => writer.transmit(frame), MAX_MESSAGE_BYTES)
    this.deadline = Date.now() + timeoutMs
    if (timeoutMs <= LONGEST_TIMER_MS) {
      const expire = () => this.fail(new VeilError('DEADLINE_EXCEEDED', 'The call passed its deadline.'))
      this.deadlineTimer = setTimeout(expire, timeoutMs)
    }
    // An error event is how a handler tells grpc-js to end a stream with a failure, after what has been written.
    this.on('error', (failure: unknown) => {
      if (this.writableEnded) return
      this.adopt(failure as StatusObject)
      this.end()
    })
  }

  getPath = () => this.setup.method.path
  getDeadline = () => this.deadline
  getAuthContext = () => this.setup.authContext

  /** Keeps the headers, to send them with the status. No proxy reads a call's headers inside a WebSocket. */
  sendMetadata(headers: Metadata): void {
    Object.assign(this.said, headers.getMap())
  }

  reset(): void {
    this.fail(new VeilError('RESOURCE_EXHAUSTED', 'The server gave up waiting for the caller.'))
  }

  /** Ends the call now, ahead of any responses that wait. */
  fail(error: unknown): void {
    this.adopt(toStatus(error))
    this.sendStatus()
    this.close()
  }

  /** Takes a frame of this call. Throws only a FramingError, which ends the socket. */
  accept(frame: DataFrame | CreditFrame): void {
    try {
      this.flow.accept(frame)
    } catch (error) {
      if (error instanceof FramingError) throw error
      this.fail(error)
    }
  }

  finishRequests(): void {
    this.flow.finish()
  }

  /** As grpc-js does, this emits `cancelled` however the call ended. */
  close(): void {
    if (this.destroyed) return
    clearTimeout(this.deadlineTimer)
    this.over.abort()
    this.flow.abort(this.over.signal.reason)
    this.emit('cancelled')
    this.destroy()
  }

  /** Waits for the only request, and for the end of the requests. */
  async takeRequest(): Promise<void> {
    this.request = await this.receive()
    if (this.request === null || (await this.flow.receive())) {
      throw new VeilError('UNIMPLEMENTED', `${this.getPath()} takes exactly one request.`)
    }
  }

  override _read(): void {
    this.receive().then(
      (request) => this.push(request),
      (error) => this.fail(error),
    )
  }

  override _write(response: unknown, _: string, done: () => void): void {
    this.writer
      .room(this.over.signal)
      .then(() => this.flow.send(this.setup.method.responseSerialize(response)))
      .then(done, (error) => this.fail(error))
  }

  override _final(done: () => void): void {
    done()
    this.sendStatus(() => this.close())
  }

  private async receive(): Promise<unknown> {
    const bytes = await this.flow.receive()
    if (!bytes) return null
    try {
      return this.setup.method.requestDeserialize(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length))
    } catch {
      throw new VeilError('INTERNAL', `A request to ${this.getPath()} is not its protobuf message.`)
    }
  }

  private adopt({ code, details, metadata }: StatusObject): void {
    this.outcome = { code, details: details.slice(0, MAX_DETAILS_LENGTH) }
    this.sendMetadata(metadata)
  }

  private sendStatus(onLeft?: () => void): void {
    if (this.over.signal.aborted) return
    this.over.abort()
    const ending = { ...this.outcome, metadata: this.said }
    this.writer.transmit({ kind: 'status', call: this.number, ending }, onLeft)
  }
}
