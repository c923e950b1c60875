// Each limit, met through a real server, and the rule of the rate.

import { once } from 'node:events'
import { connect as connectHttp2, constants } from 'node:http2'
import { connect as connectTcp } from 'node:net'
import { getPriority } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { service as Health } from 'grpc-health-check'
import { describe, expect, test } from 'vitest'
import { CspsInference, KeyExchange, Models, PhoenixInference } from '../../common/grpc/contract.js'
import { BusyError } from '../../common/grpc/status.js'
import { sha256 } from '../../common/key-sets.js'
import { Backoff } from '../../sdk/retry.js'
import { RateLimiter } from '../../services/limits/rate-limiter.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { eventually, modelsFolder, startServer, tokensFor } from '../support/server.js'
import { keysFor, outcome, wireClient } from '../support/wire.js'

const model = await scoresModel({ plans: ['one-round'] })
const fast = doublingModel('fast')
const models = saveCspsModels(await modelsFolder(model), fast)
const tokens = tokensFor('a', 'b', 'c', 'd')

const limited = (flags) => startServer(models, { flags: [...tokens, ...flags.split(' ')] })
const [server, impatient] = await Promise.all([
  // With no room for two key sets, predictions run one at a time.
  limited('--key-cache-mb 0 --queue 3 --streams 8 --caller-streams 5 --upload-streams 2 --drain-seconds 0.2'),
  limited('--idle-seconds 0.5 --caller-rate 2 --connections 8 --worker-timeout-seconds 1'),
])
const busy = (message) => ({
  code: 'RESOURCE_EXHAUSTED',
  message: expect.stringMatching(message),
  retryAfterMs: expect.any(Number),
})
const describeModel = (client) => client.ask(Models.DescribeModel, { name: 'scores' })

function openByHand(session, path) {
  const headers = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' }
  return session.request({ ...headers, authorization: 'Bearer c' }).on('error', () => {})
}

async function* andThenNothing(...messages) {
  yield* messages
  await new Promise(() => {})
}

describe('a full server', () => {
  const [a, b, c] = ['a', 'b', 'c'].map((token) => wireClient(server.address, { token }))
  let held = 0

  /** Opens calls that send nothing more, and gives the function that ends them. */
  async function hold(client, count, method, ...messages) {
    const leave = new AbortController()
    const id = `held-${held++}`
    const options = { signal: leave.signal, headers: { 'x-request-id': id } }
    for (let call = 0; call < count; call++)
      outcome(client.collect(method, andThenNothing(...messages), options))
    // A connection's calls are admitted in order.
    await outcome(describeModel(client))
    return () => {
      leave.abort()
      return eventually(() => server.log.filter(({ requestId }) => requestId === id).length === count)
    }
  }

  test("refuses calls past a caller's share and past its own, and still answers health", async () => {
    const leaves = [await hold(a, 5, CspsInference.Infer)]
    await expect(describeModel(a)).rejects.toMatchObject(busy(/caller .* 5 calls/))
    await describeModel(b)
    leaves.push(await hold(b, 3, CspsInference.Infer))
    await expect(describeModel(c)).rejects.toMatchObject(busy(/server .* 8 calls/))
    expect(await wireClient(server.grpcAddress).ask(Health.Check, { service: 'liveness' })).toEqual({
      status: 'SERVING',
    })
    for (const leave of leaves) await leave()
    await describeModel(a)
  })

  test('bounds the key parts in memory, and leaves half to others', async () => {
    const set = keysFor(model)
    const start = { header: { ...set, digest: sha256('') } }
    const leaves = [await hold(a, 1, KeyExchange.UploadKeyPart, start)]
    await expect(a.sendPart(set, 0)).rejects.toMatchObject(busy(/caller .* 1 key parts/))
    leaves.push(await hold(b, 1, KeyExchange.UploadKeyPart, start))
    await expect(c.sendPart(set, 0)).rejects.toMatchObject(busy(/server .* 2 key parts/))
    for (const leave of leaves) await leave()
  })

  test("gives a newcomer a greedy caller's place and the next turn, and serves CSPS meanwhile", async () => {
    const [ofA, ofB] = [await a.upload(keysFor(model)), await b.upload(keysFor(model))]
    await a.predict(ofA)
    expect(getPriority(server.workerPid())).toBe(Math.min(19, getPriority(server.pid) + 5))
    process.kill(server.workerPid(), 'SIGSTOP')
    let queued = 0
    const onResponse = ({ progress }) => progress?.stage === 'queued' && queued++
    const options = { onResponse, headers: { 'x-request-id': 'turn' } }
    const greedy = [1, 2, 3, 4].map(() => outcome(a.predict(ofA, options)))
    await eventually(() => queued === 3)
    await expect(a.predict(ofA)).rejects.toMatchObject(busy(/queue of 3/))
    const newcomer = b.predict(ofB, options)
    expect(await Promise.race(greedy)).toMatchObject(busy(/queue of 3/))
    await eventually(() => queued === 4)

    const frames = [{ id: 1, tensor: new Uint8Array(84) }]
    const [{ replies }] = await c.collect(CspsInference.Infer, [{ model: fast.ref, frames }])
    expect(replies[0].tensor).toHaveLength(84)

    process.kill(server.workerPid(), 'SIGCONT')
    await Promise.all([newcomer, ...greedy])
    const served = () => server.log.filter(({ requestId, code }) => requestId === 'turn' && code === 'OK')
    await eventually(() => served().length === 4)
    expect(served().map(({ caller }) => caller)).toEqual(['token:a', 'token:b', 'token:a', 'token:a'])
  })

  test('drops the oldest of too many requests that have not arrived', async () => {
    const sessions = [1, 2].map(() => connectHttp2(`http://${server.grpcAddress}`))
    const streams = Array.from({ length: 8 + 100 + 1 }, (_, index) =>
      openByHand(sessions[index % 2], Models.DescribeModel.path),
    )
    await eventually(() => streams.some(({ closed }) => closed))
    expect(streams.filter(({ closed }) => closed)).toMatchObject([{ id: 1 }])
    await describeModel(a)
    for (const session of sessions) session.destroy()
  })

  test('cuts off, when it stops, the calls that outlast the drain', async () => {
    await hold(a, 1, PhoenixInference.Predict)
    await server.stop()
    expect(server.log.find(({ msg }) => /cut off/.test(msg))).toMatchObject({ calls: 1 })
  })
})

