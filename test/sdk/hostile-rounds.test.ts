// The `light` protocol against a server that does not follow it.

import { randomBytes } from 'node:crypto'
import { beforeEach, describe, expect, test } from 'vitest'
import { packRows } from '../../common/ckks/residues.js'
import { ciphertextBytes, freshBytes, SEED_BYTES } from '../../common/ckks/sizes.js'
import { VeilError } from '../../common/errors.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { inputShape, REFRESH_PRIMES, refreshShapes } from '../../common/models/traffic.js'
import { toStatus } from '../../common/node/status.js'
import { insecureParameters } from '../support/ckks.js'
import { scoresModel } from '../support/models.js'
import { filesIn, newClient, newFolder } from '../support/server.js'
import { newVersion, startMock } from './mock.js'

const INPUT = [0, 0, 0, 0]
// Five primes are secure at this ring, and far quicker to make keys for than the real plan's.
const parameters = insecureParameters(2 ** 13, 4)
const rotation = (step) => ({ kind: 'rotation', step, primes: 3, specialPrimes: 2 })
const light = {
  ...(await scoresModel({ plans: ['one-round'] })).description,
  plan: 'light',
  plans: ['light', 'one-round'],
  encryption: { ...parameters, keys: [rotation(1), { kind: 'encryption', primes: 2, specialPrimes: 1 }] },
  upload: { primes: 3, period: 2048 },
  refreshes: [[4, 2], [3]],
  result: { version: 1, primes: 1, scale: 2 ** 20, slots: [0, 1, 2] },
}
const MASKED_BYTES = ciphertextBytes(parameters, REFRESH_PRIMES)

const mock = await startMock(light)
const keyDir = newFolder()
const client = await newClient(mock.address, { keyDir })
const model = await client.phoenix('scores')

const refresh = (index, bytes = new Uint8Array(MASKED_BYTES)) => [{ refresh: { index } }, ...chunksOf(bytes)]
const refreshes = (...indices) => indices.flatMap((index) => refresh(index))
const result = (plan = 'light', version = light.version) => [
  { result: { model: { ...light, plan, version } } },
  ...chunksOf(new Uint8Array(ciphertextBytes(parameters, 1))),
]

/** What the client sent in each call. */
let transcripts = []
beforeEach(() => {
  Object.assign(mock, { offered: light, calls: [] })
  transcripts = []
})

/** Sends `first` at once, and `last` when the client has closed its side. */
function serve(first, last = result()) {
  return (call) => {
    const transcript = []
    transcripts.push(transcript)
    call.on('data', (message) => transcript.push(message))
    call.on('end', () => {
      for (const message of last) call.write(message)
      call.end()
    })
    for (const message of first) call.write(message)
  }
}

/** Every message, with a chunk's length in place of its content. */
const outline = (transcript) => transcript.map(({ chunk, ...rest }) => ({ ...rest, chunk: chunk?.length }))

function ciphertextsOf(transcript) {
  const groups = []
  for (const { chunk } of transcript) chunk ? groups.at(-1).push(chunk) : groups.push([])
  return groups.map((chunks) => Buffer.concat(chunks))
}

const seedOf = (bytes) => bytes.subarray(0, SEED_BYTES).toString('hex')

/** Each polynomial is a constant, so with c₁ = 1 it decrypts to the secret key itself. */
function constants(c0, c1) {
  const primes = parameters.primes.slice(0, REFRESH_PRIMES)
  const rows = [c0, c1].flatMap((of) =>
    primes.flatMap((prime) => Array(parameters.ringDegree).fill(of(prime))),
  )
  return packRows(Uint32Array.from(rows), parameters.ringDegree, [...primes, ...primes])
}

test('whatever a refresh holds, the client’s messages differ only in their random content', async () => {
  const [zero, one, half] = [() => 0, () => 1, (prime) => prime >> 1]
  const crafted = [
    constants(zero, zero),
    constants(zero, one),
    constants(half, one),
    constants(zero, half),
    new Uint8Array(MASKED_BYTES).fill(255),
    randomBytes(MASKED_BYTES),
  ]
  const outcomes = []
  for (const bytes of crafted) {
    mock.predict = serve([0, 1, 2].flatMap((index) => refresh(index, bytes)))
    const progress = []
    const { requestId, seconds, keyBytesSent, ...answer } = await model.predict(INPUT, {
      onProgress: (news) => progress.push(news),
    })
    outcomes.push({ answer, progress })
  }
  expect(outcomes).toEqual(crafted.map(() => outcomes[0]))
  expect(transcripts.map(outline)).toEqual(crafted.map(() => outline(transcripts[0])))

  const shapes = [inputShape(light), ...refreshShapes(light)]
  const sent = transcripts.map(ciphertextsOf)
  expect(sent[0].map(({ length }) => length)).toEqual(shapes.map((shape) => freshBytes(parameters, shape)))
  expect(new Set(sent.flat().map(seedOf)).size).toBe(crafted.length * shapes.length)
  for (const bytes of sent.flat()) {
    // The mean of 90,000 or more uniform bytes has a standard deviation under 0.25.
    expect(Math.abs(bytes.reduce((sum, byte) => sum + byte, 0) / bytes.length - 127.5)).toBeLessThan(2)
  }
})

