// `veil predict --transcript`, against the bytes that a relay saw on the socket.

import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { HEALTH_CHECK_PATH } from '../../common/grpc/contract.js'
import { sha256 } from '../../common/key-sets.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { FEATURES, scoresModel, verdictModel } from '../support/models.js'
import { startRelay } from '../support/relay.js'
import { modelsFolder, newFolder, runVeil, startServer, tokensFor } from '../support/server.js'

const TOKEN = 'token-that-must-not-be-listed'
const VALUE = '0.8203125'
const doubling = doublingModel('doubling')
const phoenix = [
  await scoresModel({ bulk: true, plans: ['one-round'] }),
  await verdictModel({ plans: ['light'] }),
]
const server = await startServer(saveCspsModels(await modelsFolder(...phoenix), doubling), {
  flags: tokensFor(TOKEN),
})

const folder = newFolder()
const path = (name) => join(folder, name)
function file(name, content) {
  writeFileSync(path(name), content)
  return path(name)
}
const table = (name, rows) => file(name, [FEATURES.join(), ...rows].join('\n'))
const [good, outOfRange] = [`${VALUE},0,0,1`, `${VALUE},777,0,1`]
const predict = (address, ...args) =>
  runVeil(['predict', '--server', address, '--key-dir', newFolder(), ...args], { VEIL_TOKEN: TOKEN })
const linesOf = (transcript) =>
  readFileSync(transcript, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))

const PREFACE = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n')
const [DATA, HEADERS] = [0, 1]
/** RST_STREAM, SETTINGS, PING, GOAWAY and WINDOW_UPDATE, which carry nothing of a caller's. */
const CONTROL = [3, 4, 6, 7, 8]

/** The digests of the gRPC messages of each stream of one connection. A broken one may end in mid-frame. */
function streamsIn(connection) {
  const streams = new Map()
  for (let at = PREFACE.length; at + 9 <= connection.length; at += 9 + connection.readUIntBE(at, 3)) {
    const [type, id] = [connection[at + 3], connection.readUInt32BE(at + 5)]
    if (type === HEADERS) streams.set(id, [])
    else if (type === DATA)
      streams.get(id).push(connection.subarray(at + 9, at + 9 + connection.readUIntBE(at, 3)))
    else expect(CONTROL).toContain(type)
  }
  return Array.from(streams.values(), (frames) => {
    const [data, messages] = [Buffer.concat(frames), []]
    for (let at = 0; at + 5 <= data.length; at += 5 + data.readUInt32BE(at + 1)) {
      const message = data.subarray(at + 5, at + 5 + data.readUInt32BE(at + 1))
      if (message.length === data.readUInt32BE(at + 1)) messages.push(`${message.length} ${sha256(message)}`)
    }
    return messages
  })
}

/** Runs the command through a relay, and gives each call's messages as listed and as seen, joined into one text. */
async function recorded(args, relayOptions = {}) {
  const connections = []
  const beforeChunk = (direction, chunk) => {
    if (direction === 'down') return
    if (chunk.subarray(0, PREFACE.length).equals(PREFACE)) connections.push([])
    connections.at(-1).push(chunk)
  }
  const relay = await startRelay(server.grpcAddress, { beforeChunk, ...relayOptions })
  const transcript = join(newFolder(), 'sent.jsonl')
  const run = await predict(relay.address, '--transcript', transcript, ...args)
  expect(readFileSync(transcript, 'utf8')).not.toMatch(new RegExp(`${TOKEN}|${VALUE}`))
  const lines = linesOf(transcript).slice(1)
  const calls = new Map()
  for (const { call, method, bytes, sha256: digest } of lines) {
    if (digest) calls.get(call).push(`${bytes} ${digest}`)
    else calls.set(call, method === HEALTH_CHECK_PATH ? [`0 ${sha256('')}`] : [])
  }
  const texts = (streams) => streams.map((messages) => messages.join()).sort()
  const seen = texts(connections.flatMap((chunks) => streamsIn(Buffer.concat(chunks))))
  const of = (what) => lines.filter((line) => line.what === what)
  return { ...run, lines, of, relay, seen, listed: texts([...calls.values()]) }
}

/** A check of the link may be cancelled, as the client closes, before its headers leave. */
function expectSame({ seen, listed, lines, relay }) {
  const requests = (calls) => calls.filter((messages) => messages && messages !== `0 ${sha256('')}`)
  expect(requests(listed)).toEqual(requests(seen))
  expect(listed.length).toBeGreaterThanOrEqual(seen.length)
  const bytes = lines.reduce((sum, line) => sum + line.bytes, 0)
  expect(Math.abs(relay.bytesUp - bytes)).toBeLessThan(0.005 * bytes + 500)
}

