// The port for browsers, through a client that keeps to the framing only when it likes. The `access-web` trial runs the
// tests of identity over it, through the SDK.

import { once } from 'node:events'
import { connect as connectTcp } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { CspsInference, Models } from '../../common/grpc/contract.js'
import { WINDOW_BYTES } from '../../common/web/flow.js'
import { encodeFrame, MAX_FRAME_BYTES, PIECE_BYTES } from '../../common/web/framing.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { eventually, newFolder, runVeil, startServer, tokensFor, webFor } from '../support/server.js'
import { framesOf, openSocket } from '../support/web.js'

const PAGE = 'https://app.example'
const wide = doublingModel('wide', { shape: [1, 250, 250] })
const models = saveCspsModels(newFolder(), wide)
const start = (...flags) => startServer(models, { flags: [...webFor(), ...flags] })
const [server, impatient] = await Promise.all([
  startServer(models, {
    flags: tokensFor('a'),
    env: {
      VEIL_WEB_LISTEN: '127.0.0.1:0',
      VEIL_WEB_ORIGIN: 'HTTPS://App.example:443/, capacitor://localhost',
    },
  }),
  start('--idle-seconds', '0.5', '--streams', '4', '--connections', '8'),
])
const urlOf = ({ webUrl }, rest = '') => `${webUrl}/${rest}`
const frame = { model: wide.ref, frames: [{ id: 1, tensor: new Uint8Array(2 * 250 * 250) }] }
const asA = { token: 'a' }
const describeModel = (client, options = asA) => client.ask(Models.DescribeModel, [{ name: 'wide' }], options)
const lineOf = ({ log }, id) => eventually(() => log.find(({ requestId }) => requestId === id))
const named = (id) => ({ ...asA, metadata: { 'x-request-id': id } })

describe('the handshake', () => {
  test.each([PAGE, 'capacitor://localhost', undefined])('lets in the origin %s', async (origin) => {
    const client = await openSocket(urlOf(server, 'any/path?keyset=00ff'), { origin })
    expect(await describeModel(client)).toMatchObject({
      code: 'OK',
      responses: [{ model: { name: 'wide' } }],
    })
  })

  test.each([`${PAGE}.evil.example`, `${PAGE}:8443`, 'http://app.example', 'null', `${PAGE}, ${PAGE}`])(
    'refuses the origin %s, and the log names it',
    async (origin) => {
      await expect(openSocket(urlOf(server), { origin })).rejects.toThrow(/403/)
      await eventually(() => server.log.some((line) => line.origin === origin))
    },
  )

  test('refuses every page when no origin is listed, a token in the URL, and another protocol', async () => {
    await expect(openSocket(urlOf(impatient), { origin: `http://${impatient.webAddress}` })).rejects.toThrow(
      /403/,
    )
    await expect(openSocket(urlOf(server, '?token=secret-in-url'))).rejects.toThrow(/400/)
    await expect(openSocket(urlOf(server), { protocols: ['veil.v2'] })).rejects.toThrow(/400/)
    expect(JSON.stringify(server.log)).not.toContain('secret-in-url')
  })

  test('tells plain HTTP only whether the server is ready', async () => {
    const statusOf = async (path) => (await fetch(`http://${server.webAddress}${path}`)).status
    expect([await statusOf('/readyz'), await statusOf('/'), await statusOf('/metrics')]).toEqual([
      200, 426, 426,
    ])
  })

  test.each([
    [['--web-origin', PAGE], '--web-origin needs --web-listen'],
    [webFor(`${PAGE}/page`), 'no path or wildcard'],
    [webFor('https://*.example'), 'no path or wildcard'],
  ])('is not set up by %j', async (flags, message) => {
    const { status, stderr } = await runVeil([
      'serve',
      '--models',
      models,
      '--listen',
      '127.0.0.1:0',
      ...flags,
    ])
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)])
  })

  test('on a port that is taken stops the server with a message', async () => {
    const ports = ['--listen', '127.0.0.1:0', '--web-listen', server.webAddress]
    const { status, stderr } = await runVeil([
      'serve',
      '--models',
      models,
      '--data-dir',
      newFolder(),
      ...ports,
    ])
    expect([status, stderr]).toEqual([1, expect.stringContaining(`Cannot listen on ${server.webAddress}`)])
  })
})

