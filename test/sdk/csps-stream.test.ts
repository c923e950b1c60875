// The CSPS client against a server that breaks streams, misbehaves, or lies.

import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { Server, ServerCredentials, status } from '@grpc/grpc-js'
import { afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest'
import { fromFloat16, toFloat16 } from '../../common/csps/float16.js'
import { CspsInference, Models } from '../../common/grpc/contract.js'
import { descriptionToWire } from '../../common/grpc/descriptions.js'
import { inOrder } from '../../common/in-order.js'
import { abortable } from '../../common/waiting.js'
import { Binder } from '../../sdk/csps/binding.js'
import { doublingModel } from '../support/csps.js'
import { atEnd, eventually, newClient } from '../support/server.js'

const subject = doublingModel('doubling')
const inputs = (count) => Array.from({ length: count }, (_, n) => subject.input(n))
const classes = (count) => Array.from({ length: count }, (_, n) => n % 4)

let address, offered, respond, seen, calls

function honest({ id, tensor }) {
  const values = fromFloat16(tensor, new Float32Array(tensor.length / 2))
  return { id, tensor: toFloat16(values.map((value) => 2 * value)) }
}
const answerAll = (call, frames) => call.write({ replies: frames.map(honest) })
const fail = (call, code) => call.emit('error', { code, details: 'as the test asks' })

beforeAll(async () => {
  const server = new Server()
  server.addService(Models, {
    DescribeModel: (_, answer) => answer(null, { model: descriptionToWire(offered) }),
  })
  server.addService(CspsInference, {
    Infer(call) {
      calls++
      call.on('end', () => call.end())
      call.on('data', ({ frames }) => {
        seen.push(...frames)
        if (call.writable) respond(call, frames)
      })
    },
  })
  atEnd(() => server.forceShutdown())
  const port = await promisify(server.bindAsync).call(
    server,
    '127.0.0.1:0',
    ServerCredentials.createInsecure(),
  )
  address = `127.0.0.1:${port}`
})
beforeEach(() => {
  offered = subject.description
  respond = answerAll
  seen = []
  calls = 0
})
afterEach(() => {
  vi.useRealTimers()
  vi.restoreAllMocks()
})

async function open(options, head = subject.head) {
  return (await newClient(address, options)).csps('doubling', { head })
}

async function collect(results) {
  const outcomes = []
  for await (const result of results) outcomes.push(result.code ?? result.class)
  return outcomes
}

describe('the head', () => {
  test('is not talked down to unit binding', async () => {
    offered = { ...offered, binding: 'unit' }
    await expect(open()).rejects.toMatchObject({
      code: 'BAD_RESPONSE',
      message: expect.stringMatching(/unit binding.*has phase/),
    })
    expect(seen).toEqual([])
  })

  test('with unit binding sends nothing until the app accepts the leak', async () => {
    const { description, head, input } = doublingModel('doubling', { binding: 'unit' })
    offered = description
    const onSend = vi.fn()
    const client = await newClient(address, { onSend })
    for (const acceptLeak of [undefined, false, 'false']) {
      await expect(client.csps('doubling', { head, acceptLeak })).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
        message: expect.stringMatching(/unit binding.*acceptLeak/),
      })
    }
    expect(onSend).not.toHaveBeenCalled()
    const model = await client.csps('doubling', { head, acceptLeak: true })
    expect((await model.predict(input(2))).class).toBe(2)
  })

  test('keeps its own labels and input range', async () => {
    offered = { ...offered, labels: ['w', 'x', 'y', 'z'], input: { ...offered.input, max: [1000] } }
    const model = await open()
    expect((await model.predict(subject.input(2))).label).toBe('c')
    await expect(model.predict(subject.input(2).fill(2))).rejects.toThrow(/0 to 1\./)
  })

  test.each([
    ['is missing', null, /needs its `head`/],
    ['is not ONNX', Buffer.from('not a network'), /not an ONNX file/],
    ['is cut short', subject.head.subarray(0, 100), /damaged/],
    ['is the main network', subject.network, /no valid "veil" metadata/],
    ['names no binding', subject.headWith({ binding: 'none' }), /no valid "veil" metadata/],
    ['is of a newer format', subject.headWith({ formatVersion: 2 }), /needs a newer Veil/],
    ['takes another shape', subject.headWith({ outputShape: [1, 7, 6] }), /takes N × 1 × 6 × 7/],
  ])('is refused when it %s', (_, head, message) => expect(open({}, head)).rejects.toThrow(message))
})

test('many streams and inputs at once raise no warning of a leak', async () => {
  const warn = vi.spyOn(process, 'emitWarning')
  const model = await open()
  await Promise.all(inputs(12).map(() => collect(model.predictStream(inputs(2)))))
  const waitFor = (n, signal) => abortable(sleep(10, n), signal)
  for await (const _ of inOrder(classes(12), waitFor, { window: 12 }));
  expect(warn).not.toHaveBeenCalled()
})

