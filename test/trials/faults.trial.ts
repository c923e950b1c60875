// Things that go wrong around a server: each gives a clear error, and the same process serves again afterwards.

import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, rmSync, statfsSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Client, credentials, status } from '@grpc/grpc-js'
import { pino } from 'pino'
import { describe, expect, test } from 'vitest'
import { CspsInference, PhoenixInference } from '../../common/grpc/contract.js'
import { PART_BYTES } from '../../common/key-sets.js'
import { Bucket } from '../../services/key-exchange/bucket.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel, withThreeParts } from '../support/models.js'
import { lacksS3, startS3 } from '../support/s3.js'
import {
  atEnd,
  eventually,
  filesIn,
  modelsFolder,
  newClient,
  newFolder,
  startServer,
} from '../support/server.js'
import { bareCaller, predictRightly } from './support/callers.js'
import { isShort, report, seeded, timed, usageOf } from './support/trial.js'

const random = seeded()
const scores = await scoresModel()
const parts = withThreeParts(scores, 'parts')
const wide = doublingModel('wide', { shape: [3, 84, 84] })
const models = saveCspsModels(await modelsFolder(scores, parts), wide)

const open = async (server, keyDir = newFolder()) =>
  (await newClient(server.address, { keyDir, retrySeconds: 120 })).phoenix('scores')
const inWords = ({ code, message }) => `${code}: ${message}`

const impatientCaller = (server, model = scores) => bareCaller(server.address, model)

/** The next prediction, on a worker that must read the keys again. */
async function predictCold(server, model) {
  const workerPid = server.workerPid()
  process.kill(workerPid, 'SIGKILL')
  await eventually(() =>
    server.log.some((line) => line.msg === 'worker died' && line.workerPid === workerPid),
  )
  return predictRightly(model, random)
}

describe.skipIf(lacksS3())('S3', async () => {
  let site
  async function start() {
    const s3 = await startS3()
    const server = await startServer(models, { flags: s3.flags(), env: s3.env })
    const model = await open(server)
    await predictRightly(model, random)
    return { s3, server, model }
  }

  const outages = [
    ['is down', (s3) => s3.stop(), (s3) => s3.start()],
    ['hangs', (s3) => s3.signal('SIGSTOP'), (s3) => s3.signal('SIGCONT')],
  ]
  test.each(outages.slice(0, isShort ? 1 : 2))('%s for a while', async (_, begin, end) => {
    site ??= await start()
    const { s3, server, model } = site
    const caller = impatientCaller(server)
    await begin(s3)
    const patient = predictRightly(model, random)
    const [prediction, upload] = await Promise.all([timed(caller.predict), timed(caller.upload)])
    const fast = await (await newClient(server.address)).csps('wide', { head: wide.head })
    expect((await fast.predict(wide.input(2))).class).toBe(2)
    await end(s3)
    const { keyBytesSent, seconds } = await patient
    report({
      error: inWords(prediction.outcome),
      'seconds to the error': prediction.ms / 1000,
      'seconds that a patient call took': seconds,
      'key bytes sent again': keyBytesSent,
    })
    for (const { outcome } of [prediction, upload])
      expect(inWords(outcome)).toMatch(/^UNAVAILABLE.*key store/)
    expect(keyBytesSent).toBe(0)
    await caller.upload()
    await predictCold(server, model)
  })

  test('holds a damaged part', async () => {
    site ??= await start()
    const bucket = await Bucket.open(site.s3.url(), site.s3.config, pino({ level: 'silent' }))
    for await (const { name, size } of bucket.list('')) {
      if (name.endsWith('/0')) await bucket.put(name, new Uint8Array(size))
    }
    bucket.close()
    const { keyBytesSent } = await predictCold(site.server, site.model)
    report({ 'key bytes sent again': keyBytesSent })
    expect(keyBytesSent).toBeGreaterThan(0)
  })
})