describe('a call', () => {
  test("is logged under its own id, beside a proxy's id for the socket", async () => {
    const client = await openSocket(urlOf(server), { headers: { 'x-request-id': 'socket' } })
    expect((await describeModel(client, named('mine'))).metadata).toEqual({ 'x-request-id': 'mine' })
    const line = { caller: 'token:a', code: 'OK', transport: 'websocket', proxyRequestId: 'socket' }
    expect(await lineOf(server, 'mine')).toMatchObject(line)
  })

  test("has its own token, or else the handshake's", async () => {
    const client = await openSocket(urlOf(server), { headers: { authorization: 'Bearer a' } })
    expect((await describeModel(client, {})).code).toBe('OK')
    expect((await describeModel(client, { token: 'b' })).code).toBe('UNAUTHENTICATED')
  })

  test('cannot pose as the mesh from inside a frame, where no proxy looks', async () => {
    const meshed = await start('--trust-mesh-identity')
    const forged = {
      metadata: { 'x-request-id': 'who', 'x-forwarded-client-cert': 'URI=spiffe://mesh/other' },
    }
    const headers = { 'x-forwarded-client-cert': 'URI=spiffe://mesh/app' }
    await describeModel(await openSocket(urlOf(meshed), { headers }), forged)
    expect((await lineOf(meshed, 'who')).caller).toBe('mesh:spiffe://mesh/app')
    expect((await describeModel(await openSocket(urlOf(meshed)), forged)).code).toBe('UNAUTHENTICATED')
  })

  test.each([
    ['an unknown method', { ...Models.DescribeModel, path: '/toString' }, [{}], asA, 'UNIMPLEMENTED'],
    ['no request', Models.DescribeModel, [], asA, 'UNIMPLEMENTED'],
    ['two requests', Models.DescribeModel, [{}, {}], asA, 'UNIMPLEMENTED'],
    ['a request that is not protobuf', Models.DescribeModel, [Uint8Array.of(255)], asA, 'INTERNAL'],
    ['such a request in a stream', CspsInference.Infer, [Uint8Array.of(255)], asA, 'INTERNAL'],
    ['a message past 1 MiB', CspsInference.Infer, [new Uint8Array(2 ** 20 + 1)], asA, 'RESOURCE_EXHAUSTED'],
    ['a token that no header could hold', Models.ListModels, [{}], { token: 'a\nb' }, 'INVALID_ARGUMENT'],
    ['a timeout of years', Models.ListModels, [{}], { ...asA, timeoutMs: 2 ** 40 }, 'OK'],
  ])('with %s ends alone', async (_, method, requests, options, code) => {
    const client = await openSocket(urlOf(server))
    expect((await client.ask(method, requests, options)).code).toBe(code)
    expect((await describeModel(client)).code).toBe('OK')
  })

  test('ends at its deadline, at its cancellation, and with its socket', async () => {
    const client = await openSocket(urlOf(server))
    const late = client.open(CspsInference.Infer, { ...named('late'), timeoutMs: 200 })
    client.open(CspsInference.Infer, named('dropped'))
    client.open(CspsInference.Infer, named('cancelled')).cancel()
    expect((await late.ended).code).toBe('DEADLINE_EXCEEDED')
    expect((await lineOf(server, 'cancelled')).code).toBe('CANCELLED')
    client.socket.terminate()
    expect((await lineOf(server, 'late')).code).toBe('DEADLINE_EXCEEDED')
    expect((await lineOf(server, 'dropped')).code).toBe('CANCELLED')
  })

  test('that is not read holds up its own requests and no other call, and then goes on', async () => {
    const client = await openSocket(urlOf(server))
    const stream = client.open(CspsInference.Infer, asA)
    const count = 200
    let sent = 0
    async function sendAll() {
      for (; sent < count; sent++) await stream.send(frame)
      stream.finish()
    }
    sendAll()
    const received = () => client.frames.filter(({ kind, call }) => kind === 'message' && call === 1).length
    const window = Math.ceil(WINDOW_BYTES / frame.frames[0].tensor.length)
    await eventually(() => received() === window && client.frames.at(-1).kind === 'beat')
    expect(sent).toBeLessThan(count / 2)
    expect((await describeModel(client)).code).toBe('OK')
    expect(received()).toBe(window)
    let replies = 0
    for (let next = await stream.receive(); next; next = await stream.receive())
      replies += next.replies.length
    expect([replies, (await stream.ended).code]).toEqual([count, 'OK'])
  })
})

