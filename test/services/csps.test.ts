// CSPS through a real server: raw frames, the SDK, and the commands.

import { once } from 'node:events'
import { cpSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { Client, credentials, status } from '@grpc/grpc-js'
import { beforeAll, describe, expect, test, vi } from 'vitest'
import { toFloat16 } from '../../common/csps/float16.js'
import { CspsInference } from '../../common/grpc/contract.js'
import { packagePath } from '../../common/paths.js'
import { NetworkRunner } from '../../services/csps/runner.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { startRelay } from '../support/relay.js'
import { atEnd, eventually, newClient, newFolder, runNode, runVeil, startServer } from '../support/server.js'

const small = doublingModel('small')
const wide = doublingModel('wide', { shape: [3, 84, 84] })
const largest = doublingModel('largest', { binding: 'unit', shape: [2, 500, 500] })
const tooLarge = doublingModel('too-large', { shape: [3, 409, 409] })
const rebound = doublingModel('rebound')
rebound.description.binding = 'unit'

const headOf = (name) => packagePath('examples', 'heads', `${name}.onnx`)
const digit = (n) => packagePath('examples', 'digits', `${n}.png`)
const filled = (value, length = 42) => Buffer.from(toFloat16(new Float32Array(length).fill(value)))

let server

beforeAll(async () => {
  const folder = saveCspsModels(newFolder(), small, wide, largest, tooLarge, rebound)
  for (const name of ['mnist-csps', 'mnist-csps-phase']) {
    cpSync(packagePath('examples', 'models', name), join(folder, name), { recursive: true })
  }
  server = await startServer(folder)
})

function rawCall() {
  const client = new Client(server.address, credentials.createInsecure())
  atEnd(() => client.close())
  const { path, requestSerialize, responseDeserialize } = CspsInference.Infer
  return client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize).on('error', () => {})
}

async function repliesTo(request) {
  const responses = await rawCall().end(request).toArray()
  return responses.flatMap(({ replies }) => replies)
}

test('a model that is not its version, or is past the limit, is not served', () => {
  const skipped = server.log.filter(({ msg }) => msg === 'model skipped')
  expect(skipped.map(({ reason }) => reason)).toEqual([
    expect.stringMatching(/under unit binding is version \w{16}, not/),
    expect.stringMatching(/501843 values, and the limit is 500000/),
  ])
})

describe('the stream', () => {
  test('fails each bad frame alone', async () => {
    const tensors = [
      filled(1),
      filled(1, 41),
      filled(Number.NaN),
      filled(40_000),
      filled(0, 400_000),
      filled(3),
    ]
    const replies = await repliesTo({
      model: small.ref,
      frames: tensors.map((tensor, n) => ({ id: 9 - n, tensor })),
    })
    const refused = (message) => ({ code: status.INVALID_ARGUMENT, message: expect.stringMatching(message) })
    expect(replies.map(({ id, tensor, failure }) => [id, tensor ?? failure])).toEqual([
      [9, filled(2)],
      [8, refused(/82 bytes, and 1 × 6 × 7 in float16 takes 84/)],
      [7, refused(/NaN/)],
      [6, refused(/limit of 65504/)],
      [5, refused(/800000 bytes/)],
      [4, filled(6)],
    ])
  })

  test.each([
    ['no model', {}, 'INVALID_ARGUMENT'],
    ['another version', { model: { ...small.ref, version: '0'.repeat(16) } }, 'NOT_FOUND'],
    ['too many frames', { model: small.ref, frames: Array(1025).fill({}) }, 'INVALID_ARGUMENT'],
  ])('ends on a message with %s', (_, request, code) =>
    expect(repliesTo(request)).rejects.toMatchObject({ code: status[code] }),
  )

  test('stops reading from a caller that does not read, and serves the others', async () => {
    const call = rawCall()
    const request = { model: wide.ref, frames: [{ id: 1, tensor: filled(1, 3 * 84 * 84) }] }
    const drains = () => once(call, 'drain', { signal: AbortSignal.timeout(1000) }).catch(() => false)
    await repliesTo(request)
    // Until its first read, a grpc-js client takes all that comes into its own memory.
    call.read()
    let written = 1
    while (written < 2000 && (call.write(request) || (await drains()))) written++
    // The flow-control window of 8 MiB is 200 of these frames.
    expect(written).toBeLessThan(400)
    expect(await repliesTo({ model: small.ref, frames: [{ tensor: filled(1) }] })).toHaveLength(1)
    expect(await call.end().toArray()).toHaveLength(written)
  })
})

test("callers' frames share a batch, which survives the death of its worker", async () => {
  const onFailure = vi.fn()
  const runner = new NetworkRunner(1, onFailure)
  atEnd(() => runner.close())
  const [thread] = runner.threads
  const run = vi.spyOn(thread, 'run')
  const replies = Promise.all([1, 2, 3].map((value) => runner.run(small, filled(value))))
  await new Promise(setImmediate)
  await thread.running.worker.terminate()
  expect((await replies).map((reply) => Buffer.from(reply))).toEqual([filled(2), filled(4), filled(6)])
  expect(run.mock.calls.map(([, frames]) => frames.length)).toEqual([3, 3])
  expect(onFailure).toHaveBeenCalledOnce()
})

