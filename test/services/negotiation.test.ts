// Which plans a client is shown, and key sets that grow.

import { renameSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { KeyExchange, Models } from '../../common/grpc/contract.js'
import { keysToWire } from '../../common/grpc/descriptions.js'
import { MAX_KEYS } from '../../common/models/description.js'
import { saveModel } from '../../compiler/store/save.js'
import { planOf } from '../../engine/model/model.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { modelsFolder, startServer } from '../support/server.js'
import { keysFor, wireClient } from '../support/wire.js'

const older = await scoresModel({ plans: ['light', 'one-round', 'classic'] })
const newer = await scoresModel({ gain: 2, plans: ['light'] })
const modern = await scoresModel({ name: 'modern', gain: 3, plans: ['light'] })
const models = saveCspsModels(await modelsFolder(older, modern), doublingModel('fast'))
renameSync(join(models, 'scores'), join(models, 'older'))
await saveModel(newer, models)

const server = await startServer(models, { flags: ['--metrics-listen', '127.0.0.1:0'] })
const { ask, collect, upload, sendPart, predict } = wireClient(server.address)
const refusal = (code, message) => ({ code, message: expect.stringMatching(message) })
const formatVersions = [1, 2, 9]
const [olderVersion, newerVersion] = [older, newer].map(({ description }) => description.version)

describe('a client is shown', () => {
  const inBrief = ({ model }) => [model.name, model.formatVersion, model.phoenix?.plan].join(' ').trim()
  const list = async (wanted?) => (await collect(Models.ListModels, [{ wanted }])).map(inBrief)
  const describeModel = (name, wanted?, version?) => ask(Models.DescribeModel, { name, wanted, version })

  test('only what it can use, and format 1 if it says nothing', async () => {
    expect(await list()).toEqual(['fast 1', 'scores 1 classic'])
    expect(await list({ formatVersions })).toEqual([
      'fast 1',
      'modern 2 light',
      'scores 2 light',
      'scores 2 light',
    ])
    expect(await list({ formatVersions, plan: 'one-round' })).toEqual(['fast 1', 'scores 2 one-round'])
    expect(await list({ formatVersions: [9] })).toEqual([])
  })

  test('the newest version that it can use', async () => {
    expect((await describeModel('scores')).model.version).toBe(olderVersion)
    expect((await describeModel('scores', { formatVersions })).model.version).toBe(newerVersion)
  })

  test('why it cannot have a model that it names', async () => {
    for (const [asked, code, message] of [
      [['modern'], 'NOT_FOUND', /needs format 2.*upgrade the client, or compile .* classic/],
      [['scores', undefined, newerVersion], 'NOT_FOUND', /needs format 2/],
      [['modern', { formatVersions, plan: 'one-round' }], 'NOT_FOUND', /no one-round plan; it has light\./],
      [['modern', { formatVersions, plan: 'a\nb' }], 'INVALID_ARGUMENT', /plan must match/],
    ]) {
      await expect(describeModel(...asked)).rejects.toMatchObject(refusal(code, message))
    }
  })

  test('a newer version in place of a result only if it could use that one', async () => {
    const classic = await upload(keysFor(planOf(older, 'classic')))
    const ofRelease = { ...classic, model: { ...classic.model, plan: '' }, requireNewest: true }
    await predict(ofRelease)
    await predict({ ...ofRelease, wanted: { formatVersions, plan: 'classic' } })
    await expect(predict({ ...ofRelease, wanted: { formatVersions } })).rejects.toMatchObject(
      refusal('NOT_FOUND', /newer version/),
    )
    await expect(
      predict({ ...ofRelease, model: { name: 'scores', version: newerVersion } }),
    ).rejects.toMatchObject(refusal('NOT_FOUND', /no classic plan/))
  })
})

describe('key sets', async () => {
  const [firstKey, ...otherKeys] = modern.description.encryption.keys
  const spare = (step, primes = 1) => ({ kind: 'rotation', step, primes, specialPrimes: 1 })
  const first = await upload(keysFor(modern, { keys: [spare(77), firstKey] }))
  const second = await upload(keysFor(modern, { keys: [...otherKeys, spare(79), firstKey] }))
  const refTo = ({ keySetId, keys }) => ({ id: keySetId, keys })
  const predictWith = (keySets, model = modern) => predict({ ...keysFor(model), keySets })

  test('serve together, and their loaded keys serve every model', async () => {
    const before = await server.metric('veil_key_loads_total')
    for (const model of [modern, newer]) await predictWith([first, second].map(refTo), model)
    expect(await server.metric('veil_key_loads_total')).toBe(before + 1)
  })

  test('are loaded no further than the plan needs', async () => {
    const unloadable = await upload(keysFor(modern, { keys: [spare(77)], byte: 255 }))
    const responses = await predictWith([unloadable, second].map(refTo))
    expect(responses.find(({ result }) => result).result.model).toEqual({ ...second.model, bulk: false })
  })

  test.each([
    ['lack a key', () => [refTo(first)], 'INVALID_ARGUMENT', /No key set has the key/],
    [
      'hold other keys than they state',
      () => [{ ...refTo(second), id: first.keySetId }],
      'INVALID_ARGUMENT',
      /other keys than stated/,
    ],
    [
      'are not all there',
      () => [refTo(second), { ...refTo(first), id: '0'.repeat(64) }],
      'FAILED_PRECONDITION',
      /0{64}; upload it/,
    ],
    ['are too many', () => Array(MAX_KEYS + 1).fill(refTo(second)), 'INVALID_ARGUMENT', /65 key sets, .* 64/],
  ])('that %s are refused', async (_, refs, code, message) => {
    await expect(predictWith(refs())).rejects.toMatchObject(refusal(code, message))
  })

  test.each([
    [[spare(1, 100)], /100 primes/],
    [[spare(2 ** 20)], /rotates by 1048576/],
    [[spare(1), spare(1)], /listed twice/],
    [[spare(0)], /keys\.0\.step is invalid/],
    [Array.from({ length: MAX_KEYS + 1 }, (_, step) => spare(step + 1)), /65 keys, and the limit is 64/],
  ])('of impossible keys are refused by their header (%#)', async (keys, message) => {
    const set = { ...first, keys: keysToWire(keys) }
    await expect(sendPart(set, 0)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', message))
    await expect(ask(KeyExchange.CommitKeySet, set)).rejects.toMatchObject(
      refusal('INVALID_ARGUMENT', message),
    )
  })
})
