// The SDK against a mock server: the suite's weak parameters, huge sizes and garbage, and then answers without end.

import { once } from 'node:events'
import { expect, test } from 'vitest'
import { descriptionToWire } from '../../common/grpc/descriptions.js'
import { CHUNK_BYTES } from '../../common/grpc/streams.js'
import '../sdk/mock-server.test.js'
import { startMock } from '../sdk/mock.js'
import { scoresModel } from '../support/models.js'
import { newClient } from '../support/server.js'
import { report, usageOf } from './support/trial.js'

/** For this whole process, which also holds the mocks and the test runner. */
const MEMORY_CAP_MB = 600
/** The SDK's 16 MiB for a listing, its flow-control window, and the buffers on the way. */
const MAX_TAKEN_BYTES = 64e6

test('an endless result and an endless list of models are refused, within bounded memory', async () => {
  const model = await scoresModel({ plans: ['one-round'] })
  const sent = {}
  const withoutEnd = (name, first, repeated, size) => async (call) => {
    const gone = new AbortController()
    call.on('cancelled', () => gone.abort())
    call.write(first)
    for (sent[name] = 0; !gone.signal.aborted; sent[name] += size) {
      if (!call.write(repeated)) await once(call, 'drain', { signal: gone.signal }).catch(() => {})
    }
  }
  const labels = Array.from({ length: 1000 }, (_, index) => `${index}`.padEnd(256))
  const entry = { model: descriptionToWire({ ...model.description, labels }) }
  const chunk = new Uint8Array(CHUNK_BYTES)
  const { name, version, plan } = model.description
  const mock = await startMock(model.description)
  mock.list = withoutEnd('list', entry, entry, 256_000)
  mock.predict = withoutEnd('result', { result: { model: { name, version, plan } } }, { chunk }, CHUNK_BYTES)
  const client = await newClient(mock.address)

  await expect((await client.phoenix(name)).predict([0, 0, 0, 0])).rejects.toThrow(/result runs past its/)
  await expect(client.models()).rejects.toThrow(/runs past its limit/)
  const { peakMb } = usageOf(process.pid)
  report({
    'MB that the mock sent of an endless result': sent.result / 1e6,
    'MB that it sent of an endless list': sent.list / 1e6,
    'peak memory over all cases, mocks included, MB': peakMb,
  })
  expect(Math.max(sent.result, sent.list)).toBeLessThan(MAX_TAKEN_BYTES)
  expect(peakMb).toBeLessThan(MEMORY_CAP_MB)
})
