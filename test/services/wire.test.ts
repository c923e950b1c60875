// The contract as another client would meet it, mistakes included.

import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdirSync, writeFileSync } from 'node:fs'
import { connect as connectHttp2 } from 'node:http2'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { service as Health } from 'grpc-health-check'
import { describe, expect, test } from 'vitest'
import { ciphertextBytes } from '../../common/ckks/sizes.js'
import { FLOW_WINDOW_BYTES, KeyExchange, Models, PhoenixInference } from '../../common/grpc/contract.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { sha256 } from '../../common/key-sets.js'
import { packagePath } from '../../common/paths.js'
import { versioned } from '../../compiler/store/encode.js'
import { compiledModel } from '../../compiler/store/model.js'
import { saveModel } from '../../compiler/store/save.js'
import { scoresModel, withThreeParts } from '../support/models.js'
import { eventually, modelsFolder, startServer } from '../support/server.js'
import { lacksTool, toolPath } from '../support/tools.js'
import { keysFor, wireClient } from '../support/wire.js'

const refusal = (code, message) => ({ code, message: expect.stringMatching(message) })

const ciphertext = (extra = 0) => new Uint8Array(keys.input.length + extra)

async function predict({ bytes = ciphertext(), header = {}, requests = undefined, ...options } = {}) {
  requests ??= [{ header: { model: keys.model, keySets: keys.keySets, ...header } }, ...chunksOf(bytes)]
  let received = 0
  for await (const { chunk, progress } of connection.stream(PhoenixInference.Predict, requests, options)) {
    received += chunk?.length ?? 0
    if (progress) options.onStage?.(progress.stage)
  }
  const { encryption, result } = small.description
  expect(received).toBe(ciphertextBytes(encryption, result.primes, result.period))
}

const small = await scoresModel({ plans: ['one-round'] })
const large = withThreeParts(small, 'large')
const models = await modelsFolder(small, large)
mkdirSync(join(models, 'notes'))
cpSync(join(models, 'scores'), join(models, 'tampered'), { recursive: true })
writeFileSync(join(models, 'tampered', 'arrays.gz'), 'not weights')
cpSync(packagePath('test/compatibility/samples/0.1.0/models/scores'), join(models, 'format-1'), {
  recursive: true,
})
const { description, program } = small.plans[0]
const changed = (name, changes) =>
  saveModel(
    versioned(
      compiledModel(small, [
        { program, ...changes, description: { ...description, name, ...changes.description } },
      ]),
    ),
    models,
  )
await changed('inconsistent', { program: { ...program, instructions: program.instructions.slice(1) } })
await changed('weak', { description: { encryption: { ...description.encryption, specialPrime: 15 } } })

// A cache of one set makes every change of keys an eviction.
const server = await startServer(models, { env: { VEIL_QUEUE: '1', VEIL_KEY_CACHE_MB: '0' } })
const { connection, ask, sendPart, upload } = wireClient(server.address)
const keys = await upload(keysFor(small))

describe('the server', () => {
  test('skips each broken, weak or unmigrated model with one line, and serves the rest', async () => {
    const skipped = server.log.filter(({ msg }) => msg === 'model skipped')
    expect(skipped).toMatchObject([
      { folder: 'format-1', reason: expect.stringMatching(/format 1\. Run `veil migrate`/) },
      { folder: 'inconsistent', reason: expect.stringMatching(/one-round program/) },
      { folder: 'tampered' },
      { folder: 'weak', reason: expect.stringMatching(/parameters are refused/) },
    ])
    expect((await ask(Models.DescribeModel, { name: 'scores' })).model.version).toBe(
      small.description.version,
    )
    await expect(ask(Models.DescribeModel, { name: 'weak' })).rejects.toMatchObject({ code: 'NOT_FOUND' })
  })

  test.skipIf(lacksTool('grpcurl'))('can be explored and called through reflection', async () => {
    const curl = async (...args) =>
      (await promisify(execFile)(toolPath('grpcurl'), ['-plaintext', server.address, ...args])).stdout
    expect(await curl('list', 'veil.v1.PhoenixInference')).toContain('veil.v1.PhoenixInference.Predict')
    expect(await curl('grpc.health.v1.Health/Check')).toContain('"SERVING"')
  })

  test('offers a wide flow-control window', async () => {
    const session = connectHttp2(`http://${server.address}`)
    const [settings] = await once(session, 'remoteSettings')
    await new Promise((resolve) => session.ping(resolve))
    expect([settings.initialWindowSize, session.state.remoteWindowSize]).toEqual([
      FLOW_WINDOW_BYTES,
      FLOW_WINDOW_BYTES,
    ])
    session.close()
  })
})

