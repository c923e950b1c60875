// What a server does in the middle of a round: with clients that stall or cheat, at its limits, and as things end.

import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { chunksOf } from '../../common/grpc/streams.js'
import { keyMemoryBytes } from '../../engine/evaluators/key-memory.js'
import { peakBytes } from '../../engine/program/cost.js'
import { verdictModel } from '../support/models.js'
import { eventually, modelsFolder, newClient, startServer, tokensFor } from '../support/server.js'
import { answerOf, keysFor, outcome, wireClient } from '../support/wire.js'

const model = await verdictModel({ plans: ['light'] })
const { encryption, refreshes } = model.description
const last = refreshes.flat().length - 1
const refusal = (code, message) => ({ code, message: expect.stringMatching(message) })

/** A server, and callers that have uploaded their keys to it. */
async function site(names, flags = '') {
  const models = await modelsFolder(model)
  const own = [...tokensFor('sdk', ...names), '--threads', '1', '--metrics-listen', '127.0.0.1:0']
  const server = await startServer(models, { flags: [...own, ...flags.split(' ').filter(Boolean)] })
  const callers = []
  // In order, since a caller's keys go to a worker as they arrive.
  for (const token of names) {
    const wire = wireClient(server.address, { token })
    const keys = await wire.upload(keysFor(model))
    callers.push({
      keys,
      predict: (options?) => wire.predict(keys, options),
      pause: (options?) => wire.pause(keys, options),
    })
  }
  const logged = (message) => server.log.filter(({ msg }) => msg === message)
  return { server, models, logged, callers }
}

const { server, models, logged, callers } = await site(
  ['honest', 'hostile'],
  '--paused-seconds 100 --idle-seconds 100',
)
const [honest, hostile] = callers
const client = await newClient(server.address, { token: 'sdk' })

async function expectRightVerdict(watch = {}) {
  const verdict = await (await client.phoenix('verdict')).certify(Float32Array.of(1, 0, 0, 0), watch)
  expect(verdict).toMatchObject({ label: 'yes', plan: 'light' })
}

