// veil-inference/testing, as an app's test uses it.

import { existsSync } from 'node:fs'
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { connect } from '../../sdk/index.js'
import { startTestServer } from '../../testing/index.js'
import { eventually, runNode } from '../support/server.js'

const pixels = new Float32Array(784).map((_, index) => (index % 7) / 7)
const row = { age: 41, income: 52_000 }
const input = { shape: [2], features: ['age', 'income'], max: [120, 1e6] }
const loans = { scheme: 'phoenix', name: 'loans', labels: ['refuse', 'approve'], input }

async function start(options, connecting = {}) {
  const server = await startTestServer(options)
  const client = await connect(server.address, { keyDir: server.keyDir, retrySeconds: 0, ...connecting })
  onTestFinished(() => client.close().then(server.close))
  return { server, client }
}

describe.each(['address', 'webUrl'])('through its %s', (way) => {
  let server
  let client
  beforeEach(async () => {
    server = await startTestServer()
    client = await connect(server[way], { keyDir: server.keyDir, retrySeconds: 0 })
  })
  afterEach(() => client.close().then(server.close))

  test('Phoenix certifies, abstains, fails and hangs as it is told', async () => {
    const [model, served] = [await client.phoenix('mnist-phoenix'), server.model('mnist-phoenix')]
    const first = await model.certify(pixels)
    expect(first).toMatchObject({ status: 'certified', label: '0', votes: 128, sigma: 0.5, plan: 'light' })
    expect(first.keyBytesSent).toBeGreaterThan(0)

    served.answer('7', { votes: 120 })
    served.abstain({ times: 1 })
    served.fail('INTERNAL', { times: 1 })
    served.fail('OUT_OF_PLANNED_RANGE', { times: 1 })
    expect(await model.certify(pixels)).toMatchObject({ status: 'abstained', label: null })
    await expect(model.certify(pixels)).rejects.toMatchObject({ code: 'INTERNAL' })
    await expect(model.certify(pixels)).rejects.toMatchObject({ code: 'OUT_OF_PLANNED_RANGE' })
    expect(await model.certify(pixels)).toMatchObject({ label: '7', votes: 120, radius: first.radius })

    served.hang()
    const leave = new AbortController()
    const onProgress = ({ stage }) => stage === 'computing' && leave.abort()
    await expect(model.certify(pixels, { signal: leave.signal, onProgress })).rejects.toThrow(/cancelled/)
    await eventually(() => server.calls.at(-1).code === 'CANCELLED')
  })

  test('CSPS gives every label, fails and hangs as it is told', async () => {
    const served = server.model('mnist-csps')
    const model = await client.csps('mnist-csps', { head: served.head })
    const labels = [...'3141592678']
    for (const label of labels) served.answer(label, { times: 1 })
    served.fail('INTERNAL', { times: 1 })
    const results = []
    for await (const { label, code } of model.predictStream(new Array(12).fill(pixels)))
      results.push(label ?? code)
    expect(results).toEqual([...labels, 'INTERNAL', '0'])

    served.hang()
    const late = model.predict(pixels, { signal: AbortSignal.timeout(100) })
    await expect(late).rejects.toMatchObject({ code: 'DEADLINE_EXCEEDED' })
    served.answer('9')
    expect((await model.predict(pixels, { ensemble: 3 })).probabilities[9]).toBeGreaterThan(0.99)
    server.fail('PERMISSION_DENIED')
    await expect(model.predict(pixels)).rejects.toMatchObject({ code: 'PERMISSION_DENIED' })
  })

  test('the whole server fails, recovers, and closes under a client', async () => {
    server.fail('UNAVAILABLE')
    await expect(client.models()).rejects.toMatchObject({ code: 'UNAVAILABLE' })
    server.recover()
    expect((await client.models()).map(({ name }) => name)).toEqual(['mnist-csps', 'mnist-phoenix'])
    await client.phoenix('mnist-phoenix')
    await server[Symbol.asyncDispose]()
    await expect(client.models()).rejects.toMatchObject({ code: 'UNAVAILABLE' })
    expect(existsSync(server.keyDir)).toBe(false)
  })
})

test("a model has the app's own input, guarantee, version and plan", async () => {
  const certificate = { noise: { guarantee: 'fairness', sigma: [5, 0] } }
  const version = '0123456789abcdef'
  const { client } = await start({ models: [{ ...loans, certificate, version }] })
  for (const plan of ['one-round', 'light']) {
    const model = await client.phoenix('loans', { version, plan })
    expect(await model.certify(row)).toMatchObject({
      plan,
      version,
      similar: expect.stringMatching(/same income/),
    })
    await expect(model.certify({ ...row, age: 121 })).rejects.toThrow(/"age" is outside/)
  }
})