test.each([
  ['an extra refresh', refreshes(0, 1, 2, 3), /out of turn, after 3 of 3/, 3],
  ['a repeated refresh', refreshes(0, 0), /out of turn/, 1],
  ['refreshes out of order', refreshes(1, 0), /out of turn/, 0],
  ['an early result', [...refreshes(0), ...result()], /after 1 of its 3/, 1],
  ['a byte too many', refresh(0, new Uint8Array(MASKED_BYTES + 1)), /runs past/, 0],
  ['a byte too few', [...refresh(0, new Uint8Array(MASKED_BYTES - 1)), ...refreshes(1)], /not a chunk/, 0],
  ['the result of another plan', [...refreshes(0, 1, 2), ...result('one-round')], /not from the light/, 3],
])('%s is refused, is not answered, and is not retried', async (_, messages, message, allowed) => {
  mock.predict = serve(messages, [])
  await expect(model.predict(INPUT)).rejects.toMatchObject({
    code: 'BAD_RESPONSE',
    message: expect.stringMatching(message),
  })
  expect(transcripts).toHaveLength(1)
  expect(transcripts[0].filter((request) => request.refresh).length).toBeLessThanOrEqual(allowed)
})

test('a call that is cut off in mid-round starts again with a fresh encryption', async () => {
  mock.predict = (call) => {
    if (transcripts.length > 0) return serve(refreshes(0, 1, 2))(call)
    serve(refreshes(0))(call)
    const cut = toStatus(new VeilError('UNAVAILABLE', 'The worker died.'))
    call.on('data', (request) => request.refresh && call.emit('error', cut))
  }
  expect(await model.predict(INPUT)).toMatchObject({ plan: 'light', rounds: 3 })
  const [cut, whole] = transcripts.map(ciphertextsOf)
  expect(whole).toHaveLength(4)
  expect(whole.map(seedOf)).not.toContain(seedOf(cut[0]))
})

test('keys grow under one routing header, and a prediction names only the sets that it needs', async () => {
  const [{ id }] = await client.listKeys()
  mock.parts = []
  const named = []
  for (const steps of [[1, 2], [3], [1, 3]]) {
    mock.offered = {
      ...light,
      version: newVersion(),
      encryption: { ...parameters, keys: steps.map(rotation) },
    }
    mock.predict = serve(refreshes(0, 1, 2), result('light', mock.offered.version))
    await (await client.phoenix('scores')).predict(INPUT)
    named.push(transcripts.at(-1)[0].header.keySets.map(({ keys }) => keys[0].step))
    expect(mock.calls.at(-1)['veil-key-set']).toBe(id)
  }
  expect(named).toEqual([[1, 2], [3], [1, 3]])
  expect(mock.parts).toMatchObject([2, 3].map((step) => ({ keys: [{ step }], 'veil-key-set': id })))
  expect(filesIn(keyDir).filter((path) => path.endsWith('.secret'))).toHaveLength(1)
})

describe('a caller that insists on one-round', () => {
  const oneRound = { ...light, plan: 'one-round', refreshes: [] }

  test.each([
    ['light', light, 'NOT_FOUND'],
    ['a plan of another name', { ...oneRound, plan: 'other' }, 'NOT_FOUND'],
    ['refreshes under its name', { ...light, plan: 'one-round' }, 'BAD_RESPONSE'],
  ])('makes no keys when offered %s', async (_, offered, code) => {
    mock.offered = offered
    const empty = newFolder()
    const attempt = (await newClient(mock.address, { keyDir: empty })).phoenix('scores', {
      plan: 'one-round',
    })
    await expect(attempt).rejects.toMatchObject({ code })
    expect(filesIn(empty)).toEqual([])
  })

  test('answers no refresh, and does not follow a new version to light', async () => {
    mock.offered = oneRound
    const strict = await client.phoenix('scores', { plan: 'one-round' })
    mock.predict = serve(refreshes(0), [])
    await expect(strict.predict(INPUT)).rejects.toMatchObject({ code: 'BAD_RESPONSE' })
    expect(transcripts[0].filter((request) => request.refresh)).toEqual([])

    mock.offered = light
    mock.predict = (call) => call.emit('error', toStatus(new VeilError('NOT_FOUND', 'There is a newer one.')))
    await expect(strict.predict(INPUT)).rejects.toThrow(/on the light plan, not on one-round/)
  })
})
