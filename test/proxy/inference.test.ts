// The proxy between a caller and a real server, under real encryption.

import { gzipSync } from 'node:zlib'
import { status as grpcStatus } from '@grpc/grpc-js'
import sharp from 'sharp'
import { describe, expect, test } from 'vitest'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { startProxy, tensor } from '../support/inference.js'
import { scoresModel, verdictModel } from '../support/models.js'
import { applicants, loanLogit, loansModel } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'
import { eventually, filesIn, modelsFolder, startServer, tokensFor } from '../support/server.js'

const { write } = scratchFolder()
const [frames, leaky, headless] = [
  doublingModel('frames'),
  doublingModel('leaky', { binding: 'unit' }),
  doublingModel('headless', { shape: [1, 4, 4] }),
]
const scores = await scoresModel()
const folder = await modelsFolder(scores, await loansModel(), await verdictModel({ plans: ['light'] }))
const server = await startServer(saveCspsModels(folder, frames, leaky, headless))
const proxy = await startProxy(server.address, [
  ...['--head', `leaky=${write('leaky.onnx', leaky.head)}`],
  ...['--head', write('frames.onnx', frames.head)],
])
const { infer, rest, grpc } = proxy

const rows = (...data) => tensor('input', 'FP32', data, [data.length, data[0].length])
const near = (values) => values.map((value) => expect.closeTo(value, 2))
const columns = (people) => [
  tensor(
    'income',
    'FP64',
    people.map(({ income }) => income),
  ),
  ...['job', 'sex'].map((name) =>
    tensor(
      name,
      'BYTES',
      people.map((person) => person[name]),
      [people.length, 1],
    ),
  ),
]
const predictions = () => server.log.filter(({ method }) => method?.endsWith('/Predict'))

describe('metadata', () => {
  test('is the same on both ports, and names the tensors of an answer', async () => {
    const { json } = await rest('/v2/models/scores')
    expect(json).toMatchObject({
      versions: [scores.description.version],
      inputs: [{ name: 'input', datatype: 'FP32', shape: [-1, 4] }],
    })
    expect(await grpc('ModelMetadata', { name: 'scores' })).toEqual(json)
    const answer = await rest('/v2/models/scores/infer', { id: 'mine', inputs: [rows([0, 0, 0, 0])] })
    expect(answer.json).toMatchObject({ id: 'mine', model_name: 'scores', model_version: json.versions[0] })
    expect(answer.json.outputs).toMatchObject(
      json.outputs.map((each) => ({ ...each, shape: each.shape.with(0, 1) })),
    )
  })

  test('lists the columns of a model that has text', async () => {
    const { json } = await rest('/v2/models/loans/config')
    expect(json.input).toContainEqual({ name: 'job', data_type: 'TYPE_STRING', dims: [1] })
    expect(JSON.parse(json.parameters.labels.string_value)).toEqual(['deny', 'grant'])
  })

  test.each(['nothing', 'scores/versions/1', 'scores/versions/0123456789abcdef'])(
    '%s is not found',
    async (path) => {
      const [name, , version] = path.split('/')
      expect((await rest(`/v2/models/${path}`)).status).toBe(404)
      expect(await rest(`/v2/models/${path}/ready`)).toMatchObject({ status: 404, json: { ready: false } })
      await expect(grpc('ModelMetadata', { name, version })).rejects.toMatchObject({
        code: grpcStatus.NOT_FOUND,
      })
      expect(await grpc('ModelReady', { name, version })).toEqual({ ready: false })
    },
  )
})

