// Which connections have TLS. Nothing here connects beyond loopback: the rule is asked, or refuses before it dials.

import { Command } from 'commander'
import { afterEach, expect, test, vi } from 'vitest'
import { addClientFlags, connectOptionsOf } from '../../cli/client.js'
import { openTransport as openInBrowser } from '../../sdk/browser/transport.js'
import { proxyFor, tlsFor } from '../../sdk/node/target.js'
import { openTransport } from '../../sdk/node/transport.js'

afterEach(() => vi.unstubAllEnvs())

const LOCAL = ['localhost', 'LOCALHOST', '127.0.0.1', '127.8.9.10', '[::1]', '[0:0:0:0:0:0:0:1]', '0.0.0.0']
const REMOTE = [
  'veil.test',
  '192.0.2.1',
  '[2001:db8::1]',
  'localhost.test',
  '127.0.0.1.test',
  'app.localhost',
]

test('gRPC has TLS beyond this machine, unless it is turned off', () => {
  const local = [...LOCAL.map((host) => `${host}:1`), 'dns:///localhost:1', 'unix:/run/veil.sock']
  const remote = [
    ...REMOTE.map((host) => `${host}:1`),
    ...['veil.test', 'dns:///veil.test:1', '127.0.0.256:1', 'ipv4:127.0.0.1:1,192.0.2.1:1'],
  ]
  for (const unset of [undefined, null]) {
    expect([...local, ...remote].filter((address) => tlsFor(address, unset))).toEqual(remote)
  }
  expect(remote.filter((address) => tlsFor(address, false))).toEqual([])
  expect(local.filter((address) => tlsFor(address, true))).toEqual(local)
})

test.each([
  ['Node', openTransport],
  ['a browser', openInBrowser],
])('%s refuses ws:// beyond this machine, unless TLS is turned off', (_, open) => {
  for (const host of LOCAL) open(`ws://${host}:1`)
  for (const host of REMOTE) {
    expect(() => open(`WS://${host}:1`)).toThrow(/not encrypted.*wss:\/\/.*tls: false/)
    open(`ws://${host}:1`, false)
    open(`wss://${host}:1`)
  }
})

test('a command leaves the choice to the SDK unless a flag makes it', async () => {
  const tlsOf = async (...flags) =>
    (await connectOptionsOf(addClientFlags(new Command()).parse(flags, { from: 'user' }).opts())).tls
  expect([await tlsOf(), await tlsOf('--tls'), await tlsOf('--no-tls')]).toEqual([undefined, true, false])
  expect(await tlsOf('--tls-server-name', 'veil.test')).toEqual({ serverName: 'veil.test' })
  await expect(tlsOf('--no-tls', '--tls-server-name', 'veil.test')).rejects.toThrow(/cannot go with/)
})

test('a command passes on its floor for certificates', async () => {
  const flags = ['--max-alpha', '0.05', '--min-radius', '0.3']
  const parsed = addClientFlags(new Command()).parse(flags, { from: 'user' }).opts()
  expect(await connectOptionsOf(parsed)).toMatchObject({ maxAlpha: 0.05, minRadius: 0.3 })
})

test("a WebSocket's proxy keeps its password, and no_proxy passes it by", () => {
  for (const name of ['grpc_proxy', 'no_grpc_proxy']) vi.stubEnv(name, '')
  vi.stubEnv('https_proxy', 'http://user:p%40ss%3A%25@127.0.0.1:1')
  vi.stubEnv('no_proxy', 'inside.test')
  expect(proxyFor(new URL('wss://veil.test')).href).toBe('http://user:p%40ss%3A%25@127.0.0.1:1/')
  expect(proxyFor(new URL('wss://veil.inside.test'))).toBeUndefined()
})