test('a verdict lists its keys, its refreshes, and a decoy that looks like any input', async () => {
  const run = await recorded([table('two.csv', [good, outOfRange]), '--model', 'verdict'])
  expect(run.stdout).toContain('yes')
  expectSame(run)
  const [first, decoy] = run
    .of('header of a prediction')
    .map(({ call }) => run.lines.filter((line) => line.call === call).map(({ what, bytes }) => [what, bytes]))
  expect(decoy).toEqual(first)
  const refreshes = phoenix[1].description.refreshes.flat().length
  expect(run.of('header of a refresh')).toHaveLength(2 * refreshes)
  for (const what of [
    'public evaluation keys',
    'encrypted inputs',
    'encrypted answer to a refresh',
    'check of the link',
  ]) {
    expect(run.of(what).length).toBeGreaterThan(0)
    expect(run.stderr).toMatch(new RegExp(`^ *[\\d,]+  ${what}$`, 'm'))
  }
})

test('a bulk call states its inputs, decoys included, and the server logs as many', async () => {
  const rows = Array(300).fill(good).with(7, outOfRange)
  const run = await recorded([table('many.csv', rows), '--model', 'scores', '--output', path('many-out.csv')])
  expectSame(run)
  const headers = run.of('header of a prediction').map(({ fields }) => fields)
  expect(headers[0].model.bulk).toBe(true)
  expect(headers.reduce((sum, { inputs }) => sum + inputs, 0)).toBe(300)
  expect(run.of('deletion of a key set').length).toBeGreaterThan(0)
  const logged = server.log.filter(({ model, inputs }) => model === 'scores' && inputs)
  expect(logged.map(({ inputs }) => inputs).sort()).toEqual(headers.map(({ inputs }) => inputs).sort())
  const chunkFraming = 4 * run.of('encrypted inputs').length
  const sent = run.of('encrypted inputs').reduce((sum, { bytes }) => sum + bytes, 0)
  expect(sent - logged.reduce((sum, { bytesIn }) => sum + bytesIn, 0)).toBeLessThanOrEqual(chunkFraming)
})

test('CSPS lists its frames', async () => {
  const inputs = file('frames.json', JSON.stringify([0, 1, 2].map(() => Array(42).fill(Number(VALUE)))))
  const run = await recorded([inputs, '--model', 'doubling', '--head', file('head.onnx', doubling.head)])
  expect(run.status).toBe(0)
  expectSame(run)
  expect(run.of('CSPS frames, each bound to a secret').flatMap(({ fields }) => fields.frames)).toEqual([
    0, 1, 2,
  ])
})

test('a call that a broken link cut off is listed beside its retry', async () => {
  const run = await recorded([table('one.csv', [good]), '--model', 'scores'], { cutAt: 50_000 })
  expect([run.status, run.relay.cuts]).toEqual([0, 1])
  const unseen = [...run.listed]
  for (const messages of run.seen.toSorted((a, b) => b.length - a.length)) {
    const match = unseen.findIndex((each) => each.startsWith(messages))
    expect(match).not.toBe(-1)
    unseen.splice(match, 1)
  }
  const parts = run.of('header of a key part').map(({ sha256: digest }) => digest)
  expect(new Set(parts).size).toBeLessThan(parts.length)
})

test('it writes over no input, output or other file, and adds to its own on --resume', async () => {
  mkdirSync(path('inputs'))
  const [input, output, transcript] = [table('inputs/rows.csv', [good]), path('out.csv'), path('sent.jsonl')]
  const run = (target, ...more) =>
    predict(
      server.address,
      path('inputs'),
      '--model',
      'scores',
      '--output',
      output,
      '--transcript',
      target,
      ...more,
    )
  symlinkSync(output, path('link'))
  expect(await run(path('link'))).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('is for --output'),
  })
  expect((await run(transcript)).status).toBe(0)
  const contents = () => [input, output, transcript].map((each) => readFileSync(each, 'utf8'))
  const before = contents()
  const unborn = [`${output}.partial`, path('inputs/new.jsonl')]
  for (const args of [
    [input, '--resume'],
    [output, '--resume'],
    [transcript],
    ...unborn.map((each) => [each]),
  ])
    expect(await run(...args)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('Give --transcript'),
    })
  expect(contents()).toEqual(before)
  expect(unborn.filter(existsSync)).toEqual([])
  expect((await run(transcript, '--resume')).status).toBe(0)
  expect(linesOf(transcript).filter(({ what }) => what === 'start of a run')).toHaveLength(2)
})
