// What lies between a client and a server: proxies, gateways, addresses and slow links.

import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { connect as connectHttp2, createServer as createHttp2Server } from 'node:http2'
import { connect as connectTcp } from 'node:net'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { pino } from 'pino'
import { describe, expect, test, vi } from 'vitest'
import { VeilError } from '../../common/errors.js'
import { PhoenixInference } from '../../common/grpc/contract.js'
import { CHUNK_BYTES } from '../../common/grpc/streams.js'
import { Connection } from '../../sdk/connection.js'
import { Calls } from '../../services/calls.js'
import { Admission } from '../../services/limits/admission.js'
import { Health } from '../../services/operations/health.js'
import { DEFAULT_SETTINGS } from '../../services/settings.js'
import { createTransport, listen } from '../../services/transport.js'
import { newAuthority } from '../support/certificates.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { atEnd, eventually, newClient, newFolder, runVeil, startServer, webFor } from '../support/server.js'

const fast = doublingModel('fast')
const models = saveCspsModels(newFolder(), fast)
const server = await startServer(models, { flags: webFor() })
const [, port] = server.grpcAddress.split(':')
const [, webPort] = server.webAddress.split(':')

async function onLoopback(listener) {
  await once(listener.listen(0, '127.0.0.1'), 'listening')
  atEnd(() => void listener.close())
  return `127.0.0.1:${listener.address().port}`
}

/** The variables for a proxy that takes every host for this machine, and notes in `asked` what it was asked for. */
async function proxyToLoopback(variable, asked = []) {
  const proxy = createServer().on('connect', ({ url }, near) => {
    asked.push(url)
    const far = connectTcp(Number(url.split(':')[1]), '127.0.0.1')
    for (const socket of [near, far]) socket.on('error', () => {})
    near.write('HTTP/1.1 200 OK\r\n\r\n')
    near.pipe(far).pipe(near)
  })
  const unset = { grpc_proxy: '', https_proxy: '', no_proxy: '', no_grpc_proxy: '' }
  return { ...unset, [variable]: `http://${await onLoopback(proxy)}` }
}

test.each(['http_proxy', 'https_proxy'])('%s is used for every host but this one', async (variable) => {
  const asked = []
  const env = await proxyToLoopback(variable, asked)
  const addresses = [
    ...['127.0.0.1', 'dns:///localhost', 'veil.test'].map((host) => `${host}:${port}`),
    ...['127.0.0.1', 'veil.test'].map((host) => `ws://${host}:${webPort}`),
  ]
  for (const address of addresses) {
    expect((await runVeil(['models', '--server', address, '--no-tls'], env)).stdout).toContain('fast')
  }
  expect(asked).toEqual([`veil.test:${port}`, `veil.test:${webPort}`])
})

test('a command that reaches a plain server beyond this machine sends it no call, and says why', async () => {
  const flags = ['--server', `veil.test:${port}`, '--retry-seconds', '0']
  const { status, stderr } = await runVeil(['models', ...flags], await proxyToLoopback('https_proxy'))
  expect([status, stderr]).toEqual([1, expect.stringMatching(/does not speak TLS.*--no-tls/)])
})

describe('TLS to an IP address', () => {
  const authority = newAuthority('addresses')
  const folder = newFolder()
  function file(name, content) {
    writeFileSync(join(folder, name), content)
    return join(folder, name)
  }

  async function listModels(altNames, ...flags) {
    const { cert, key } = authority.issue('server', altNames)
    const { address } = await startServer(models, {
      flags: ['--tls-cert', file('cert.pem', cert), '--tls-key', file('key.pem', key)],
    })
    const trust = ['--tls-ca', file('ca.pem', authority.ca), '--retry-seconds', '0']
    return runVeil(['models', '--server', address, ...trust, ...flags])
  }

  // Node 20 warns of an address as the server's name, and Node 26 refuses it.
  test.each([
    ['IP:127.0.0.1', []],
    ['IP:127.0.0.9', ['--tls-server-name', '127.0.0.9']],
  ])('takes a certificate for %s, without a warning', async (altNames, flags) => {
    expect(await listModels(altNames, ...flags)).toMatchObject({ status: 0, stderr: '' })
  })

  test('is used for another host without being asked for, and through a proxy', async () => {
    const { cert, key } = authority.issue('server', 'DNS:veil.test')
    const secure = await startServer(models, {
      flags: ['--tls-cert', file('cert.pem', cert), '--tls-key', file('key.pem', key), ...webFor()],
    })
    const env = {
      ...(await proxyToLoopback('https_proxy')),
      NODE_EXTRA_CA_CERTS: file('ca.pem', authority.ca),
      // It would replace Node's roots.
      GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: '',
    }
    for (const address of [secure.grpcAddress, secure.webUrl]) {
      const flags = ['--server', address.replace('127.0.0.1', 'veil.test')]
      expect(await runVeil(['models', ...flags], env)).toMatchObject({ status: 0, stderr: '' })
    }
  })

  test('refuses a certificate for anything else', async () => {
    const { status, stderr } = await listModels('IP:127.0.0.9,DNS:ip-address.invalid')
    expect([status, stderr]).toEqual([1, expect.stringContaining("127.0.0.1 is not in the cert's list")])
  })
})