describe('a broken stream', () => {
  test('is reopened, and only the same bytes go again', async () => {
    respond = (call, frames) => {
      if (calls > 5) return answerAll(call, frames)
      if (calls % 2 === 0) answerAll(call, frames.slice(0, 3))
      return calls === 3
        ? call.end()
        : fail(call, calls === 4 ? status.DEADLINE_EXCEEDED : status.UNAVAILABLE)
    }
    expect(await collect((await open()).predictStream(inputs(100)))).toEqual(classes(100))
    expect(calls).toBe(6)
    expect(seen.length).toBeGreaterThan(100)
    expect(new Set(seen.map(({ tensor }) => tensor.toString('hex'))).size).toBe(100)
  })

  test.each(['UNAVAILABLE', 'NOT_FOUND'])(
    'that stays %s gives each input one error, then recovers',
    async (code) => {
      respond = (call) => fail(call, status[code])
      const model = await open({ retrySeconds: 0.1 })
      expect(await collect(model.predictStream(inputs(12), { window: 4 }))).toEqual(Array(12).fill(code))
      respond = answerAll
      expect((await model.predict(subject.input(1))).class).toBe(1)
    },
  )

  test('is noticed when the server goes silent', async () => {
    respond = () => {}
    const model = await open()
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
    const outcome = model.predict(subject.input(0)).catch((error) => error.code)
    vi.advanceTimersByTime(60_000)
    expect(await outcome).toBe('DEADLINE_EXCEEDED')
  })
})

describe('replies', () => {
  test('may come in any order, twice, or for no frame', async () => {
    respond = (call, frames) =>
      answerAll(call, [{ ...frames[0], id: 9999 }, ...frames.toReversed(), ...frames])
    expect(await collect((await open()).predictStream(inputs(30)))).toEqual(classes(30))
  })

  test('that are bad fail their own inputs alone', async () => {
    const faults = {
      1: { tensor: Buffer.alloc(10) },
      2: { tensor: Buffer.alloc(84, 0xff) },
      3: {},
      4: { failure: { code: status.INTERNAL, message: 'no' } },
    }
    respond = (call, frames) =>
      call.write({
        replies: frames.map((frame) =>
          faults[frame.id] ? { id: frame.id, ...faults[frame.id] } : honest(frame),
        ),
      })
    const outcomes = await collect((await open()).predictStream(inputs(6)))
    expect(outcomes).toEqual([0, 'BAD_RESPONSE', 'BAD_RESPONSE', 'BAD_RESPONSE', 'INTERNAL', 1])
    expect(calls).toBe(1)
  })

  test("that are errors carry the frame's id, or that of the stream that failed", async () => {
    const model = await open()
    let stream
    respond = (call, [{ id }]) => {
      ;[stream] = call.metadata.get('x-request-id')
      if (id === 0) call.write({ replies: [{ id, tensor: Buffer.alloc(10) }] })
      else fail(call, status.NOT_FOUND)
    }
    const error = await model.predict(subject.input(0)).catch((error) => error)
    expect(error.requestId).toBe(`${stream}.0`)
    const { value } = await model.predictStream(inputs(1)).next()
    expect(value).toMatchObject({ code: 'NOT_FOUND', requestId: stream })
  })

  test('of an ensemble are averaged as probabilities', async () => {
    respond = (call, [first, second]) =>
      call.write({ replies: [honest(first), { ...second, tensor: Buffer.alloc(84) }] })
    const { probabilities } = await (await open()).predict(subject.input(0), { ensemble: 2 })
    expect(probabilities[0]).toBeCloseTo((1 / (1 + 3 * Math.exp(-7.5)) + 1 / 4) / 2, 3)
    expect(seen[0].tensor).not.toEqual(seen[1].tensor)
  })
})

describe('predictStream', () => {
  test('takes no more than its window from a slow reader, and ends the source when the reader leaves', async () => {
    const source = { taken: 0, hasEnded: false }
    function* endless() {
      try {
        while (true) yield subject.input(source.taken++)
      } finally {
        source.hasEnded = true
      }
    }
    for await (const _ of (await open()).predictStream(endless(), { window: 5 })) {
      await sleep(50)
      break
    }
    await eventually(() => source.hasEnded)
    expect(source.taken).toBe(6)
  })

  test('answers a live source that waits for each result, and reuses its buffer', async () => {
    const [buffer, outcomes] = [subject.input(0), []]
    async function* camera() {
      for (let n = 0; n < 4; n++) {
        buffer.set(subject.input(n))
        yield buffer
        buffer.fill(0)
        await eventually(() => outcomes.length > n)
      }
      throw new Error('unplugged')
    }
    const read = async () => {
      for await (const result of (await open()).predictStream(camera())) outcomes.push(result.class)
    }
    await expect(read()).rejects.toThrow('unplugged')
    expect(outcomes).toEqual(classes(4))
  })

  test('gives a bad input its error in its place, and sends nothing for it', async () => {
    const bad = [new Float32Array(5), subject.input(0).fill(Number.NaN), subject.input(0).fill(9), null]
    const outcomes = await collect((await open()).predictStream([subject.input(3), ...bad, subject.input(2)]))
    expect(outcomes).toEqual([3, ...Array(4).fill('INVALID_ARGUMENT'), 2])
    expect(seen).toHaveLength(2)
  })

  test.each([{ ensemble: 0 }, { ensemble: 65 }, { ensemble: 1.5 }, { window: 0 }, { window: 1e6 }])(
    'refuses %j',
    async (options) => {
      await expect(collect((await open()).predictStream([], options))).rejects.toThrow(
        /whole number from 1 to/,
      )
    },
  )
})

