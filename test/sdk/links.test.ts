// The SDK on bad links, over each transport. The cases mostly wait, so they run together.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'vitest'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { planCost } from '../../common/models/traffic.js'
import { scoresModel } from '../support/models.js'
import { startRelay } from '../support/relay.js'
import { modelsFolder, newClient, newFolder, runVeil, startServer, webFor } from '../support/server.js'
import { outcome } from '../support/wire.js'

const INPUT = [0, 1, 0, 0]
/** Past the silence at which a link is given up. */
const LONG_SECONDS = 12

const small = await scoresModel({ plans: ['one-round'] })
const { encryption } = small.description
const keyBytes = keySetBytes(encryption, encryption.keys)
const { bytesSent: inputBytes } = planCost(small.description)
const server = await startServer(await modelsFolder(small), { flags: webFor() })

describe.concurrent.each([
  ['gRPC', server.address, ''],
  ['WebSocket', server.webAddress, 'ws://'],
])('over %s', (_, address, scheme) => {
  async function through(link = {}, options = {}) {
    const relay = await startRelay(address, link)
    const changes = []
    const onConnectionChange = ({ status }) => changes.push(status)
    const client = await newClient(scheme + relay.address, { onConnectionChange, ...options })
    return { relay, client, changes }
  }

  test('a call outlives a connection that died in silence, and the app is told', async ({ expect }) => {
    const { relay, client, changes } = await through()
    const model = await client.phoenix('scores')
    relay.strand()
    const answer = await model.predict(INPUT)
    expect(answer.label).toBe('second')
    expect(changes).toEqual(['connected', 'disconnected', 'connected'])
    expect(answer.bytesSent / inputBytes).toBeCloseTo(1, 2)
  })

  test('calls that each give up sooner still lead to a new connection', async ({ expect }) => {
    const { relay, client } = await through()
    await client.models()
    relay.strand()
    const codes = []
    while (codes.length < 5 && codes.at(-1) !== 'OK') {
      codes.push((await outcome(client.models({ signal: AbortSignal.timeout(5000) }))).code)
    }
    expect([codes[0], codes.at(-1)]).toEqual(['DEADLINE_EXCEEDED', 'OK'])
  })

  test('a slow upload keeps its connection, and its progress follows the bytes', async ({ expect }) => {
    const { relay, client, changes } = await through({
      bytesPerSecond: keyBytes / LONG_SECONDS,
      roundTripMs: 100,
    })
    const fractions = []
    const onProgress = ({ stage, fraction }) => stage === 'uploading keys' && fractions.push(fraction)
    const model = await client.phoenix('scores', { onProgress })
    const carried = relay.bytesUp
    expect(changes).toEqual(['connected'])
    expect(fractions).toEqual(fractions.toSorted((a, b) => a - b))
    expect(new Set(fractions).size).toBeGreaterThan(4)
    expect(fractions.at(-1)).toBe(1)
    expect((await model.predict(INPUT)).keyBytesSent / carried).toBeCloseTo(1, 1)
  })

  test('a cut of 3 s is waited out', async ({ expect }) => {
    const { relay, client, changes } = await through({ bytesPerSecond: 1e8, roundTripMs: 100 })
    const model = await client.phoenix('scores')
    relay.interrupt(3000)
    expect((await model.predict(INPUT)).label).toBe('second')
    expect(changes).toEqual(['connected'])
  })

  test('no more bytes are counted than the link carried', async ({ expect }) => {
    const { relay, client } = await through({ cutAt: keyBytes / 10 })
    const { keyBytesSent, bytesSent } = await (await client.phoenix('scores')).predict(INPUT)
    expect(relay.cuts).toBe(1)
    expect(keyBytesSent).toBeGreaterThan(keyBytes)
    expect(keyBytesSent + bytesSent).toBeLessThan(relay.bytesUp)
  })

  test('an error carries the request id that the server logged', async ({ expect }) => {
    const { client } = await through()
    const { code, requestId } = await outcome(client.phoenix('absent'))
    expect(code).toBe('NOT_FOUND')
    await expect.poll(() => server.log.filter((line) => line.requestId === requestId)).toHaveLength(1)
  })
})

test('`veil predict` takes a ws:// address', async ({ expect }) => {
  const folder = newFolder()
  writeFileSync(join(folder, 'rows.csv'), 'age,income,hours,region\n0,1,0,0\n')
  const flags = ['--server', `ws://${server.webAddress}`, '--key-dir', folder, '--model', 'scores', '--json']
  const { stdout } = await runVeil(['predict', join(folder, 'rows.csv'), ...flags])
  expect(JSON.parse(stdout)).toMatchObject({ label: 'second' })
})
