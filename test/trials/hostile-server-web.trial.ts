// The hostile server again over WebSocket, and then one that breaks the framing itself.

import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { WebSocketServer } from 'ws'
import { decodeFrame, encodeFrame, MAX_FRAME_BYTES, PIECE_BYTES } from '../../common/web/framing.js'

process.env.TEST_TRANSPORT = 'websocket'
await import('./hostile-server.trial.js')
const { newClient } = await import('../support/server.js')

const onCall = (kind, more = {}) => encodeFrame({ kind, call: 1, ...more })
const piece = onCall('piece', { bytes: new Uint8Array(PIECE_BYTES) })
const ending = (code) => onCall('status', { ending: { code, details: '', metadata: {} } })

test.each([
  ['text', ['hello'], 'BAD_RESPONSE'],
  ['a short frame', [Uint8Array.of(1)], 'BAD_RESPONSE'],
  ['a long frame', [new Uint8Array(MAX_FRAME_BYTES + 1)], 'UNAVAILABLE'],
  ["a client's frame", [onCall('finish')], 'BAD_RESPONSE'],
  ['credit that is not owed', [onCall('credit', { amount: 2 ** 31 })], 'BAD_RESPONSE'],
  ['a message without end', new Array(1000).fill(piece), 'RESOURCE_EXHAUSTED'],
  ['a status that is not JSON', [ending(0).subarray(0, 12)], 'BAD_RESPONSE'],
  ['a status that gRPC lacks', [ending(99)], 'INTERNAL'],
  ['success without an answer', [ending(0)], 'BAD_RESPONSE'],
])('a server that sends %s fails the call', async (_, messages, code) => {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 })
  onTestFinished(() => server.close())
  server.on('connection', (socket) =>
    socket.on('message', (data) => {
      if (decodeFrame(data).kind === 'finish') for (const message of messages) socket.send(message)
    }),
  )
  await once(server, 'listening')
  const client = await newClient(`ws://127.0.0.1:${server.address().port}`, { retrySeconds: 0 })
  await expect(client.describe('any')).rejects.toMatchObject({ name: 'VeilError', code })
})