describe('a hostile client', () => {
  const sized = (index, change) => new Uint8Array(hostile.keys.answers[index].length + change)
  const at = (place, messages) => (index, right) => (index === place ? messages(right) : right)

  test.each([
    [
      'answers a refresh that was not asked',
      at(0, () => answerOf(7, sized(0, 0))),
      /refresh 0, and got one to refresh 7/,
    ],
    ['replays an answer', at(0, (right) => [...right, ...right]), /refresh 1, and got one to refresh 0/],
    ['leaves the header out', at(0, (right) => right.slice(1)), /expected the answer to refresh 0/],
    ['starts again', at(0, () => [{ header: hostile.keys }]), /expected the answer to refresh 0/],
    ['sends garbage', at(0, () => answerOf(0, sized(0, 0).fill(255))), /prime/],
    ['sends too much', at(0, () => answerOf(0, sized(0, 1))), /runs past/],
    ['sends too little', at(last, () => answerOf(last, sized(last, -1))), /ends after/],
    ['closes its side early', at(last, () => []), /expected the answer/],
    ['goes on after its last answer', at(last, (right) => [...right, ...chunksOf(sized(0, 0))]), /runs past/],
  ])('that %s fails alone', async (_, answer, message) => {
    const bystander = await honest.pause()
    await expect(hostile.predict({ answer })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', message))
    bystander.resume()
    expect(await bystander.ended).toEqual({ code: 'OK' })
  })

  test('that stalls holds no core and no place in the queue', async () => {
    const stalled = [await hostile.pause(), await hostile.pause()]
    await expectRightVerdict()
    expect([await server.metric('veil_paused_predictions'), await server.metric('veil_queue_depth')]).toEqual(
      [2, 0],
    )
    for (const { resume } of stalled) resume()
    expect(await Promise.all(stalled.map(({ ended }) => ended))).toEqual([{ code: 'OK' }, { code: 'OK' }])
  })

  test('has cost nobody a worker or a reload of keys', async () => {
    expect(logged('worker started')).toHaveLength(1)
    expect(await server.metric('veil_key_loads_total')).toBe(0)
    expect(server.log.filter(({ level }) => level >= 40)).toEqual([])
  })
})

describe('in the middle of a round', () => {
  test('a cancellation and a deadline free the prediction', async () => {
    const leaving = new AbortController()
    const { ended } = await honest.pause({ signal: leaving.signal })
    leaving.abort()
    const late = outcome(honest.predict({ timeoutMs: 2000, answer: () => new Promise(() => {}) }))
    expect([(await ended).code, (await late).code]).toEqual(['CANCELLED', 'DEADLINE_EXCEEDED'])
    await eventually(async () => (await server.metric('veil_open_streams')) === 0)
    expect(await server.metric('veil_paused_predictions')).toBe(0)
  })

  test("a worker's death fails the prediction at once, and the SDK starts its own again", async () => {
    const { ended } = await honest.pause()
    let victim = server.workerPid()
    await expectRightVerdict({
      onProgress({ round }) {
        if (round !== 2 || !victim) return
        process.kill(victim, 'SIGKILL')
        victim = undefined
      },
    })
    expect(await ended).toMatchObject(refusal('UNAVAILABLE', /worker stopped/))
    expect(logged('worker died')).toHaveLength(1)
  })

  test('a withdrawn model and a stopping server let the prediction finish', async () => {
    const [first, second] = [await honest.pause(), await hostile.pause()]
    rmSync(join(models, 'verdict'), { recursive: true })
    process.kill(server.pid, 'SIGHUP')
    await eventually(() => logged('models loaded').length === 2)
    await expect(honest.predict()).rejects.toMatchObject({ code: 'NOT_FOUND' })
    first.resume()
    expect(await first.ended).toEqual({ code: 'OK' })
    expect(logged('models unloaded')).toEqual([])

    const stopped = server.stop()
    await eventually(() => logged('stopping').length > 0)
    second.resume()
    expect(await second.ended).toEqual({ code: 'OK' })
    await stopped
    expect(logged('models unloaded')).toHaveLength(1)
  })
})

describe('paused predictions', () => {
  const keyBytes = encryption.keys.reduce((sum, key) => sum + keyMemoryBytes(encryption, key), 0)
  const ciphertextBytes = peakBytes(model.plans[0])
  const busy = (message) => ({ ...refusal('RESOURCE_EXHAUSTED', message), retryAfterMs: expect.any(Number) })

  test('are limited in number and memory, and a greedy caller makes way', async () => {
    // Room for two callers' keys and three predictions.
    const megabytes = (2 * keyBytes + 3.5 * ciphertextBytes) / 1e6
    const flags = `--paused 3 --paused-mb ${megabytes} --paused-seconds 100 --idle-seconds 100`
    const [greedy, second, third] = (await site(['a', 'b', 'c'], flags)).callers
    const held = [await greedy.pause(), await greedy.pause(), await greedy.pause()]
    await expect(greedy.predict()).rejects.toMatchObject(busy(/limit of 3 predictions with refreshes/))
    held.push(await second.pause())
    expect(await held[2].ended).toMatchObject(busy(/limit of 3 predictions with refreshes/))
    await expect(third.predict()).rejects.toMatchObject(
      busy(/would hold [\d.]+ MB, and the limit is [\d.]+ MB/),
    )

    for (const { resume } of held) resume()
    const codes = await Promise.all(held.map(async ({ ended }) => (await ended).code))
    expect(codes).toEqual(['OK', 'OK', 'RESOURCE_EXHAUSTED', 'OK'])
    await third.predict()
  })

  test('are limited in time', async () => {
    const { callers, server } = await site(['a'], '--paused-seconds 0.3')
    const { ended } = await callers[0].pause()
    expect(await ended).toMatchObject(busy(/refresh 0 within the limit of 0.3 seconds/))
    await eventually(() => server.log.some(({ limit }) => limit === 'paused-seconds'))
  })

  test('are refused for good if one alone is too large', async () => {
    const [caller] = (await site(['a'], '--paused-mb 1')).callers
    const { message, retryAfterMs } = await outcome(caller.predict())
    expect(message).toMatch(/would hold [\d.]+ MB while it is paused, and the limit is 1 MB/)
    expect(retryAfterMs).toBeGreaterThan(60_000)
  })
})

test('several workers each keep their own callers, and run while another is stopped', async () => {
  const { server, logged, callers } = await site(['a', 'b'], '--workers 2')
  for (const caller of [...callers, ...callers]) await caller.predict()
  expect(await server.metric('veil_key_loads_total')).toBe(0)

  const [first] = logged('worker started').map(({ workerPid }) => workerPid)
  process.kill(first, 'SIGSTOP')
  const held = [1, 2].map(() => outcome(callers[0].predict()))
  await callers[1].predict()
  // A caller whose own worker is far behind has its keys copied.
  await callers[0].predict()
  expect(await server.metric('veil_key_loads_total')).toBe(1)
  process.kill(first, 'SIGKILL')
  expect((await Promise.all(held)).map(({ code }) => code)).toEqual(['UNAVAILABLE', 'UNAVAILABLE'])
})