describe('Phoenix', () => {
  test('a bad row is sent as a decoy, and has its own status', async () => {
    const before = predictions().length
    const answer = await infer('scores', rows([1, 0.5, 0, 0], [7.654321, 0, 0, 0], [0, 0, 0.5, 1]))
    expect(answer).toMatchObject({
      status: ['predicted', 'error', 'predicted'],
      class: [0, -1, 2],
      label: ['first', '', 'third'],
      scores: [...near([1, 0.25, 0]), null, null, null, ...near([0, 0, 2.25])],
      code: ['', 'INVALID_ARGUMENT', ''],
      message: ['', expect.stringContaining('"age"'), ''],
    })
    await eventually(() => predictions().length >= before + 3)
    expect(predictions().map(({ requestId }) => requestId)).toEqual(expect.arrayContaining(answer.requestId))
  })

  test('a verdict has its certificate, and an abstention has none', async () => {
    expect(await infer('verdict', rows([1, 0, 0, 0], [0.5, 0.5, 0, 0]))).toMatchObject({
      status: ['certified', 'abstained'],
      label: ['yes', ''],
      guarantee: ['l2', 'l2'],
      radius: [expect.closeTo(0.0706, 4), null],
      votes: [32, -1],
      sigma: [0.1, 0.1],
    })
  })

  test('columns may be missing, and may come with others', async () => {
    const people = [
      { income: null, job: 'nurse, night', sex: 'F' },
      { income: 30, job: null, sex: 'M' },
    ]
    const answer = await infer('loans', tensor('id', 'INT64', [7, 8]), ...columns(people))
    expect(answer.scores).toEqual(near(people.map(loanLogit)))
  })

  test('two requests at once go in bulk, in no common call, under keys that are then deleted', async () => {
    await rest('/v2/models/loans/ready')
    const stored = filesIn(proxy.keyDir)
    const deletions = () => server.log.filter(({ method }) => method?.endsWith('/DeleteKeySet')).length
    const before = deletions()
    const tables = [applicants(1500), applicants(1501).slice(1)]
    const answers = await Promise.all(tables.map((people) => infer('loans', ...columns(people))))
    for (const [at, answer] of answers.entries())
      expect(answer.scores).toEqual(near(tables[at].map(loanLogit)))
    const [first, second] = answers.map(({ requestId }) => new Set(requestId))
    expect(first.size).toBeLessThan(20)
    expect([...first].filter((id) => second.has(id))).toEqual([])
    expect(filesIn(proxy.keyDir)).toEqual(stored)
    await eventually(() => deletions() >= before + 2)
  })

  test.each([
    ['has no inputs', []],
    ['shape [1, 3]', [rows([0, 0, 0])]],
    ['not 2 × 4 elements', [tensor('input', 'FP32', [0, 0, 0, 0], [2, 4])]],
    ['Element 1 of "input"', [rows([0, 'seven', 0, 0])]],
    ['"FP16"', [tensor('input', 'FP16', [0, 0, 0, 0], [1, 4])]],
    ['whole numbers', [tensor('input', 'FP32', [], [-1, 4])]],
    ['column "income"', [tensor('age', 'FP32', [0])]],
    ['holds numbers', [tensor('age', 'BYTES', ['0'])]],
    ['number of rows', [tensor('age', 'FP32', [0]), tensor('income', 'FP32', [0, 0])]],
    ['same name', [tensor('age', 'FP32', [0]), tensor('age', 'FP32', [0])]],
    ['inputs.0.shape', [{ name: 'input', datatype: 'FP32' }]],
  ])('a request is refused with "%s"', async (words, inputs) => {
    await expect(infer('scores', ...inputs)).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining(words),
    })
  })
})

describe('the forms of a request', () => {
  const values = Buffer.from(Float32Array.of(0, 1, 0, 0).buffer)
  const header = { name: 'input', datatype: 'FP32', shape: [1, 4] }

  test('binary tensors, compressed, with only the outputs that are named', async () => {
    const json = JSON.stringify({
      parameters: { binary_data_output: true },
      inputs: [{ ...header, parameters: { binary_data_size: 16 } }],
      outputs: [{ name: 'label' }, { name: 'status', parameters: { binary_data: false } }, { name: 'class' }],
    })
    const send = (tail) =>
      rest('/v2/models/scores/infer', gzipSync(Buffer.concat([Buffer.from(json), tail])), {
        'inference-header-content-length': json.length,
        'content-encoding': 'gzip',
      })
    const answer = await send(values)
    expect(answer.json.outputs[1].data).toEqual(['predicted'])
    expect(answer.raw.toString('latin1')).toBe('\x06\0\0\0second\x01\0\0\0\0\0\0\0')
    for (const tail of [values.subarray(1), Buffer.concat([values, values])])
      expect((await send(tail)).status).toBe(400)
  })

  test('gRPC answers raw contents with raw, and typed with typed', async () => {
    const request = { modelName: 'scores', outputs: [{ name: 'label' }] }
    const raw = await grpc('ModelInfer', { ...request, inputs: [header], rawInputContents: [values] })
    expect(raw.rawOutputContents.map(String)).toEqual(['\x06\0\0\0second'])
    const typed = await grpc('ModelInfer', {
      ...request,
      inputs: [{ ...header, contents: { fp32Contents: [1, 0, 0, 0] } }],
    })
    expect(typed.outputs[0].contents.bytesContents.map(String)).toEqual(['first'])
  })

  test('no rows give empty outputs, and an unknown output is refused', async () => {
    expect((await infer('scores', tensor('input', 'FP32', [], [0, 4]))).status).toEqual([])
    const { json } = await rest('/v2/models/scores/infer', {
      inputs: [rows([0, 0, 0, 0])],
      outputs: [{ name: 'radius' }],
    })
    expect(json.error).toContain('no output "radius"')
  })
})