test('a worker serves more networks than it keeps loaded', async () => {
  const onFailure = vi.fn()
  const runner = new NetworkRunner(1, onFailure)
  atEnd(() => runner.close())
  const models = Array.from({ length: 18 }, (_, n) => doublingModel(`m${n}`, { shape: [1, 2, 4 + n] }))
  for (const model of [...models, models[0]]) {
    const values = 2 * model.description.input.shape[2]
    expect(Buffer.from(await runner.run(model, filled(1, values)))).toEqual(filled(2, values))
  }
  expect(runner.threads[0].running.loaded.size).toBe(16)
  expect(onFailure).not.toHaveBeenCalled()
})

describe('the SDK', () => {
  test.each([wide, largest])('predicts at $description.input.shape', async ({ ref, head, input }) => {
    const model = await (await newClient(server.address)).csps(ref.name, { head, acceptLeak: true })
    const prediction = await model.predict(input(2), { ensemble: 2 })
    expect(prediction).toMatchObject({
      status: 'predicted',
      model: ref.name,
      version: ref.version,
      label: 'c',
    })
  })

  test('gives each input one result when the connection is cut', async () => {
    const relay = await startRelay(server.address, { cutAt: 50_000 })
    const model = await (await newClient(relay.address)).csps('small', { head: small.head })
    const expected = Array.from({ length: 2000 }, (_, n) => (n * n + (n >> 3)) % 4)
    const results = []
    for await (const result of model.predictStream(expected.map(small.input))) results.push(result.class)
    expect(relay.cuts).toBe(1)
    expect(results).toEqual(expected)
  })

  test('counts no bytes for attempts that never arrived', async () => {
    const relay = await startRelay(server.address)
    const model = await (await newClient(relay.address, { retrySeconds: 0.3 })).csps('small', {
      head: small.head,
    })
    relay.close()
    const { value } = await model.predictStream([small.input(0)]).next()
    expect(value).toMatchObject({ code: 'UNAVAILABLE', bytesSent: 0 })
  })

  test('refuses a head for another version, and tells that from a missing model', async () => {
    const client = await newClient(server.address)
    await expect(client.csps('small', { head: wide.head })).rejects.toThrow(
      `for version ${wide.ref.version} of wide. The server does not have that; its newest small is ${small.ref.version}`,
    )
    await expect(client.csps('absent', { head: wide.head })).rejects.toMatchObject({ code: 'NOT_FOUND' })
  })

  test('lets an app that forgets to close it exit', async () => {
    const app = `
      const { connect } = await import('veil-inference/sdk')
      const client = await connect(${JSON.stringify(server.address)})
      const model = await client.csps('small', { head: Buffer.from('${small.head.toString('hex')}', 'hex') })
      const { requestId } = await model.predict(new Float32Array(42))
      console.log(requestId)`
    const { status, stdout } = await runNode(['--input-type=module', '--eval', app])
    expect(status).toBe(0)
    const line = await eventually(() => server.log.find((line) => stdout.trim() === `${line.requestId}.0`))
    expect(line).toMatchObject({ code: 'OK', model: 'small', frames: 1 })
  })
})

describe('the commands', () => {
  test('predict keeps its inputs in order, in under 4 kB each', async () => {
    const flags = ['--server', server.address, '--model', 'mnist-csps-phase', '--json']
    const files = [digit(7), 'absent.png', digit(2)]
    const { status, stdout } = await runVeil([
      'predict',
      ...files,
      ...flags,
      '--head',
      headOf('mnist-csps-phase'),
    ])
    const lines = stdout.trim().split('\n').map(JSON.parse)
    expect(lines.map(({ input, label }) => [input, label])).toEqual([
      [files[0], '7'],
      [files[1], null],
      [files[2], '2'],
    ])
    expect(lines[0].probabilities).toHaveLength(10)
    expect(Math.min(lines[0].bytesSent, lines[0].bytesReceived)).toBeGreaterThan(2 * 784)
    expect(lines[0].bytesSent + lines[0].bytesReceived).toBeLessThan(4000)
    expect(status).toBe(2)
  })

  test("evaluate measures the example, and refuses another model's head", async () => {
    const data = newFolder()
    for (const [label, n] of [
      [0, 0],
      [3, 3],
      [7, 7],
      [5, 2],
    ]) {
      mkdirSync(join(data, `${label}`))
      cpSync(digit(n), join(data, `${label}`, 'digit.png'))
    }
    const evaluate = (head) =>
      runVeil([
        'evaluate',
        'examples/models/mnist-csps',
        '--data',
        data,
        '--ensemble',
        '3',
        '--json',
        '--head',
        headOf(head),
      ])
    const [right, wrong] = await Promise.all(['mnist-csps', 'mnist-csps-phase'].map(evaluate))
    expect(JSON.parse(right.stdout)).toEqual({ inputs: 4, accuracy: 0.75, ensemble: 3, binding: 'unit' })
    expect(wrong).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/of mnist-csps-phase\. mnist-csps is version/),
    })
  })
})

test('a server that stops answers what it has read, and does not wait for the stream', async () => {
  const call = rawCall()
  call.write({ model: small.ref, frames: [{ tensor: filled(1) }] })
  await once(call, 'data')
  const [[error]] = await Promise.all([once(call, 'error'), server.stop()])
  expect(error).toMatchObject({ code: status.UNAVAILABLE, details: 'The server is stopping.' })
})
