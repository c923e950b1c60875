import fc from 'fast-check'
import { expect, test } from 'vitest'
import { costOf, Flow, WINDOW_BYTES } from '../../common/web/flow.js'
import { decodeFrame, encodeFrame, FramingError, PIECE_BYTES } from '../../common/web/framing.js'

const call = fc.integer({ min: 0, max: 2 ** 32 - 1 })
const metadata = fc.dictionary(fc.string(), fc.string({ unit: 'binary' }), { noNullPrototype: true })
const record = (kinds, fields = {}) =>
  fc.record({ kind: fc.constantFrom(...kinds), call, ...fields }, { noNullPrototype: true })
const frames = fc.oneof(
  record(['beat', 'finish', 'cancel', 'leaving']),
  record(['message'], { bytes: fc.uint8Array() }),
  record(['credit'], { amount: call }),
  record(['open'], { opening: fc.record({ path: fc.string(), metadata, timeoutMs: fc.nat() }) }),
  record(['status'], { ending: fc.record({ code: fc.nat(16), details: fc.string(), metadata }) }),
)

test('a frame is read as it was written', () => {
  fc.assert(fc.property(frames, (frame) => void expect(decodeFrame(encodeFrame(frame))).toEqual(frame)))
})

test('a frame has the bytes that the docs give', () => {
  expect([...encodeFrame({ kind: 'credit', call: 258, amount: 65 })]).toEqual([4, 0, 0, 1, 2, 0, 0, 0, 65])
})

test.each([
  '{"path":"/","metadata":{"authorization":"secret"',
  '[]',
  '{}',
  '{"path":"/","metadata":{"a":1}}',
  '{"path":"/","timeoutMs":-1}',
])('the opening %s is refused, and not quoted', (json) => {
  const decode = () => decodeFrame(Buffer.concat([Buffer.of(1, 0, 0, 0, 1), Buffer.from(json)]))
  expect(decode).toThrow(FramingError)
  expect(decode).not.toThrow(/secret/)
})

test('messages arrive whole and in order, and a sender is never more than a window and a message ahead', async () => {
  const size = fc.oneof(fc.constantFrom(0, PIECE_BYTES, 2 * PIECE_BYTES, 2 ** 20), fc.nat(2 ** 20))
  const property = fc.asyncProperty(fc.array(size, { maxLength: 12 }), async (sizes) => {
    const to = (peer) => (frame) => peer().accept(decodeFrame(encodeFrame(frame)))
    const sender = new Flow(
      1,
      to(() => receiver),
      2 ** 20,
    )
    const receiver = new Flow(
      1,
      to(() => sender),
      2 ** 20,
    )
    const messages = sizes.map((length, index) => Buffer.alloc(length, `message ${index}`))
    let ahead = 0
    async function sendAll() {
      for (const message of messages) {
        await sender.send(message)
        ahead += costOf(message)
      }
      receiver.finish()
    }
    sendAll()
    for (const message of messages) {
      await new Promise(setImmediate)
      expect(ahead).toBeLessThan(WINDOW_BYTES + costOf(new Uint8Array(2 ** 20)))
      ahead -= costOf(message)
      expect(message.equals(await receiver.receive())).toBe(true)
    }
    expect(await receiver.receive()).toBeUndefined()
  })
  await fc.assert(property, { numRuns: 25 })
})

test('an abort ends the waits of both directions', async () => {
  const flow = new Flow(1, () => {}, WINDOW_BYTES)
  await flow.send(new Uint8Array(WINDOW_BYTES))
  const waits = [flow.send(new Uint8Array()), flow.receive()]
  flow.abort('gone')
  expect((await Promise.allSettled(waits)).map(({ reason }) => reason)).toEqual(['gone', 'gone'])
})
