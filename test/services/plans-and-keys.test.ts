// Which versions and plans a client is shown, and key sets that grow.

import { describe, expect, test } from 'vitest'
import { KeyExchange, Models } from '../../common/grpc/contract.js'
import { keysToWire } from '../../common/grpc/descriptions.js'
import { MAX_KEYS } from '../../common/models/description.js'
import { planOf } from '../../engine/model/model.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { modelsFolder, startServer } from '../support/server.js'
import { keysFor, wireClient } from '../support/wire.js'

const older = await scoresModel({ plans: ['light', 'one-round'] })
const newer = await scoresModel({ gain: 2, plans: ['light'] })
const modern = await scoresModel({ name: 'modern', gain: 3, plans: ['light'] })
const models = saveCspsModels(await modelsFolder(older, newer, modern), doublingModel('fast'))

const server = await startServer(models, { flags: ['--metrics-listen', '127.0.0.1:0'] })
const { ask, collect, upload, sendPart, predict } = wireClient(server.address)
const refusal = (code, message) => ({ code, message: expect.stringMatching(message) })
const [olderVersion, newerVersion] = [older, newer].map(({ description }) => description.version)

describe('versions', () => {
  const describeModel = async (name, plan?, version?) =>
    (await ask(Models.DescribeModel, { name, wanted: { plan }, version })).model

  test('are all listed, newest first, each under its first plan', async () => {
    const listed = (await collect(Models.ListModels, [{}])).map(({ model }) => model)
    expect(listed).toMatchObject([
      { name: 'fast' },
      { name: 'modern' },
      { version: newerVersion, phoenix: { plan: 'light', plans: ['light'] } },
      { version: olderVersion, phoenix: { plan: 'one-round', plans: ['one-round', 'light'] } },
    ])
  })

  test('a plan that the newest lacks is described only to a client that pins a version with it', async () => {
    expect((await describeModel('scores', 'light')).version).toBe(newerVersion)
    expect((await describeModel('scores', 'one-round', olderVersion)).phoenix.plan).toBe('one-round')
    for (const [asked, code, message] of [
      [
        ['scores', 'one-round'],
        'NOT_FOUND',
        `newest .* no one-round plan; it has light.*pin version ${olderVersion}`,
      ],
      [['modern', 'one-round'], 'NOT_FOUND', /no one-round plan; it has light\.$/],
      [['modern', 'a\nb'], 'INVALID_ARGUMENT', /plan must match/],
    ]) {
      await expect(describeModel(...asked)).rejects.toMatchObject(refusal(code, message))
    }
  })

  test('a client that follows the newest gets no result from an earlier one, whatever its plan', async () => {
    const pinned = await upload(keysFor(planOf(older, 'one-round')))
    await predict(pinned)
    await expect(predict({ ...pinned, requireNewest: true })).rejects.toMatchObject(
      refusal('NOT_FOUND', /newer version/),
    )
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
    expect(await server.metric('veil_key_loads_total')).toBe(before)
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
