// A WebSocket client without the SDK's help, which can break any rule of the framing.

import { once } from 'node:events'
import { status } from '@grpc/grpc-js'
import { WebSocket } from 'ws'
import { Flow } from '../../common/web/flow.js'
import { decodeFrame, encodeFrame, PIECE_BYTES, SUBPROTOCOL } from '../../common/web/framing.js'
import { atEnd } from './server.js'

/** A message's frames, for sending without regard to credit. */
export function framesOf(call, message) {
  const count = Math.max(1, Math.ceil(message.length / PIECE_BYTES))
  return Array.from({ length: count }, (_, index) => ({
    kind: index < count - 1 ? 'piece' : 'message',
    call,
    bytes: message.subarray(index * PIECE_BYTES, (index + 1) * PIECE_BYTES),
  }))
}

/** Rejects, with the HTTP status in its message, if the handshake is refused. `options` are those of `ws`. */
export async function openSocket(url, { protocols = [SUBPROTOCOL], ...options } = {}) {
  const socket = new WebSocket(url, protocols, options)
  atEnd(() => socket.terminate())
  const closed = new Promise((resolve) => socket.once('close', resolve))
  const frames = []
  const calls = new Map()
  const transmit = (frame) => socket.send(encodeFrame(frame))
  socket.on('error', () => {})
  socket.on('message', (data) => {
    const frame = decodeFrame(data)
    frames.push({ kind: frame.kind, call: frame.call })
    calls.get(frame.call)?.(frame)
  })
  await once(socket, 'open')

  /** `ended` gives the status, with its code by name. Responses wait, without credit, until `receive` takes them. */
  function open(method, { token = undefined, metadata = {}, timeoutMs = undefined } = {}) {
    const call = calls.size + 1
    const flow = new Flow(call, transmit, Number.POSITIVE_INFINITY)
    const ended = new Promise((resolve) => {
      function end(ending) {
        flow.finish()
        resolve(ending)
      }
      closed.then((closeCode) => end({ code: 'CLOSED', closeCode }))
      calls.set(call, (frame) =>
        frame.ending ? end({ ...frame.ending, code: status[frame.ending.code] }) : flow.accept(frame),
      )
    })
    const bearer = token && { authorization: `Bearer ${token}` }
    transmit({
      kind: 'open',
      call,
      opening: { path: method.path, metadata: { ...metadata, ...bearer }, timeoutMs },
    })
    return {
      call,
      ended,
      send: (request) =>
        flow.send(request instanceof Uint8Array ? request : method.requestSerialize(request)),
      finish: () => transmit({ kind: 'finish', call }),
      cancel: () => transmit({ kind: 'cancel', call }),
      async receive() {
        const bytes = await flow.receive()
        return bytes && method.responseDeserialize(Buffer.from(bytes))
      },
    }
  }

  /** One whole call: its status, and its `responses`. */
  async function ask(method, requests, options = {}) {
    const { send, finish, receive, ended } = open(method, options)
    async function sendAll() {
      for (const request of requests) await send(request)
      finish()
    }
    sendAll()
    const responses = []
    for (let response = await receive(); response; response = await receive()) responses.push(response)
    return { ...(await ended), responses }
  }

  return { socket, closed, frames, transmit, open, ask }
}