describe('a socket is closed for', () => {
  const opening = { path: Models.DescribeModel.path, metadata: {} }
  const open = encodeFrame({ kind: 'open', call: 1, opening })
  const onCall = (kind, more = {}) => encodeFrame({ kind, call: 1, ...more })
  const empty = onCall('message', { bytes: new Uint8Array() })

  test.each([
    ['text', ['hello'], 1002],
    ['a short frame', [Uint8Array.of(1)], 1002],
    ['a long frame', [new Uint8Array(MAX_FRAME_BYTES + 1)], 1009],
    ['an unknown kind', [Uint8Array.of(99, 0, 0, 0, 0)], 1002],
    ["a server's frame", [open, onCall('leaving')], 1002],
    ['an opening that is not JSON', [open.subarray(0, 20)], 1002],
    ['a number used twice', [open, open], 1002],
    ['a call that was never opened', [empty], 1002],
    ['a short piece', [open, onCall('piece', { bytes: new Uint8Array(PIECE_BYTES - 1) })], 1002],
    ['credit that is not owed', [open, onCall('credit', { amount: 1 })], 1002],
  ])('%s', async (_, messages, code) => {
    const { socket, closed } = await openSocket(urlOf(server))
    for (const message of messages) socket.send(message)
    expect(await closed).toBe(code)
  })

  test('sending without credit', async () => {
    const client = await openSocket(urlOf(server))
    const { call } = client.open(CspsInference.Infer, named('flood'))
    client.socket.removeAllListeners('message')
    const bytes = CspsInference.Infer.requestSerialize(frame)
    for (let count = 0; count < 200; count++) framesOf(call, bytes).forEach(client.transmit)
    expect(await client.closed).toBe(1002)
    expect((await lineOf(server, 'flood')).code).toBe('CANCELLED')
  })
})

describe('an impatient server', () => {
  test('ends a call whose request never comes, and one whose caller does not read', async () => {
    const client = await openSocket(urlOf(impatient))
    const stream = client.open(CspsInference.Infer, named('unread'))
    for (let count = 0; count < 100; count++) stream.send(frame)
    expect((await client.open(Models.DescribeModel).ended).code).toBe('RESOURCE_EXHAUSTED')
    expect((await stream.ended).code).toBe('RESOURCE_EXHAUSTED')
    expect((await lineOf(impatient, 'unread')).reason).toMatch(/read too little/)
  })

  test('bounds the calls of one socket, and the requests of all that have not arrived', async () => {
    const [first, second] = [await openSocket(urlOf(impatient)), await openSocket(urlOf(impatient))]
    const calls = Array.from({ length: 4 + 100 + 1 }, () => first.open(Models.DescribeModel))
    expect((await calls.at(-1).ended).details).toMatch(/limit of 104 calls/)
    expect((await describeModel(second)).code).toBe('OK')
    await calls[0].ended
  })

  test.each(['', 'GET / HTTP/1.1\r\n'])('drops a connection that stops after %j', async (words) => {
    const [host, port] = impatient.webAddress.split(':')
    const socket = connectTcp(Number(port), host).resume()
    socket.write(words)
    expect(await once(socket, 'close')).toEqual([false])
  })

  test('closes connections past its limit', async () => {
    const attempts = await Promise.allSettled(Array.from({ length: 9 }, () => openSocket(urlOf(impatient))))
    expect(attempts.map(({ status }) => status)).toContain('rejected')
  })
})

describe('a server that is stopping', () => {
  test('finishes the calls that it has, refuses new ones, and waits for no idle or dead socket', async () => {
    const stopping = await start()
    const [busy, idle, dead] = await Promise.all([1, 2, 3].map(() => openSocket(urlOf(stopping))))
    dead.socket.pause()
    const [unary, stream] = [busy.open(Models.DescribeModel), busy.open(CspsInference.Infer)]
    await stream.send(frame)
    await stream.receive()
    const stopped = stopping.stop()
    expect(await idle.closed).toBe(1001)
    expect((await stream.ended).code).toBe('UNAVAILABLE')
    expect(busy.frames).toContainEqual({ kind: 'leaving', call: 0 })
    expect((await describeModel(busy)).code).toBe('UNAVAILABLE')
    await sleep(2500)
    await unary.send({ name: 'wide' })
    unary.finish()
    expect([(await unary.ended).code, await busy.closed]).toEqual(['OK', 1001])
    await stopped
    expect(stopping.log.filter(({ msg }) => /cut off/.test(msg))).toEqual([])
  })

  test('cuts off the calls that outlast the drain', async () => {
    const stopping = await start('--drain-seconds', '0.2')
    const client = await openSocket(urlOf(stopping))
    const call = client.open(Models.DescribeModel)
    await describeModel(client)
    await stopping.stop()
    expect(await call.ended).toEqual({ code: 'CLOSED', closeCode: 1006 })
  })
})