/** A file system of 48 MiB in a mount namespace of its own, which takes no privilege and ends with its process. */
async function smallDisk() {
  const folder = newFolder()
  const script = 'mount -t tmpfs -o size=48m tmpfs "$0" && echo mounted && exec cat'
  const holder = spawn('unshare', ['-Urm', 'sh', '-c', script, folder], {
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  atEnd(() => void holder.kill())
  const [first] = await Promise.race([once(holder.stdout, 'data'), once(holder, 'exit')])
  expect(String(first)).toContain('mounted')
  return `/proc/${holder.pid}/root${folder}`
}

const lacksNamespaces = spawnSync('unshare', ['-Urm', 'true']).status !== 0
if (lacksNamespaces) console.warn('Skipping the full disk: `unshare -Urm` is not allowed here.')

test.skipIf(lacksNamespaces)('a full disk', async () => {
  const disk = await smallDisk()
  const server = await startServer(models, { dataDir: disk })
  const model = await open(server)
  const ballast = join(disk, 'ballast')
  const { bavail, bsize } = statfsSync(disk)
  writeFileSync(ballast, new Uint8Array(bavail * bsize - 1.5 * PART_BYTES))
  const caller = impatientCaller(server, parts)
  const { outcome, ms } = await timed(caller.upload)
  report({ error: inWords(outcome), 'seconds to the error, in the second part': ms / 1000 })
  expect(inWords(outcome)).toMatch(/^RESOURCE_EXHAUSTED.*disk has no room/)
  expect(filesIn(disk).filter((path) => path.includes('scratch'))).toEqual([])

  // With not a byte left, keys that are there still serve.
  expect(() => writeFileSync(ballast, new Uint8Array(48 * 2 ** 20))).toThrow(/ENOSPC/)
  await predictCold(server, model)
  rmSync(ballast)
  await caller.upload()
  await caller.predict()
})

describe('a damaged key file', () => {
  function flipBit(path) {
    const bytes = readFileSync(path)
    bytes[bytes.length - 1 - random.below(bytes.length / 2)] ^= 1
    writeFileSync(path, bytes)
  }
  const damages = [
    ['a flipped bit in a part', '/0', flipBit],
    ['a manifest cut short', '/manifest.json', (path) => truncateSync(path, 40)],
    ['a part cut short', '/0', (path) => truncateSync(path, 1000)],
    ['a missing part', '/0', rmSync],
    ['a missing manifest', '/manifest.json', rmSync],
  ].slice(0, isShort ? 2 : undefined)

  test("on the server is uploaded again, and one in the client's vault is replaced", async () => {
    const server = await startServer(models)
    const keyDir = newFolder()
    const model = await open(server, keyDir)
    await predictRightly(model, random)
    const figures = {}
    for (const [name, ending, damage] of damages) {
      damage(filesIn(server.dataDir).find((path) => path.endsWith(ending)))
      figures[`key bytes sent after ${name}`] = (await predictCold(server, model)).keyBytesSent
    }
    flipBit(filesIn(keyDir).find((path) => path.endsWith('.secret')))
    figures['key bytes sent after a flipped bit in the secret'] = (
      await predictRightly(await open(server, keyDir), random)
    ).keyBytesSent
    report(figures)
    expect(Math.min(...Object.values(figures))).toBeGreaterThan(0)
    const damagedParts = damages.filter(([, ending]) => ending === '/0')
    expect(server.log.filter(({ msg }) => msg === 'damaged key set dropped')).toHaveLength(
      damagedParts.length,
    )
  })
})

test('a stalled reader and a stalled sender are cut off, while others are served', async () => {
  const server = await startServer(models, { flags: ['--idle-seconds', '3', '--queue', '1'] })
  const model = await open(server)
  const caller = impatientCaller(server)
  await caller.upload()
  const client = new Client(server.address, credentials.createInsecure())
  atEnd(() => client.close())
  function call({ path, requestSerialize, responseDeserialize }) {
    const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize)
    return { stream, failure: new Promise((resolve) => stream.on('error', resolve)) }
  }
  const request = { model: wide.ref, frames: [{ tensor: new Uint8Array(2 * 3 * 84 * 84) }] }
  await call(CspsInference.Infer).stream.end(request).toArray()
  const before = usageOf(server.pid)

  // 423 MB of frames, whose replies nobody reads; and a header whose ciphertext never comes.
  const [reader, sender] = [CspsInference.Infer, PhoenixInference.Predict].map(call)
  // Until its first read, a grpc-js client takes all that comes into its own memory.
  reader.stream.read()
  for (let count = 0; count < 10_000; count++) reader.stream.write(request)
  sender.stream.resume().write({ header: caller.keys })
  const cutOff = timed(() =>
    eventually(() => server.log.some(({ reason }) => /read too little/.test(reason))),
  )
  await predictRightly(model, random)
  const { outcome: wasCutOff, ms } = await cutOff
  const grownMb = usageOf(server.pid).mb - before.mb
  reader.stream.resume()
  const failures = await Promise.all([reader.failure, sender.failure])
  report({
    "the reader's error": failures[0].message,
    "the sender's error": failures[1].message,
    'seconds until the reader was cut off, at a limit of 3': ms / 1000,
    "growth of the server's memory, MB": grownMb,
  })
  expect(wasCutOff).toBe(true)
  expect(failures.map(({ code }) => code)).toEqual([status.RESOURCE_EXHAUSTED, status.RESOURCE_EXHAUSTED])
  expect(grownMb).toBeLessThan(100)
  await Promise.all([caller.predict(), caller.predict()])
})