test("a gateway's own request id is logged beside the one that the SDK reports", async () => {
  const upstream = connectHttp2(`http://${server.address}`).on('error', () => {})
  atEnd(() => upstream.destroy())
  const gateway = createHttp2Server().on('stream', (near, headers) => {
    const far = upstream.request({ ...headers, 'x-request-id': 'from-gateway' })
    const trailers = {}
    for (const stream of [near, far]) stream.on('error', () => {})
    far.on('trailers', (received) => Object.assign(trailers, received))
    far.on('response', (response) => {
      near.respond(response, { waitForTrailers: true })
      far.pipe(near).on('wantTrailers', () => near.sendTrailers(trailers))
    })
    near.pipe(far)
  })
  const client = await newClient(await onLoopback(gateway))
  const { requestId } = await (await client.csps('fast', { head: fast.head })).predict(fast.input(1))
  const line = await eventually(() => server.log.find(({ frames }) => frames))
  expect(line).toMatchObject({ requestId: requestId.split('.')[0], proxyRequestId: 'from-gateway' })
})

describe('a call', () => {
  /** The real transport and call handling, around one handler. */
  async function serve(handler, idleSeconds = 30) {
    const settings = { ...DEFAULT_SETTINGS, idleSeconds }
    const rules = { identify: () => ({ name: 'caller' }), admission: new Admission(settings), observers: [] }
    const calls = new Calls(pino({ level: 'silent' }), { ...rules, idleMs: idleSeconds * 1000 })
    const transport = createTransport(settings)
    new Health(transport, calls.faults).setReady(true)
    transport.addService(PhoenixInference, { Predict: calls.duplex(handler) })
    atEnd(() => transport.forceShutdown())
    return listen(transport, '127.0.0.1:0')
  }

  function open(address, more = {}) {
    const session = connectHttp2(`http://${address}`).on('error', () => {})
    atEnd(() => session.destroy())
    const headers = { 'content-type': 'application/grpc', te: 'trailers', 'x-request-id': 'mine' }
    return session.request({ ':method': 'POST', ':path': PhoenixInference.Predict.path, ...headers, ...more })
  }

  /** What a proxy judges by. */
  async function responseHeaders(address) {
    const stream = open(address).end(Buffer.alloc(5))
    const [headers] = await once(stream, 'response')
    await once(stream.resume(), 'close')
    expect(headers['x-request-id']).toBe('mine')
    return headers['grpc-status']
  }

  test.each([
    ['UNAVAILABLE', '14'],
    ['INTERNAL', '13'],
    ['DATA_LOSS', undefined],
  ])("shows %s in its headers only if that is the server's fault", async (code, shown) => {
    const address = await serve(async (requests) => {
      await requests.next()
      throw new VeilError(code, 'It failed.')
    })
    expect(await responseHeaders(address)).toBe(shown)
  })

  const CHECK = { ':path': '/grpc.health.v1.Health/Check' }
  test.each([
    ['an unknown method', { ':path': '/absent/Absent' }, [0, 0, 0, 0, 0], '12'],
    ['an unknown encoding', { 'grpc-encoding': 'absent' }, [1, 0, 0, 0, 1, 0], '12'],
    ['no message', CHECK, [], '12'],
    ['a damaged message', CHECK, [0, 0, 0, 0, 1, 255], '13'],
    ['a deadline that passes', { ...CHECK, 'grpc-timeout': '1m' }, undefined, '4'],
  ])('with %s is refused in its trailers, which count against no replica', async (_, more, body, code) => {
    const stream = open(await serve((requests) => requests.next()), more)
    if (body) stream.end(Buffer.from(body))
    const trailers = once(stream.resume(), 'trailers')
    expect((await once(stream, 'response'))[0]).not.toHaveProperty('grpc-status')
    expect((await trailers)[0]['grpc-status']).toBe(code)
  })

  test('holds back its progress on a replica that keeps failing, until one succeeds', async () => {
    const fails = [true, true, true, true, true, false, true]
    const address = await serve(async (_, send) => {
      await send({ progress: { stage: 'queued' } })
      if (fails.shift()) throw new VeilError('UNAVAILABLE', 'The worker died.')
    })
    const shown = []
    while (fails.length > 0) shown.push(await responseHeaders(address))
    expect(shown).toEqual([undefined, undefined, undefined, '14', '14', undefined, undefined])
  })

  test("fails clients' link checks, though not a prober's, only while the replica keeps failing", async () => {
    const fails = [true, true, true, true, false]
    const address = await serve(async () => {
      if (fails.shift()) throw new VeilError('UNAVAILABLE', 'The key store is unavailable.')
    })
    async function check(more = { 'veil-request-id': 'mine' }) {
      const stream = open(address, { ':path': '/grpc.health.v1.Health/Check', ...more }).end(Buffer.alloc(5))
      const [headers] = await once(stream.resume(), 'response')
      return headers['grpc-status']
    }
    const checkAfterCall = () => responseHeaders(address).then(() => check())
    expect([await checkAfterCall(), await checkAfterCall()]).toEqual([undefined, undefined])
    expect([await checkAfterCall(), await check({})]).toEqual(['14', undefined])

    const now = performance.now.bind(performance)
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 10_000)
    expect(await check().finally(() => clock.mockRestore())).toBeUndefined()
    expect([await checkAfterCall(), await checkAfterCall()]).toEqual(['14', undefined])
  })

  test('still tells the SDK what has arrived while the replica keeps failing', async () => {
    let failures = 3
    const address = await serve(async (requests) => {
      if (failures-- > 0) throw new VeilError('UNAVAILABLE', 'The key store is unavailable.')
      for await (const _ of requests);
    })
    while (failures > 0) await responseHeaders(address)
    const connection = new Connection(address, {})
    atEnd(() => connection.close())
    const traffic = { bytesSent: 0, bytesReceived: 0 }
    async function* requests() {
      yield { chunk: new Uint8Array(CHUNK_BYTES) }
      await eventually(() => traffic.bytesSent > 0)
    }
    await connection.stream(PhoenixInference.Predict, requests(), { traffic }).next()
    expect(traffic.bytesSent).toBeGreaterThan(CHUNK_BYTES)
  })

  test('gives its headers to a caller that waits for them before it sends', async () => {
    const stream = open(await serve((requests) => requests.next()))
    await once(stream, 'response')
    const [trailers] = await once(stream.end(Buffer.alloc(5)).resume(), 'trailers')
    expect(trailers['grpc-status']).toBe('0')
  })

  test('gives its failure while a response is still leaving and a request is still awaited', async () => {
    const address = await serve(async (requests, send) => {
      await requests.next()
      requests.next().catch(() => {})
      await send({ chunk: new Uint8Array(8) })
      throw new VeilError('UNAVAILABLE', 'The server is stopping.')
    }, 2)
    const stream = open(address)
    stream.write(Buffer.alloc(5))
    const [trailers] = await once(stream.resume(), 'trailers')
    stream.end()
    expect(trailers['grpc-status']).toBe('14')
  })

  test('waits for a reader that is slow and steady, however much is queued', async () => {
    const [count, chunk] = [24, new Uint8Array(2 ** 16)]
    const address = await serve(async (_, send) => {
      for (let sent = 0; sent < count; sent++) await send({ chunk })
    }, 2)
    const stream = open(address).end(Buffer.alloc(5))
    const trailers = once(stream, 'trailers')
    // The queue of 16 messages takes twice the idle limit to empty.
    for await (const { length } of stream) await sleep((250 * length) / chunk.length)
    expect((await trailers)[0]['grpc-status']).toBe('0')
  })
})
