// The SDK against a server that is wrong, or lies.

import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { ServerCredentials } from '@grpc/grpc-js'
import { beforeEach, describe, expect, test } from 'vitest'
import { ciphertextBytes } from '../../common/ckks/sizes.js'
import { certificateToWire, descriptionToWire } from '../../common/grpc/descriptions.js'
import { BusyError } from '../../common/grpc/status.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { toStatus } from '../../common/node/status.js'
import { certifiedRadius } from '../../common/statistics.js'
import { insecureParameters } from '../support/ckks.js'
import { scoresModel } from '../support/models.js'
import { filesIn, isOverWeb, newClient, newFolder } from '../support/server.js'
import { startMock } from './mock.js'

const noise = { guarantee: 'l2', sigma: 0.5 }
const settings = { noise, tau: 0.76, alpha: 0.001, samples: 128, preselectSamples: 32, argmax: 'minimax' }
const certificate = { ...settings, votesNeeded: 112, radius: certifiedRadius(noise, 0.76) }

const honest = { ...(await scoresModel({ plans: ['one-round'] })).description, certificate }

const mock = await startMock(honest)
const { address } = mock
beforeEach(() => {
  Object.assign(mock, { offered: honest, calls: [] })
})

const sending = (messages) => (call) => {
  for (const message of messages) call.write(message)
  call.end()
}

/** Answers a prediction once all of it has come. */
function respondWith(respond) {
  mock.predict = (call) => call.resume().on('end', () => respond(call))
}

const changing = (part, change) => () => ({ ...honest, [part]: { ...honest[part], ...change } })
const fullKeys = Array.from({ length: 64 }, (_, step) => ({
  kind: 'rotation',
  step: step + 1,
  primes: 27,
  specialPrimes: 1,
}))

describe('a description', () => {
  test.each([
    [
      'a small ring',
      changing('encryption', insecureParameters(2 ** 10, 5)),
      'INSECURE_PARAMETERS',
      /ring degree/,
    ],
    [
      'too large a modulus',
      changing('encryption', insecureParameters(2 ** 13, 8)),
      'INSECURE_PARAMETERS',
      /128-bit/,
    ],
    [
      'special primes that take its chain past the limit',
      // The ten primes of its ciphertexts, and one more, would be well under it.
      () => ({
        ...honest,
        plan: 'light',
        encryption: {
          ...insecureParameters(2 ** 14, 14),
          keys: [{ kind: 'relinearization', primes: 10, specialPrimes: 5 }],
        },
      }),
      'INSECURE_PARAMETERS',
      /450-bit/,
    ],
    [
      'a composite modulus',
      changing('encryption', { specialPrime: 16385 }),
      'INSECURE_PARAMETERS',
      /not a prime/,
    ],
    [
      'huge keys',
      changing('encryption', { ...insecureParameters(2 ** 15, 27), keys: fullKeys }),
      'BAD_RESPONSE',
      /limit/,
    ],
    ['a huge input', changing('input', { shape: [16384, 16384, 16384] }), 'BAD_RESPONSE', /limit/],
    ['a huge result', changing('result', { primes: 100 }), 'BAD_RESPONSE', /100 primes/],
    ['slots that are not there', changing('result', { slots: [0, 1, 4096] }), 'BAD_RESPONSE', /slots/],
    ['features that are not there', changing('packing', { slotFeatures: [4] }), 'BAD_RESPONSE', /feature/],
    ['a newer packing', changing('packing', { version: 2 }), 'BAD_RESPONSE', /newer Veil/],
    ['too few votes', changing('certificate', { votesNeeded: 111 }), 'BAD_RESPONSE', /need 112/],
    ['too large a radius', changing('certificate', { radius: 0.354 }), 'BAD_RESPONSE', /radius/],
    [
      'a result that its format cannot hold',
      changing('result', { ciphertexts: 2 }),
      'BAD_RESPONSE',
      /only format 3/,
    ],
    ['format 1', () => ({ ...honest, formatVersion: 1 }), 'BAD_RESPONSE', /upgrade the server/],
    ['another name', () => ({ ...honest, name: 'other' }), 'BAD_RESPONSE', /another model/],
    ['nothing', () => Buffer.alloc(0), 'BAD_RESPONSE', /no description/],
    ['garbage', () => Buffer.alloc(99, 255), 'BAD_RESPONSE', /cannot be read/],
    [
      'too many bytes',
      () => Buffer.alloc(2 ** 20 + 1),
      'RESOURCE_EXHAUSTED',
      /larger than max|past the limit/,
    ],
  ])('with %s is refused before any key is made', async (_, make, code, message) => {
    mock.offered = make()
    const keyDir = newFolder()
    const attempt = (await newClient(address, { keyDir })).phoenix('scores')
    await expect(attempt).rejects.toMatchObject({ code, message: expect.stringMatching(message) })
    expect(filesIn(keyDir)).toEqual([])
  })
})