describe('key exchange', () => {
  test('takes parts in any order, reports them, and commits only a whole set', async () => {
    const set = keysFor(large)
    const status = () => ask(KeyExchange.GetKeySetStatus, set)
    expect((await status()).state).toBe('KEY_SET_STATE_ABSENT')
    await sendPart(set, 2)
    await sendPart(set, 0)
    const bytesReceived = set.parts[0].length + set.parts[2].length
    expect(await status()).toMatchObject({
      state: 'KEY_SET_STATE_PARTIAL',
      partsReceived: [0, 2],
      bytesReceived,
    })
    await expect(ask(KeyExchange.CommitKeySet, set)).rejects.toMatchObject(
      refusal('FAILED_PRECONDITION', /part 1/),
    )

    await sendPart(set, 1)
    await Promise.all([1, 2].map(() => connection.ask(KeyExchange.CommitKeySet, () => [set]).catch(() => {})))
    expect((await status()).state).toBe('KEY_SET_STATE_READY')
    await ask(KeyExchange.CommitKeySet, set)
    await expect(
      predict({ header: { keySets: [{ id: set.keySetId, keys: keys.keys }] } }),
    ).rejects.toMatchObject(refusal('INVALID_ARGUMENT', /other parameters/))
    await ask(KeyExchange.DeleteKeySet, set)
    expect((await status()).state).toBe('KEY_SET_STATE_ABSENT')
  })

  test.each([
    [
      'a truncated part',
      (set) => sendPart(set, 0, set.parts[0].subarray(1)),
      'INVALID_ARGUMENT',
      /ends after/,
    ],
    [
      'an oversized part',
      (set) => sendPart(set, 0, new Uint8Array(2 ** 24)),
      'INVALID_ARGUMENT',
      /runs past/,
    ],
    ['a changed part', (set) => sendPart(set, 0, set.parts[0].with(99, 1)), 'DATA_LOSS', /digest/],
    ['a part past the last', (set) => sendPart(set, 1, set.parts[0]), 'INVALID_ARGUMENT', /no part 1/],
    [
      'an id that is not hex',
      (set) => sendPart({ ...set, uploadId: '../up' }, 0),
      'INVALID_ARGUMENT',
      /upload_id/,
    ],
    [
      'a wrong name for the set',
      (set) => upload({ ...set, keySetId: sha256('') }),
      'DATA_LOSS',
      /does not match/,
    ],
  ])('refuses %s, and keeps nothing', async (_, attempt, code, message) => {
    const set = keysFor(small)
    await expect(attempt(set)).rejects.toMatchObject(refusal(code, message))
    expect((await ask(KeyExchange.GetKeySetStatus, set)).state).toBe('KEY_SET_STATE_ABSENT')
  })
})

describe('a prediction', () => {
  test.each([
    ['a truncated ciphertext', () => ({ bytes: ciphertext(-1) }), 'INVALID_ARGUMENT', /ends after/],
    ['an oversized ciphertext', () => ({ bytes: ciphertext(1) }), 'INVALID_ARGUMENT', /runs past/],
    ['residues past their prime', () => ({ bytes: ciphertext().fill(255) }), 'INVALID_ARGUMENT', /prime/],
    ['no header', () => ({ requests: [...chunksOf(ciphertext())] }), 'INVALID_ARGUMENT', /header/],
    ['an empty stream', () => ({ requests: [] }), 'INVALID_ARGUMENT', /header/],
    ['no version', () => ({ header: { model: { name: 'scores' } } }), 'INVALID_ARGUMENT', /version/],
    [
      'another version',
      () => ({ header: { model: { name: 'scores', version: 'x' } } }),
      'NOT_FOUND',
      /newest/,
    ],
    [
      'no plan',
      () => ({ header: { model: { ...keys.model, plan: '' } } }),
      'INVALID_ARGUMENT',
      /name a plan/,
    ],
    [
      'unknown keys',
      () => ({ header: { keySets: keysFor(small).keySets } }),
      'FAILED_PRECONDITION',
      /upload/,
    ],
    [
      'keys past their prime',
      async () => ({ header: await upload(keysFor(small, { byte: 255 })) }),
      'INVALID_ARGUMENT',
      /prime/,
    ],
  ])('with %s gets a clear status, and the same worker goes on', async (_, make, code, message) => {
    await expect(predict(await make())).rejects.toMatchObject(refusal(code, message))
    await predict()
    expect(server.log.filter(({ msg }) => msg === 'worker started')).toHaveLength(1)
  })

  test('on a stalled worker leaves health answered, the queue bounded and deadlines kept', async () => {
    process.kill(server.workerPid(), 'SIGSTOP')
    const stages = []
    const onStage = (stage) => stages.push(stage)
    const leaving = [new AbortController(), new AbortController()]
    const held = leaving.map(({ signal }) => predict({ onStage, signal }).catch(({ code }) => code))
    await eventually(() => stages.includes('queued'))

    expect(await ask(Health.Check, { service: 'veil.v1.PhoenixInference' })).toEqual({ status: 'SERVING' })
    await expect(predict()).rejects.toMatchObject({
      code: 'RESOURCE_EXHAUSTED',
      retryAfterMs: expect.any(Number),
    })

    for (const controller of leaving) controller.abort()
    expect(await Promise.all(held)).toEqual(['CANCELLED', 'CANCELLED'])
    await eventually(() => server.log.filter(({ code }) => code === 'CANCELLED').length === 2)
    await expect(predict({ timeoutMs: 100 })).rejects.toMatchObject({ code: 'DEADLINE_EXCEEDED' })
    process.kill(server.workerPid(), 'SIGCONT')
    await predict()
  })

  test('survives the death of the worker that is ahead of it', async () => {
    const first = server.workerPid()
    process.kill(first, 'SIGSTOP')
    const stages = []
    const both = [1, 2].map(() =>
      predict({ onStage: (stage) => stages.push(stage) }).catch(({ code }) => code),
    )
    await eventually(() => stages.includes('queued'))
    process.kill(first, 'SIGKILL')
    expect((await Promise.all(both)).sort()).toEqual(['UNAVAILABLE', undefined])
    expect(server.workerPid()).not.toBe(first)
  })
})

test('no refused call is left open: the server drains without having to force any', async () => {
  await server.stop()
  expect(server.log.at(-1).msg).toBe('stopping')
  expect(() => process.kill(server.workerPid(), 0)).toThrow(/ESRCH/)
})