describe('an impatient server', () => {
  const patient = (token) => wireClient(impatient.address, { token, retrySeconds: 60 })
  const a = patient('a')
  const keys = keysFor(model)

  /** A call by hand, whose caller lets no response through. */
  async function resetCodeOf(path, message?) {
    const session = connectHttp2(`http://${impatient.grpcAddress}`, { settings: { initialWindowSize: 0 } })
    const stream = openByHand(session, path)
    for (let count = 0; message && count < 64; count++) {
      stream.write(Buffer.concat([Buffer.of(0, 0, 0, 0, message.length), message]))
    }
    await new Promise((resolve) => stream.resume().on('close', resolve))
    session.destroy()
    return stream.rstCode
  }

  test('refuses a caller past its rate, and the SDK waits for as long as it is told', async () => {
    const hasty = wireClient(impatient.address, { token: 'b' })
    const outcomes = await Promise.all(Array.from({ length: 20 }, () => outcome(describeModel(hasty))))
    expect(outcomes.slice(0, 4).map(({ code }) => code)).toEqual(['OK', 'OK', 'OK', 'OK'])
    expect(outcomes.at(-1)).toMatchObject(busy(/2 calls a second/))
    await describeModel(a)
    const headers = { 'x-request-id': 'patient' }
    await patient('b').connection.ask(Models.DescribeModel, () => [{ name: 'scores' }], { headers })
    const attempts = () => impatient.log.filter(({ requestId }) => requestId === 'patient')
    await eventually(() => attempts().at(-1)?.code === 'OK')
    expect(attempts().length).toBeLessThanOrEqual(2)
  })

  test('ends a call whose caller sends nothing, or a byte now and then', async () => {
    await a.upload(keys)
    async function* drip() {
      yield { header: keys }
      while (true) yield await sleep(100, { chunk: new Uint8Array(1) })
    }
    for (const requests of [andThenNothing({ header: keys }), drip()]) {
      await sleep(500)
      await expect(a.collect(PhoenixInference.Predict, requests)).rejects.toMatchObject(
        busy(/sent too little/),
      )
    }
  })

  test('resets a call whose request never comes, and one whose caller does not read', async () => {
    const request = CspsInference.Infer.requestSerialize({ model: fast.ref, frames: [{ id: 1 }] })
    const codes = [resetCodeOf(Models.DescribeModel.path), resetCodeOf(CspsInference.Infer.path, request)]
    expect(await Promise.all(codes)).toEqual(codes.map(() => constants.NGHTTP2_ENHANCE_YOUR_CALM))
    await eventually(() => impatient.log.some(({ reason }) => /read too little/.test(reason)))
  })

  test('replaces a worker that hangs', async () => {
    const hung = impatient.workerPid()
    process.kill(hung, 'SIGSTOP')
    await eventually(async () => (await outcome(a.predict(keys))).code === 'UNAVAILABLE')
    await eventually(() => impatient.workerPid() !== hung)
    expect(impatient.log.find(({ msg }) => msg === 'worker hung').workerPid).toBe(hung)
  })

  test('closes connections past its limit', async () => {
    const [host, port] = impatient.grpcAddress.split(':')
    const sockets = Array.from({ length: 9 }, () => connectTcp(Number(port), host).resume())
    expect(await Promise.race(sockets.map((socket) => once(socket, 'close')))).toEqual([false])
    for (const socket of sockets) socket.destroy()
  })
})

test('the rate allows its burst and no more, and its hint is exact', () => {
  const gaps = fc.array(fc.integer({ min: 0, max: 60 }), { size: 'max', maxLength: 80 })
  fc.assert(
    fc.property(gaps, (gapsMs) => {
      const rate = new RateLimiter(10)
      let now = 0
      let allowed = 0
      for (const gap of gapsMs) {
        now += gap
        const waitMs = rate.take('a', now)
        if (waitMs > 0) {
          expect(allowed).toBeGreaterThanOrEqual(20)
          expect(rate.take('a', now + waitMs - 0.5)).toBeGreaterThan(0)
          now += waitMs
          expect(rate.take('a', now)).toBe(0)
        }
        expect(++allowed).toBeLessThanOrEqual(20 + now / 100)
      }
    }),
    { numRuns: 20 },
  )
})

test('closing a client ends its wait for a retry, and a hint past its patience is not waited for', async () => {
  const closing = new AbortController()
  const hour = new BusyError('busy', 3_600_000)
  await expect(new Backoff(1000, closing.signal).wait(hour)).rejects.toBe(hour)
  const waiting = new Backoff(1e9, closing.signal).wait(hour)
  closing.abort()
  await expect(waiting).rejects.toMatchObject({ code: 'CANCELLED' })
})