test('a model that reveals scores gives those that it is told', async () => {
  const { server, client } = await start({ models: [{ ...loans, reveal: 'scores', link: 'softmax' }] })
  const [model, served] = [await client.phoenix('loans'), server.model('loans')]
  served.answer([-99_999_999.5, 0.125])
  expect(await model.predict(row)).toMatchObject({
    label: 'approve',
    scores: [-99_999_999.5, 0.125],
    probabilities: [0, 1],
  })
  served.answer('refuse')
  expect((await model.predict(row)).label).toBe('refuse')
  served.fail('OUT_OF_PLANNED_RANGE')
  await expect(model.predict(row)).rejects.toMatchObject({ code: 'OUT_OF_PLANNED_RANGE' })
})

test('a regression gives the values that it is told', async () => {
  const { server, client } = await start({ models: [{ ...loans, reveal: 'values', labels: ['limit'] }] })
  const model = await client.phoenix('loans')
  expect(await model.predict(row)).toMatchObject({ label: null, values: [0] })
  server.model('loans').answer([12_500.5])
  expect((await model.predict(row)).values).toEqual([12_500.5])
})

test('a multi-label model gives the tags that it is told', async () => {
  const { server, client } = await start({ models: [{ ...loans, reveal: 'tags', labels: ['a', 'b', 'c'] }] })
  const model = await client.phoenix('loans')
  expect(await model.predict(row)).toMatchObject({ label: null, labels: ['a'] })
  server.model('loans').answer([-1, 2, 3])
  expect((await model.predict(row)).labels).toEqual(['b', 'c'])
})

test('CSPS is `phase` unless told, and gives its last label for any input but a blank one', async () => {
  const labels = Array.from({ length: 2048 }, (_, index) => `${index}`)
  const spec = { scheme: 'csps', labels, input: { shape: [3, 5, 4], max: [255] } }
  const models = [
    { ...spec, name: 'phase' },
    { ...spec, name: 'unit', binding: 'unit' },
  ]
  const { server, client } = await start({ models })
  const open = (name, options?) => client.csps(name, { head: server.model(name).head, ...options })
  await expect(open('unit')).rejects.toThrow(/acceptLeak/)
  const [phase, unit] = [await open('phase'), await open('unit', { acceptLeak: true })]
  expect(phase.description.binding).toBe('phase')

  for (const { name } of models) server.model(name).answer('2047')
  const blank = new Float32Array(60)
  for (const image of [blank.with(59, 1e-3), blank.map(() => 255), blank.map((_, index) => index)]) {
    for (const model of [phase, unit]) expect((await model.predict(image)).label).toBe('2047')
  }
  expect((await unit.predict(blank)).label).toBe('2047')
  await expect(phase.predict(blank)).rejects.toMatchObject({ code: 'BAD_RESPONSE' })
})

test("tokens are checked, and the record shows the SDK's own retries", async () => {
  const tokens = ['stale', 'fresh']
  const { server, client } = await start({ tokens: ['fresh'] }, { token: () => tokens[0], retrySeconds: 30 })
  await expect(client.models()).rejects.toMatchObject({ code: 'UNAUTHENTICATED' })
  tokens.shift()
  const model = await client.phoenix('mnist-phoenix')
  server.model('mnist-phoenix').fail('RESOURCE_EXHAUSTED', { times: 1 })
  const { requestId } = await model.certify(pixels)
  const call = { method: 'Predict', model: 'mnist-phoenix', token: 'fresh', requestId }
  expect(server.calls.slice(-2)).toEqual(['RESOURCE_EXHAUSTED', 'OK'].map((code) => ({ ...call, code })))
})

test('what no real model could do is refused at once, with the reason', async () => {
  const { server } = await start({})
  const [phoenix, csps] = [server.model('mnist-phoenix'), server.model('mnist-csps')]
  expect(() => server.model('other')).toThrow(/No model named other/)
  expect(() => phoenix.answer(7)).toThrow(/no label 7/)
  expect(() => phoenix.answer('7', { votes: 64 })).toThrow(/to 128 votes/)
  expect(() => phoenix.answer([1, 2])).toThrow(/no scores/)
  expect(() => phoenix.fail('BROKEN')).toThrow(/no status/)
  expect(() => phoenix.head).toThrow(/no head/)
  expect(() => csps.abstain()).toThrow(/never abstains/)
  await expect(startTestServer({ models: [loans, loans] })).rejects.toThrow(/same name/)
  await expect(startTestServer({ models: [{ ...loans, scheme: 'csps' }] })).rejects.toThrow(/height/)
})

test('it runs with no program on the path, prints nothing, and lets the process end', async () => {
  const program = `
    import { connect } from 'veil-inference/sdk'
    import { startTestServer } from 'veil-inference/testing'
    const server = await startTestServer()
    const client = await connect(server.address, { keyDir: server.keyDir })
    console.log((await (await client.phoenix('mnist-phoenix')).certify(new Float32Array(784))).status)
    await client.close()
    await server.close()`
  const ran = await runNode(['--input-type=module', '--eval', program], { PATH: '' })
  expect(ran).toEqual({ status: 0, stdout: 'certified\n', stderr: '' })
})
