// Clients that abuse the WebSocket port: floods, false credit and damaged conversations.

import { setImmediate as breathe, setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { CspsInference, Models } from '../../common/grpc/contract.js'
import { costOf } from '../../common/web/flow.js'
import { encodeFrame, PIECE_BYTES } from '../../common/web/framing.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { eventually, newFolder, startServer, tokensFor, webFor } from '../support/server.js'
import { framesOf, openSocket } from '../support/web.js'
import { damagedConversation } from './support/conversations.js'
import { isShort, report, seeded, usageOf } from './support/trial.js'

const CONVERSATIONS = isShort ? 300 : 20_000
/** Garbage that is not yet collected counts too. */
const GROWTH_CAP_MB = 220

const wide = doublingModel('wide', { shape: [3, 84, 84] })
const models = saveCspsModels(newFolder(), wide)
const request = { model: wide.ref, frames: [{ id: 1, tensor: new Uint8Array(2 * 3 * 84 * 84) }] }

/** `abuse` gets a way to open sockets. An honest caller must be served during and after it. */
async function underAbuse(abuse, ...flags) {
  const server = await startServer(models, {
    flags: [...webFor(), ...tokensFor('honest', 'hostile'), ...flags],
  })
  const open = () => openSocket(server.webUrl)
  const honest = await open()
  const serveHonest = () => honest.ask(CspsInference.Infer, [request], { token: 'honest' })
  await serveHonest()
  const before = usageOf(server.pid)
  const figures = await abuse(open, server)
  const { code } = await serveHonest()
  const grownMb = usageOf(server.pid).mb - before.mb
  report({ ...figures, "growth of the server's memory, MB": grownMb })
  expect(code).toBe('OK')
  expect(grownMb).toBeLessThan(GROWTH_CAP_MB)
  expect(server.log.filter(({ level }) => !(level < 50))).toEqual([])
  await server.stop('SIGKILL')
}

/** Sends `next` until the server stops reading, drops the socket, or has been sent `most`. Gives the count. */
async function flood({ socket }, most, next) {
  let count = 0
  while (count < most && socket.readyState === socket.OPEN) {
    for (const end = count + 100; count < end; ) next(++count)
    const isTaken = await new Promise((resolve) => {
      setTimeout(resolve, 2000, false).unref()
      socket.ping((error) => resolve(!error))
    })
    if (!isTaken) break
    await breathe()
  }
  return count
}

test('a stranger that opens calls and never reads their refusals is no longer read', () =>
  underAbuse(async (open) => {
    const client = await open()
    client.socket.pause()
    const opening = { path: '/none', metadata: {} }
    const count = await flood(client, 2e6, (call) => client.transmit({ kind: 'open', call, opening }))
    expect(count).toBeLessThan(2e6)
    return { 'calls sent until the server stopped reading': count }
  }))

test('a stranger that pings and never reads is dropped', () =>
  underAbuse(async (open) => {
    const client = await open()
    client.socket.pause()
    const pings = await flood(client, 500_000, () => client.socket.ping(Buffer.alloc(125)))
    // A paused socket may not notice its end.
    client.socket.resume()
    await eventually(() => client.socket.readyState === client.socket.CLOSED)
    expect(await client.closed, 'ended without a close frame').toBe(1006)
    return { pings }
  }))

test('a caller that gives credit for replies that it never reads is cut off', () =>
  underAbuse(
    async (open, server) => {
      const client = await open()
      const { call } = client.open(CspsInference.Infer, { token: 'hostile' })
      client.socket.removeAllListeners('message').pause()
      const bytes = CspsInference.Infer.requestSerialize(request)
      const amount = costOf(CspsInference.Infer.responseSerialize({ replies: request.frames }))
      const ended = () => server.log.find(({ caller }) => caller === 'token:hostile')
      let count = 0
      // Each reply is credited well after it was made, so that the credit is owed.
      while (!ended()) {
        for (const frame of framesOf(call, bytes)) client.transmit(frame)
        if (++count > 20) client.transmit({ kind: 'credit', call, amount })
        await sleep(10)
      }
      expect(ended().frames * bytes.length).toBeLessThan(50e6)
      return { 'frames that it was answered': ended().frames }
    },
    ...['--idle-seconds', '3'],
  ))

test('strangers that never finish their requests hold a bounded number of them', () =>
  underAbuse(
    async (open) => {
      const piece = new Uint8Array(PIECE_BYTES)
      let reset = 0
      for (let sockets = 0; sockets < 10; sockets++) {
        const client = await open()
        for (let calls = 0; calls < 100; calls++) {
          const { call, ended } = client.open(Models.DescribeModel)
          ended.then(() => reset++)
          for (let pieces = 0; pieces < 16; pieces++) client.transmit({ kind: 'piece', call, bytes: piece })
        }
        await eventually(() => client.socket.bufferedAmount === 0)
      }
      await eventually(() => reset >= 1000 - 108)
      return { 'MB sent': (1000 * 16 * PIECE_BYTES) / 1e6, 'calls reset of 1000': reset }
    },
    ...['--streams', '8'],
  ))

test('damaged conversations end in a status or a closed socket', () =>
  underAbuse(
    async (open, server) => {
      const random = seeded()
      const closes = {}
      const sound = [
        [Models.DescribeModel, { name: 'wide' }],
        [Models.ListModels, {}],
        [CspsInference.Infer, request, request],
      ]
      for (let count = 0; count < CONVERSATIONS; count++) {
        const { socket, closed } = await open()
        for (const bytes of damagedConversation(sound, 'hostile', random)) socket.send(bytes)
        // The server reads in order, so it has met all the damage when it answers this or closes.
        const last = 2 ** 32 - 1
        socket
          .removeAllListeners('message')
          .on('message', (data) => data.readUInt32BE(1) === last && socket.close(1000))
        socket.send(encodeFrame({ kind: 'open', call: last, opening: { path: '/none', metadata: {} } }))
        const outcome = `sockets closed with ${await closed}`
        closes[outcome] = (closes[outcome] ?? 0) + 1
      }
      await eventually(async () => (await server.metric('veil_open_streams')) === 0)
      expect(closes).not.toHaveProperty('sockets closed with 1006')
      return closes
    },
    ...['--metrics-listen', '127.0.0.1:0', '--caller-rate', '1e6'],
  ))
