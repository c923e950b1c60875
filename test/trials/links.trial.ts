// Slow links, long drains and servers that go silent. Each case mostly waits, so they run together.

import { setTimeout as sleep } from 'node:timers/promises'
import { test } from 'vitest'
import { KeyExchange, Models } from '../../common/grpc/contract.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { sha256 } from '../../common/key-sets.js'
import { scoresModel, withThreeParts } from '../support/models.js'
import { startRelay } from '../support/relay.js'
import { atEnd, eventually, modelsFolder, startServer } from '../support/server.js'
import { keysFor, outcome, wireClient } from '../support/wire.js'
import { report, timed } from './support/trial.js'

const BYTES_PER_SECOND = 500_000 / 8
/** Past the first keepalive ping that either end could send. */
const LONG_CALL_MS = 40_000
const WITH_METRICS = ['--metrics-listen', '127.0.0.1:0']

const small = await scoresModel()
const large = withThreeParts(small, 'large')
const models = await modelsFolder(small, large)

/** With the SDK's own deadline for a part. */
function sendPart({ connection }, { parts, ...ids }, index) {
  const requests = [{ header: { ...ids, index, digest: sha256(parts[index]) } }, ...chunksOf(parts[index])]
  return connection.ask(KeyExchange.UploadKeyPart, () => requests, { timeoutMs: 300_000 })
}

/** A prediction that is told that it is queued, and then hears nothing until `resume`. */
async function quietPrediction(server, wire) {
  const keys = await wire.upload(keysFor(small))
  await wire.predict(keys)
  const worker = server.workerPid()
  process.kill(worker, 'SIGSTOP')
  let isStopped = true
  const resume = () => {
    if (isStopped) process.kill(worker, 'SIGCONT')
    isStopped = false
  }
  atEnd(resume)
  let hasHeard = false
  outcome(wireClient(server.address).predict(keys))
  const metrics = `http://${server.log.find(({ msg }) => msg === 'listening').metricsAddress}/metrics`
  await eventually(async () => (await (await fetch(metrics)).text()).includes('veil_queue_depth 1'))
  const ended = outcome(wire.predict(keys, { onResponse: () => (hasHeard = true) }))
  await eventually(() => hasHeard)
  return { keys, ended, resume }
}

test.concurrent('a key part goes up at 500 kbit/s, and a quick call waits behind it', async ({
  expect,
  task,
}) => {
  const server = await startServer(models)
  const relay = await startRelay(server.address, { bytesPerSecond: BYTES_PER_SECOND })
  const wire = wireClient(relay.address)
  const keys = keysFor(large)
  const part = keys.parts[0]
  expect(part.length / BYTES_PER_SECOND).toBeGreaterThan(55)

  const sent = timed(() => outcome(sendPart(wire, keys, 0)))
  await eventually(() => relay.bytesUp > part.length)
  const quick = await outcome(wire.ask(Models.DescribeModel, { name: 'large' }))
  const { outcome: upload, ms } = await sent
  report({ MB: part.length / 1e6, seconds: ms / 1000, upload: upload.code, quick: quick.code }, task.name)
  expect([upload.code, quick.code]).toEqual(['OK', 'OK'])
  expect((await wire.ask(KeyExchange.GetKeySetStatus, keys)).partsReceived).toEqual([0])
})

test.concurrent('a call outlives SIGTERM for as long as --drain-seconds allows', async ({ expect }) => {
  const server = await startServer(models, { flags: [...WITH_METRICS, '--drain-seconds', '120'] })
  const { ended, resume } = await quietPrediction(server, wireClient(server.address))
  const stopped = server.stop()
  await sleep(LONG_CALL_MS)
  resume()
  expect((await ended).code).toBe('OK')
  await stopped
})

test.concurrent('a connection that went dead is given up, and the next call has a new one', async ({
  expect,
}) => {
  const server = await startServer(models, { flags: WITH_METRICS })
  const relay = await startRelay(server.address)
  const wire = wireClient(relay.address)
  const { keys, ended, resume } = await quietPrediction(server, wire)
  relay.strand()
  resume()
  expect((await ended).code).toBe('UNAVAILABLE')
  expect((await outcome(wire.predict(keys))).code).toBe('OK')
})

test.concurrent('a server that froze is noticed in the middle of an upload', async ({ expect }) => {
  const server = await startServer(models)
  const wire = wireClient(server.address)
  await wire.ask(Models.DescribeModel, { name: 'large' })
  process.kill(server.pid, 'SIGSTOP')
  expect((await outcome(sendPart(wire, keysFor(large), 0))).code).toBe('UNAVAILABLE')
})