describe('predictLive', () => {
  const fates = async (results, each = () => {}) => {
    const all = []
    for await (const result of results) {
      all.push([result.index, result.code ?? result.class ?? result.status])
      await each(result)
    }
    return all
  }

  test('numbers its results, keeps errors in place, and copies an input that has to wait', async () => {
    const buffer = subject.input(0)
    function* camera() {
      for (let n = 0; n < 6; n++) {
        buffer.set(subject.input(n))
        yield n === 4 ? null : buffer
      }
    }
    const results = (await open()).predictLive(camera(), { maxAgeSeconds: 60 })
    expect(await fates(results)).toEqual([...[0, 1, 2, 3, 'INVALID_ARGUMENT', 1].entries()])
  })

  test('drops an answer that a slow reader has let grow old, and shows nothing of it', async () => {
    const results = (await open()).predictLive(inputs(2), { maxAgeSeconds: 0.5 })
    await results.next()
    await sleep(600)
    const { value } = await results.next()
    expect(value).toMatchObject({ index: 1, status: 'dropped', class: null, label: null })
    expect(value).not.toHaveProperty('probabilities')
    await results.return()
  })

  test('piles nothing on a link that has stalled, and sends no old frame again', async () => {
    const model = await open()
    await model.predict(subject.input(0))
    let stalled
    respond = (call) => {
      stalled = call
    }
    async function* camera() {
      yield* inputs(50)
      await sleep(1100)
      expect(seen).toHaveLength(1 + 2)
      respond = answerAll
      fail(stalled, status.UNAVAILABLE)
      await sleep(200)
      yield subject.input(3)
    }
    expect(await fates(model.predictLive(camera()))).toEqual([...[...Array(50).fill('dropped'), 3].entries()])
    expect(seen.map(({ id }) => id)).toEqual([0, 1, 2, 3])
  })

  test.each([0, -1, 61, Number.NaN, '1'])('refuses an age of %j', async (maxAgeSeconds) => {
    await expect(collect((await open()).predictLive([], { maxAgeSeconds }))).rejects.toThrow(
      /above 0 and up to 60/,
    )
  })
})

test('a model is closed on leaving an `await using`', async () => {
  const model = await open()
  {
    await using held = model
    expect((await held.predict(subject.input(2))).class).toBe(2)
  }
  await expect(model.predict(subject.input(2))).rejects.toMatchObject({ code: 'CANCELLED' })
})

test('a frame that is cancelled before its turn is never sent', async () => {
  const [model, abort] = [await open(), new AbortController()]
  const cancelled = model.predict(subject.input(0), { signal: abort.signal })
  abort.abort()
  await expect(cancelled).rejects.toMatchObject({ code: 'CANCELLED' })
  await model.predict(subject.input(1))
  expect(seen.map(({ id }) => id)).toEqual([1])
})

test('every key is wiped, whether its frame is answered, cancelled or closed', async () => {
  const conceal = vi.spyOn(Binder.prototype, 'conceal')
  const liveKeys = () =>
    new Set(conceal.mock.results.map(({ value }) => value.key).filter((key) => key.some(Boolean))).size
  const client = await newClient(address)
  const model = await client.csps('doubling', { head: subject.head })
  await model.predict(subject.input(0), { ensemble: 3 })
  expect(liveKeys()).toBe(0)

  respond = () => {}
  const abort = new AbortController()
  const codeOf = (work) => work.catch((error) => error.code)
  const cancelled = [
    codeOf(model.predict(subject.input(0), { signal: abort.signal, ensemble: 12 })),
    codeOf(collect(model.predictStream(inputs(4), { signal: abort.signal }))),
  ]
  const closed = [
    codeOf(model.predict(subject.input(0))),
    codeOf(collect(model.predictStream(inputs(2)))),
    codeOf(collect(model.predictLive(inputs(9), { maxAgeSeconds: 60 }))),
  ]
  await eventually(() => seen.length === 3 + 21)
  expect(liveKeys()).toBe(21)
  abort.abort()
  expect(await Promise.all(cancelled)).toEqual(['CANCELLED', 'CANCELLED'])
  expect(liveKeys()).toBe(5)
  await client.close()
  expect(await Promise.all(closed)).toEqual(Array(3).fill('CANCELLED'))
  expect(await codeOf(model.predict(subject.input(0)))).toBe('CANCELLED')
  expect(liveKeys()).toBe(0)
})