describe('CSPS', () => {
  test('answers numbers and image files', async () => {
    expect((await infer('frames', rows([...frames.input(1)], [...frames.input(3)]))).label).toEqual([
      'b',
      'd',
    ])
    const pixels = Uint8Array.from(frames.input(2), (value) => 255 * value)
    const png = await sharp(pixels, { raw: { width: 7, height: 6, channels: 1 } })
      .png()
      .toBuffer()
    const files = [png.subarray(0, 40), png, Buffer.from('1,2,3')].map((file) => file.toString('base64'))
    expect(await infer('frames', tensor('image', 'BYTES', files))).toMatchObject({
      label: ['', 'c', ''],
      message: [expect.stringContaining('damaged'), '', expect.stringContaining('not an image')],
    })
  })

  test.each([
    ['headless', '--head headless=FILE'],
    ['leaky', '--accept-leak'],
  ])('%s needs %s', async (name, flag) => {
    await expect(infer(name, rows([0]))).rejects.toMatchObject({
      code: 'FAILED_PRECONDITION',
      message: expect.stringContaining(flag),
    })
  })
})

test('the log counts rows, and holds no values, answers or text of a caller', async () => {
  await rest('/v2/models/scores/infer', Buffer.from('{"inputs": [7.654321 x'))
  await rest('/v2/models/Private/infer', { id: 'Private', inputs: [tensor('Private', 'BYTES', ['Private'])] })
  await eventually(() => proxy.log.at(-1).includes('NOT_FOUND'))
  expect(proxy.log.map((line) => JSON.parse(line))).toContainEqual(
    expect.objectContaining({ model: 'loans', rows: 1500 }),
  )
  expect(proxy.log.join()).not.toMatch(/7\.654|nurse|grant|second|Private/)
})

test('a spent budget is a 429, and the answers that it paid for are kept', async () => {
  const own = await startServer(folder, { flags: [...tokensFor('app'), '--caller-budget', '2/day'] })
  const flags = ['--token', 'app', '--head', write('paid.onnx', frames.head)]
  const { infer, rest, grpc } = await startProxy(own.address, flags)
  const [frame, row] = [[...frames.input(0)], [1, 0, 0, 0]]
  const { code } = await infer('frames', rows(frame, frame, frame))
  expect(code.toSorted()).toEqual(['', '', 'RESOURCE_EXHAUSTED'])
  await expect(infer('frames', rows(frame))).rejects.toMatchObject({ status: 429 })

  const { status, headers } = await rest('/v2/models/scores/infer', { inputs: [rows(row)] })
  expect(status).toBe(429)
  expect(Number(headers['retry-after'])).toBeGreaterThan(80_000)
  const inputs = [{ ...rows(row), contents: { fp32Contents: row } }]
  await expect(grpc('ModelInfer', { modelName: 'scores', inputs })).rejects.toMatchObject({
    code: grpcStatus.RESOURCE_EXHAUSTED,
  })
})

test('it says when the server is gone, and follows the next one to a new version', async () => {
  const own = await startServer(await modelsFolder(scores))
  const { infer, rest, grpc } = await startProxy(own.address, ['--retry-seconds', '0'])
  expect((await rest('/v2/health/ready')).json).toMatchObject({ ready: true })
  expect((await infer('scores', rows([1, 0, 0, 0]))).scores).toEqual(near([1, 0, 0]))
  await own.stop('SIGKILL')
  await expect(infer('scores', rows([1, 0, 0, 0]))).rejects.toMatchObject({ status: 503 })
  expect((await rest('/v2/health/ready')).status).toBe(503)
  expect(await grpc('ServerReady')).toEqual({ ready: false })
  expect(await grpc('ServerLive')).toEqual({ live: true })

  const doubled = await scoresModel({ gain: 2 })
  await own.restart(await modelsFolder(doubled))
  await eventually(async () => (await rest('/v2/health/ready')).json.ready)
  const { json } = await rest('/v2/models/scores/infer', {
    inputs: [rows([1, 0, 0, 0])],
    outputs: [{ name: 'scores' }],
  })
  expect(json).toMatchObject({
    model_version: doubled.description.version,
    outputs: [{ data: near([2, 0, 0]) }],
  })
})
