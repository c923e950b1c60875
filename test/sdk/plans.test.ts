// Plans, refreshes and the growing key set, through a real server.

import { readFileSync, writeFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { missingKeys } from '../../common/ckks/keys.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { KeyExchange } from '../../common/grpc/contract.js'
import { PART_BYTES } from '../../common/key-sets.js'
import { planCost } from '../../common/models/traffic.js'
import { planOf } from '../../engine/model/model.js'
import { scoresModel, verdictModel, withSpareKeys } from '../support/models.js'
import { filesIn, modelsFolder, newClient, newFolder, startServer } from '../support/server.js'

const INPUT = [0.9, 0.1, 0.2, 0.4]
const SCORES = [0.81, 0.01, 0.36].map((score) => expect.closeTo(score, 2))
/** Headers, progress and gRPC's framing. */
const OVERHEAD_BYTES = 8192

const scores = await scoresModel({ plans: ['light', 'one-round'] })
const retrained = await scoresModel({ name: 'retrained', gain: 1.25, plans: ['light'] })
const verdict = await verdictModel({ plans: ['light'] })
const deep = withSpareKeys(scores, 'deep', 'light', [verdict.description.encryption.primes.length])
const server = await startServer(await modelsFolder(scores, retrained, verdict, deep))

function expectBytes(measured, planned) {
  expect(measured).toBeGreaterThanOrEqual(planned)
  expect(measured).toBeLessThan(planned + OVERHEAD_BYTES)
}

function expectCost(answer, description) {
  const { bytesSent, bytesReceived, rounds } = planCost(description)
  expect(answer).toMatchObject({ plan: description.plan, rounds })
  expectBytes(answer.bytesSent, bytesSent)
  expectBytes(answer.bytesReceived, bytesReceived)
}

test('a model that needs no refresh is served in the smallest ring, under a secret that light does not use', async () => {
  const client = await newClient(server.address)
  const model = await client.phoenix('scores')
  const answer = await model.predict(INPUT)
  expect(model.description.encryption.ringDegree).toBe(2 ** 13)
  expect(answer).toMatchObject({ plan: 'one-round', rounds: 1, scores: SCORES })
  expectCost(answer, model.description)
  expectBytes(answer.keyBytesSent, planCost(model.description).keyBytes)

  await (await client.phoenix('retrained')).predict(INPUT)
  expect((await client.listKeys()).map(({ plan }) => plan).sort()).toEqual(['light', 'one-round'])
})

test('a key of several parts goes on from the part at which its client was stopped', async () => {
  const keyDir = newFolder()
  const { encryption } = deep.description
  const largest = Math.max(...encryption.keys.map((key) => keySetBytes(encryption, [key])))
  expect(largest).toBeGreaterThan(PART_BYTES)
  const stop = new AbortController()
  function onSend({ path, bytes }) {
    if (path !== KeyExchange.UploadKeyPart.path) return
    const { header } = KeyExchange.UploadKeyPart.requestDeserialize(bytes)
    if (header?.index === 1) stop.abort()
  }
  const first = await newClient(server.address, { keyDir, onSend })
  await expect(first.phoenix('deep', { signal: stop.signal })).rejects.toMatchObject({ code: 'CANCELLED' })
  const sent = []
  const second = await newClient(server.address, {
    keyDir,
    onSend: ({ path, bytes }) =>
      path === KeyExchange.UploadKeyPart.path &&
      sent.push(KeyExchange.UploadKeyPart.requestDeserialize(bytes).header ?? []),
  })
  expect(await (await second.phoenix('deep')).predict(INPUT)).toMatchObject({ scores: SCORES })
  expect(sent.flat()[0].index).toBe(1)
})

test('a plan that the model lacks, or a name that no plan can have, is refused', async () => {
  const client = await newClient(server.address)
  await expect(client.phoenix('verdict', { plan: 'one-round' })).rejects.toMatchObject({ code: 'NOT_FOUND' })
  await expect(client.describe('scores', { plan: 'one round' })).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
  })
})

describe('light models', { sequential: true }, async () => {
  const keyDir = newFolder()
  const client = await newClient(server.address, { keyDir })
  const { encryption } = verdict.description
  const { description: lightScores } = planOf(scores, 'light')
  const firstBytes = planCost(lightScores).keyBytes
  const lackingBytes = keySetBytes(encryption, missingKeys(encryption.keys, lightScores.encryption.keys))
  const secrets = () => filesIn(keyDir).filter((path) => path.endsWith('.secret'))
  /** The one that is damaged. */
  let record
  const records = () => filesIn(keyDir).filter((path) => path.endsWith('.keys'))
  const recordAt = (path) => JSON.parse(readFileSync(path, 'utf8'))

  test('serve a client that names them, and a retrained one uploads nothing', async () => {
    const answer = await (await client.phoenix('scores', { plan: 'light' })).predict(INPUT)
    expect(answer).toMatchObject({ plan: 'light', scores: SCORES })
    expectBytes(answer.keyBytesSent, firstBytes)
    expect(await (await client.phoenix('retrained')).predict(INPUT)).toMatchObject({
      class: 0,
      keyBytesSent: 0,
    })
  })

  test('share one set, to which two clients that race add only what is lacking', async () => {
    const [before] = await client.listKeys()
    const rival = await newClient(server.address, { keyDir })
    const models = await Promise.all([client, rival].map((each) => each.phoenix('verdict')))
    const answers = await Promise.all(models.map((model) => model.certify(INPUT)))
    expect(answers).toMatchObject(Array(2).fill({ status: 'certified', label: 'yes' }))
    expect(lackingBytes).toBeGreaterThan(0)
    expect(lackingBytes).toBeLessThan(planCost(verdict.description).keyBytes)
    expect(await client.listKeys()).toEqual([{ ...before, plan: 'light', bytes: firstBytes + lackingBytes }])
    expect(secrets()).toHaveLength(1)
  })

  test('report every round, and cost what the plan states', async () => {
    const progress = []
    const model = await client.phoenix('verdict')
    const answer = await model.certify(INPUT, { onProgress: (news) => progress.push(news) })
    expect(answer.rounds).toBeGreaterThan(1)
    expectCost(answer, verdict.description)
    const computing = progress.filter(({ stage }) => stage === 'computing')
    expect(computing.at(-1)).toMatchObject({ round: answer.rounds, rounds: answer.rounds })
    expect(new Set(progress.flatMap(({ round }) => round ?? [])).size).toBe(answer.rounds)
  })

  test('make again, under the same secret, just the increment whose record is damaged, and keep that record', async () => {
    record = records().find((path) => recordAt(path).model === 'verdict')
    const { bytes } = recordAt(record)
    const kept = secrets()
    writeFileSync(record, readFileSync(record, 'utf8').replace(/"primes":\d/, '"primes":7'))
    const answer = await (await client.phoenix('verdict')).certify(INPUT)
    expect(answer.status).toBe('certified')
    expectBytes(answer.keyBytesSent, bytes)
    expect(secrets()).toEqual(kept)
    expect(filesIn(keyDir)).toContain(record)
  })

  test('lose every increment, here and on the server, when their set is deleted', async () => {
    const ids = records()
      .filter((path) => path !== record)
      .map((path) => recordAt(path).id)
    const stored = () => ids.filter((id) => filesIn(server.dataDir).some((path) => path.includes(id)))
    expect([stored(), ids.length > 1]).toEqual([ids, true])
    await client.deleteKeys((await client.listKeys())[0].id)
    expect([filesIn(keyDir), stored()]).toEqual([[], []])
  })
})