test('a listing skips only what a later release describes', async () => {
  const known = descriptionToWire(honest)
  const { phoenix, ...shared } = known
  const readable = [1, 2].map((version) => ({ ...honest, result: { ...honest.result, version } }))
  const listed = [
    { ...known, formatVersion: 4 },
    { ...shared, phoenix: { ...phoenix, packing: { ...phoenix.packing, version: 2 } } },
    { ...shared, phoenix: { ...phoenix, result: { ...phoenix.result, version: 3 } } },
    shared,
    ...readable.map(descriptionToWire),
  ]
  mock.list = sending(listed.map((model) => ({ model })))
  expect(await (await newClient(address)).models()).toEqual(readable)
})

describe('a result', async () => {
  const model = await (await newClient(address)).phoenix('scores')

  const header = (change = {}) => ({
    result: {
      model: { name: honest.name, version: honest.version, plan: honest.plan },
      certificate: certificateToWire(certificate),
      ...change,
    },
  })
  const body = (byte, extra = 0) =>
    chunksOf(
      new Uint8Array(
        ciphertextBytes(honest.encryption, honest.result.primes, honest.result.period) + extra,
      ).fill(byte),
    )

  test.each([
    ['no header', () => [...body(0)], 'BAD_RESPONSE'],
    [
      'another version',
      () => [header({ model: { name: 'scores', version: 'other' } }), ...body(0)],
      'BAD_RESPONSE',
    ],
    [
      'another certificate',
      () => [header({ certificate: certificateToWire({ ...certificate, tau: 0.6 }) }), ...body(0)],
      'BAD_RESPONSE',
    ],
    ['a byte too few', () => [header(), ...body(0, -1)], 'BAD_RESPONSE'],
    ['far too many bytes', () => [header(), ...body(0, 2 ** 25)], 'BAD_RESPONSE'],
    ['residues past their prime', () => [header(), ...body(255)], 'BAD_RESPONSE'],
    ['garbage', () => [Buffer.alloc(99, 255)], 'BAD_RESPONSE'],
    ['a ciphertext of noise', () => [header(), ...body(1)], 'OUT_OF_PLANNED_RANGE'],
  ])('with %s is an error, after which nothing more is sent', async (_, messages, code) => {
    respondWith(sending(messages()))
    await expect(model.certify([0, 0, 0, 0])).rejects.toMatchObject({ code })
    expect(mock.calls).toHaveLength(1)
  })

  test('is asked for again when the server is busy, under the same request id and key set', async () => {
    respondWith((call) =>
      mock.calls.length < 3
        ? call.emit('error', toStatus(new BusyError('Busy.', 10)))
        : sending([header(), ...body(0)])(call),
    )
    const { status, requestId } = await model.certify([0, 0, 0, 0])
    expect(status).toBe('abstained')
    const headers = isOverWeb
      ? { 'veil-request-id': requestId }
      : { 'x-request-id': requestId, 'veil-key-set': expect.stringMatching(/^[0-9a-f]{64}$/) }
    expect(mock.calls).toEqual(Array(3).fill(expect.objectContaining(headers)))
  })

  test('that never comes ends at the deadline', async () => {
    respondWith(() => {})
    const attempt = model.certify([0, 0, 0, 0], { signal: AbortSignal.timeout(200) })
    await expect(attempt).rejects.toMatchObject({ code: 'DEADLINE_EXCEEDED' })
  })
})

describe('a connection', () => {
  test('asks for a token before each call, and never quotes a bad one', async () => {
    let issued = 0
    const client = await newClient(address, { token: async () => `t${++issued}`, metadata: { team: 'a' } })
    await client.describe('scores')
    await client.describe('scores')
    expect(mock.calls).toMatchObject(
      [1, 2].map((count) => ({ authorization: `Bearer t${count}`, ...(!isOverWeb && { team: 'a' }) })),
    )
    const error = await (await newClient(address, { token: 'hush\n' }))
      .describe('scores')
      .catch((thrown) => thrown)
    expect(error.code).toBe('INVALID_ARGUMENT')
    expect(error.stack).not.toContain('hush')
  })

  test('speaks mutual TLS, and refuses a certificate with another name', async () => {
    const [keyFile, certFile] = ['key', 'cert'].map((name) => join(newFolder(), name))
    const request =
      'req -x509 -newkey rsa:2048 -nodes -subj /CN=veil.test -addext subjectAltName=DNS:veil.test'
    execFileSync('openssl', [...request.split(' '), '-keyout', keyFile, '-out', certFile], {
      stdio: 'ignore',
    })
    const [key, cert] = [keyFile, certFile].map((path) => readFileSync(path))
    const secure = await startMock(
      honest,
      ServerCredentials.createSsl(cert, [{ private_key: key, cert_chain: cert }], true),
    )
    const ask = async (serverName) =>
      (
        await newClient(secure.address, { tls: { ca: cert, cert, key, serverName }, retrySeconds: 0 })
      ).describe('scores')
    expect(await ask('veil.test')).toEqual(honest)
    await expect(ask('other.test')).rejects.toMatchObject({ code: 'UNAVAILABLE' })
  })
})
