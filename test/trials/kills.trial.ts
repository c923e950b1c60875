// kill -9 of the server, its worker or the client, at seeded points in key generation, upload and prediction, and
// while the server waits for the answer to a refresh.

import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { freshBytes } from '../../common/ckks/sizes.js'
import { KeyExchange } from '../../common/grpc/contract.js'
import { keySetId, PART_BYTES, sha256 } from '../../common/key-sets.js'
import { inputShape, planCost } from '../../common/models/traffic.js'
import { Connection } from '../../sdk/connection.js'
import { startRelay } from '../support/relay.js'
import { atEnd, filesIn, newFolder, startServer } from '../support/server.js'
import { certifyRightly, DIGIT_MODEL, digitModel, digitModels } from './support/digits.js'
import { isShort, report, seeded } from './support/trial.js'

const ROUNDS = isShort ? 12 : 108
const VICTIMS = ['server', 'worker', 'client']
const PHASES = ['key generation', 'upload', 'prediction', 'mid-round']
/** HTTP/2's frames, and the calls that are not parts. */
const OVERHEAD_BYTES = 64 * 1024
/** Spans the storing of a last part and the commit. */
const COMMIT_MS = 80

const random = seeded()
const { description } = digitModel
const inputBytes = freshBytes(description.encryption, inputShape(description))
const answerBytes = planCost(description).bytesSent - inputBytes

async function startApp(address, keyDir) {
  const child = fork(new URL('support/client.mjs', import.meta.url), [address, keyDir, DIGIT_MODEL], {
    execArgv: [],
  })
  atEnd(() => void child.kill('SIGKILL'))
  const exited = once(child, 'exit').then(([, signal]) => [
    signal === 'SIGKILL' ? {} : { error: 'The app ended by itself.' },
  ])
  async function answer() {
    const [{ value, error }] = await Promise.race([once(child, 'message'), exited])
    if (error) throw new Error(error)
    return value
  }
  await answer()
  return {
    ask(...request) {
      child.send(request, () => {})
      return answer()
    },
    kill: () => child.kill('SIGKILL') && exited,
  }
}

/** Of all the increments in a vault. */
const idsIn = (keyDir) =>
  filesIn(keyDir).flatMap((path) => (path.endsWith('.keys') ? JSON.parse(readFileSync(path, 'utf8')).id : []))

/** The ids of the sets in a data folder, each of which must be whole. */
function wholeSetsIn(dataDir) {
  const folders = new Set(filesIn(dataDir).map(dirname))
  return [...folders]
    .filter((folder) => basename(dirname(folder)) === 'sets')
    .map((folder) => {
      const { layout, partDigests } = JSON.parse(readFileSync(join(folder, 'manifest.json'), 'utf8'))
      const found = partDigests.map((_, index) => sha256(readFileSync(join(folder, `${index}`)).subarray(64)))
      expect(keySetId(layout, found)).toBe(basename(folder))
      return basename(folder)
    })
}

test('no kill gives a wrong answer, loses or damages a key set, or resends more than a part', async () => {
  let server = await startServer(digitModels(), { flags: ['--threads', '1'] })
  const relay = await startRelay(server.address)
  const operator = new Connection(server.address, { retrySeconds: 120 })
  atEnd(() => operator.close())
  const keyDir = newFolder()
  let app = await startApp(relay.address, keyDir)
  let [{ id, bytes: setBytes }] = await app.ask('open')
  const keyFiles = filesIn(keyDir).length
  const logs = [server.log]
  const resent = []
  const figures = { 'answers checked': 0, 'kills before the work had ended': 0 }

  const kill = {
    async server() {
      server = await server.restart()
      logs.push(server.log)
    },
    worker: () => process.kill(server.workerPid(), 'SIGKILL'),
    client: () => app.kill(),
  }

  let predictionMs = 0
  async function predict() {
    const verdict = await certifyRightly((input) => app.ask('predict', input), random)
    if (!verdict) return
    predictionMs = Math.min(predictionMs || Number.POSITIVE_INFINITY, 1000 * verdict.seconds)
    figures['answers checked']++
  }
  await predict()

  /** Keys and answers leave as they are made, so bytes sent mark a point in the work. */
  function aim(phase) {
    if (phase === 'prediction') return { atBytes: 0, delayMs: random.below(predictionMs) }
    if (phase === 'mid-round')
      return { atBytes: inputBytes + OVERHEAD_BYTES + random.below(answerBytes / 2), delayMs: 0 }
    const aimsAtCommit = random.below(5) === 0
    return aimsAtCommit
      ? { atBytes: setBytes, delayMs: random.below(COMMIT_MS) }
      : { atBytes: random.below(setBytes), delayMs: 0 }
  }

  for (let round = 0; round < ROUNDS; round++) {
    const [victim, phase] = [VICTIMS[round % 3], PHASES[Math.floor(round / 3) % 4]]
    const where = `round ${round}: the ${victim}, in ${phase}`
    if (phase === 'key generation') await app.ask('deleteKeys', id)
    for (const keySetId of phase === 'upload' ? idsIn(keyDir) : [])
      await operator.ask(KeyExchange.DeleteKeySet, () => [{ keySetId }])

    const isPredicting = phase === 'prediction' || phase === 'mid-round'
    const { atBytes, delayMs } = aim(phase)
    const startBytes = relay.bytesUp
    let isWorking = true
    let hasStruck = false
    async function strike() {
      while (isWorking && relay.bytesUp - startBytes < atBytes) await sleep(1)
      await sleep(delayMs)
      hasStruck = true
      if (isWorking) figures['kills before the work had ended']++
      await kill[victim]()
    }
    async function work() {
      if (!isPredicting) await app.ask('open')
      else while (!hasStruck) await predict()
      isWorking = false
    }
    await Promise.all([work(), strike()])

    wholeSetsIn(server.dataDir)
    if (victim === 'client') app = await startApp(relay.address, keyDir)
    const predictedBytes = isPredicting ? relay.bytesUp - startBytes : 0
    const keys = await app.ask('open')
    const sentBytes = relay.bytesUp - startBytes - predictedBytes
    await predict()

    expect(keys, where).toHaveLength(1)
    if (phase !== 'key generation') expect(keys[0].id, where).toBe(id)
    id = keys[0].id
    expect(wholeSetsIn(server.dataDir).sort(), where).toEqual(idsIn(keyDir).sort())
    if (isPredicting) expect(sentBytes, where).toBeLessThan(OVERHEAD_BYTES)
    else resent.push(sentBytes - setBytes)
  }

  const mostResent = Math.max(...resent)
  report({
    rounds: ROUNDS,
    'key set, MB': setBytes / 1e6,
    ...figures,
    'uploads measured': resent.length,
    'uploads that resent some bytes': resent.filter((bytes) => bytes > OVERHEAD_BYTES).length,
    'most resent, in parts': mostResent / PART_BYTES,
  })
  expect(mostResent).toBeLessThanOrEqual(PART_BYTES + OVERHEAD_BYTES)
  expect(logs.flat().filter(({ msg }) => /damaged|unreadable|call failed/.test(msg))).toEqual([])
  // The drafts of killed clients are gone.
  expect(filesIn(keyDir)).toHaveLength(keyFiles)
})
