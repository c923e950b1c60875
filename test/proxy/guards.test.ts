// Whom the proxy answers, and its limits, in front of a scripted server.

import { gzipSync } from 'node:zlib'
import { status as grpcStatus } from '@grpc/grpc-js'
import { describe, expect, test } from 'vitest'
import { AccessGuard } from '../../proxy/guards.js'
import { startTestServer } from '../../testing/index.js'
import { newAuthority } from '../support/certificates.js'
import { startProxy, tensor } from '../support/inference.js'
import { scratchFolder } from '../support/scratch.js'
import { atEnd, eventually } from '../support/server.js'

const { write } = scratchFolder()
const spec = { scheme: 'phoenix', labels: ['a', 'b', 'c'], input: { shape: [2] } }
const server = await startTestServer({
  models: [
    { ...spec, name: 'pair' },
    { ...spec, name: 'tags', reveal: 'tags' },
    { ...spec, name: 'values', reveal: 'values' },
  ],
})
atEnd(() => server.close())
const proxy = await startProxy(server.address, ['--request-mb', '0.01', '--requests', '1'])
const INFER = '/v2/models/pair/infer'
const pairs = (count) => tensor('input', 'FP32', new Array(2 * count).fill(0), [count, 2])
const overGrpc = (count) => ({
  modelName: 'pair',
  inputs: [pairs(count)],
  rawInputContents: [Buffer.alloc(8 * count)],
})

const authority = newAuthority('callers')
const { cert, key } = authority.issue('proxy', 'DNS:localhost,DNS:proxy.test')
const tls = { listenCert: write('cert.pem', cert), listenKey: write('key.pem', key) }

describe('without TLS', () => {
  test.each([
    { host: 'rebound.test' },
    { host: 'localhost.test:80' },
    { origin: 'null' },
    { origin: `http://${proxy.httpAddress}` },
  ])('%o is refused on both ports', async (headers) => {
    const before = server.calls.length
    expect((await proxy.rest(INFER, { inputs: [pairs(1)] }, headers)).status).toBe(403)
    expect((await proxy.rest('/v2/health/live', undefined, headers)).status).toBe(403)
    const { host, ...metadata } = headers
    await expect(
      proxy.grpc('ModelInfer', overGrpc(1), metadata, host && { 'grpc.default_authority': host }),
    ).rejects.toMatchObject({ code: grpcStatus.PERMISSION_DENIED })
    expect(server.calls).toHaveLength(before)
  })

  test.each(['localhost:8000', '[::1]:8000', '127.0.0.1'])('%s is its own name', async (host) => {
    expect((await proxy.rest('/v2', undefined, { host })).json.name).toBe('veil-proxy')
  })
})

test('beyond loopback it needs both TLS and a token', async () => {
  for (const settings of [{}, tls, { listenToken: 'test-token' }])
    await expect(AccessGuard.open(settings, ['127.0.0.1:0', '0.0.0.0:0'])).rejects.toThrow(
      'sees plain inputs',
    )
  await expect(AccessGuard.open({ ...tls, listenToken: '' }, [])).rejects.toThrow('not empty')
  await expect(AccessGuard.open({ ...tls, listenKey: tls.listenCert }, [])).rejects.toThrow(
    'not a PEM certificate and its key',
  )
  expect((await AccessGuard.open({ ...tls, listenToken: 'test-token' }, ['0.0.0.0:0'])).tls).toEqual({
    cert,
    key,
  })
})

test("with TLS and a token it answers the token's holders, by its certificate's names", async () => {
  const flags = [
    '--listen-cert',
    tls.listenCert,
    '--listen-key',
    tls.listenKey,
    '--listen-token',
    'test-token',
  ]
  const { rest, grpc, log } = await startProxy(server.address, flags, { ca: authority.ca })
  const authorization = 'Bearer test-token'
  for (const headers of [{}, { authorization: 'Bearer wrong-token' }]) {
    expect((await rest('/v2/models/pair', undefined, headers)).status).toBe(401)
    await expect(grpc('ModelInfer', overGrpc(1), headers)).rejects.toMatchObject({
      code: grpcStatus.UNAUTHENTICATED,
    })
  }
  expect((await rest('/v2/health/live')).status).toBe(200)
  expect((await rest('/v2', undefined, { authorization, host: 'proxy.test:8000' })).status).toBe(200)
  expect((await rest('/v2', undefined, { authorization, host: 'other.test' })).status).toBe(403)
  expect((await grpc('ModelInfer', overGrpc(1), { authorization })).modelName).toBe('pair')
  expect(log.join()).not.toContain('-token')
})

test('a request past a limit is refused, however it is sent', async () => {
  const body = Buffer.from(JSON.stringify({ inputs: [pairs(100_000)] }))
  const answers = [
    await proxy.rest(INFER, body),
    await proxy.rest(INFER, body, { 'transfer-encoding': 'chunked' }),
    await proxy.rest(INFER, gzipSync(body), { 'content-encoding': 'gzip' }),
    await proxy.rest(INFER, { inputs: [tensor('input', 'FP32', [], [100_001, 2])] }),
  ]
  expect(answers.map(({ status }) => status)).toEqual([413, 413, 413, 413])
  await expect(proxy.grpc('ModelInfer', overGrpc(2000))).rejects.toMatchObject({
    code: grpcStatus.RESOURCE_EXHAUSTED,
  })
})

test('a request past --requests is told to come back, and a caller that leaves frees its place', async () => {
  server.model('pair').hang()
  const leaving = new AbortController()
  const body = JSON.stringify({ inputs: [pairs(1)] })
  const hung = fetch(`http://${proxy.httpAddress}${INFER}`, { method: 'POST', body, signal: leaving.signal })
  const call = await eventually(() => server.calls.find(({ method, code }) => method === 'Predict' && !code))
  expect(await proxy.rest(INFER, Buffer.from(body))).toMatchObject({
    status: 429,
    headers: { 'retry-after': '1' },
  })
  leaving.abort()
  await expect(hung).rejects.toThrow()
  expect(await eventually(() => call.code)).toBe('CANCELLED')
  server.model('pair').answer('a')
  expect((await proxy.infer('pair', pairs(1))).label).toEqual(['a'])
})

test('tags and values have a row each', async () => {
  server.model('tags').answer([1, -1, 2])
  server.model('values').answer([1.5, -2, 3])
  expect((await proxy.infer('tags', pairs(1))).labels).toEqual(['a', 'c', ''])
  expect((await proxy.infer('values', pairs(2))).values).toEqual([1.5, -2, 3, 1.5, -2, 3])
})

test('it stops on SIGTERM, though callers keep their connections open', async () => {
  await proxy.stop()
  expect(proxy.log.at(-1)).toContain('stopping')
})
