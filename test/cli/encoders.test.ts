// Texts and photographs, from `veil compile` to an answer under real encryption.

import { readFileSync } from 'node:fs'
import sharp from 'sharp'
import { describe, expect, test } from 'vitest'
import { preparePixels } from '../../common/encoder/photograph.js'
import { openSession } from '../../common/onnx/runtime.js'
import * as tiny from '../support/encoders.js'
import { collect, range } from '../support/files.js'
import { OnnxGraph } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'
import { newClient, newFolder, runVeil, startServer } from '../support/server.js'

const { path, write } = scratchFolder()
const near = (values) => Array.from(values, (value) => expect.closeTo(value, 2))
const classOf = (scores) => scores.indexOf(Math.max(...scores))
const scoresFor = (...words) => tiny.scoresOf(tiny.embeddingOf(...words))
const encoderOf = (name) => path(`models/${name}/encoder.veil`)
const common = ['--out', path('models'), '--plans', 'one-round']

const words = ['where', 'is', 'my', 'card', 'lost', 'cafe']
const pairs = words.flatMap((first) => words.map((second) => [first, second]))
const rows = pairs.map((pair) => `${pair.join(' ')},${classOf(scoresFor(...pair))}`)
const messages = write('messages.csv', ['text,label', ...rows].join('\n'))
const compileText = [
  ...[
    'compile',
    write('head.onnx', tiny.linearHead()),
    '--name',
    'texts',
    '--calibration',
    messages,
    ...common,
  ],
  ...['--encoder', write('encoder.onnx', tiny.textEncoder()), '--pooling', 'mean', '--normalize'],
  ...['--tokenizer', write('tokenizer.json', tiny.tokenizerJson()), '--max-tokens', '6'],
]

const whole = await openSession({ bytes: tiny.photographModel() })
async function wholeScores(photograph, session = whole) {
  const pixels = preparePixels(photograph, { shape: [3, 16, 16], resize: [18], interpolation: 'bicubic' })
  const data = pixels.map((pixel) => (pixel - 0.5) / 0.25)
  return [...(await session.run({ data, shape: [1, 3, 16, 16] })).data]
}
const photographs = range(12).map((seed) => tiny.photograph(20 + 7 * seed, 90 - 5 * seed, seed))
const files = []
for (const [at, photograph] of photographs.entries()) {
  const png = await sharp(photograph.data, { raw: photograph }).png().toBuffer()
  files.push(write(`photographs/${classOf(await wholeScores(photograph))}/${at}.png`, png))
}

const graph = new OnnxGraph([1, 3, 16, 16])
const maps = graph.op('Conv', [graph.input, graph.floats([3, 3, 3, 3])], { strides: [4, 4] })
const uncutModel = graph.encode(graph.op('Flatten', [graph.op('GlobalAveragePool', [maps])]))

const compiled = await Promise.all([
  runVeil(compileText),
  runVeil([
    ...['compile', write('whole.onnx', tiny.photographModel()), '--name', 'photographs', ...common],
    ...[
      '--calibration',
      path('photographs'),
      '--public-until',
      tiny.FEATURES,
      '--no-bulk',
      '--labels',
      '0,1,2',
    ],
    ...'--resize 18 --crop 16 --interpolation bicubic --mean 0.5 --std 0.25'.split(' '),
  ]),
  runVeil([
    ...['compile', write('uncut.onnx', uncutModel), '--name', 'uncut', ...common, '--no-bulk'],
    ...['--calibration', path('photographs'), '--labels', '0,1,2'],
    ...'--resize 18 --crop 16 --interpolation bicubic --mean 0.5 --std 0.25'.split(' '),
  ]),
])
for (const { status, stderr } of compiled) expect(status, stderr).toBe(0)
const server = await startServer(path('models'))
const env = { VEIL_SERVER: server.address, VEIL_KEY_DIR: newFolder() }
const sent = []
const client = await newClient(server.address, {
  keyDir: env.VEIL_KEY_DIR,
  onSend: ({ path }) => sent.push(path),
})

describe('the SDK', { sequential: true }, () => {
  test('refuses a wrong or missing encoder before it sends keys or inputs', async () => {
    const wrong = readFileSync(encoderOf('texts'))
    wrong[wrong.length - 200] ^= 1
    await expect(client.phoenix('texts', { encoder: wrong })).rejects.toThrow(/is not the one that version/)
    await expect(client.phoenix('texts')).rejects.toThrow(/needs its encoder/)
    await expect(client.phoenix('texts', { encoder: path('head.onnx') })).rejects.toThrow(
      /is not an encoder\.veil/,
    )
    expect(JSON.stringify(sent)).toMatch(/Describe/)
    expect(JSON.stringify(sent)).not.toMatch(/KeyExchange|Inference/)
    expect(await client.listKeys()).toEqual([])
  })

  test('answers a text, and says when it was cut, at one cost for every length', async () => {
    const model = await client.phoenix('texts', { encoder: encoderOf('texts') })
    const [empty, long] = [await model.predict(''), await model.predict('Where is my card? '.repeat(500))]
    expect(empty).toMatchObject({ truncated: false, scores: near(scoresFor()) })
    expect(long).toMatchObject({ truncated: true, scores: near(scoresFor('where', 'is', 'my', 'card')) })
    expect(long.bytesSent).toBe(empty.bytesSent)
  })

  test('answers texts in bulk and in order, past one that is no text', async () => {
    const model = await client.phoenix('texts', { encoder: readFileSync(encoderOf('texts')) })
    const many = range(10).flatMap(() => pairs)
    const [bad, ...rest] = await collect(model.predictStream([[1, 2], ...many.map((pair) => pair.join(' '))]))
    expect(bad).toMatchObject({ status: 'error', message: 'This model takes a text, as a string.' })
    expect(rest.map(({ scores }) => scores)).toEqual(many.map((pair) => near(scoresFor(...pair))))
    expect(new Set(rest.map(({ requestId }) => requestId)).size).toBeLessThan(many.length / 4)
  })

  test('answers photographs of any size as the whole model does', async () => {
    const model = await client.phoenix('photographs', { encoder: encoderOf('photographs') })
    const results = await collect(model.predictStream(photographs.slice(0, 4)))
    for (const [at, { scores }] of results.entries())
      expect(scores).toEqual(near(await wholeScores(photographs[at])))
    expect(results).toHaveLength(4)
    await expect(model.predict(new Float32Array(768).fill(-1.5))).rejects.toThrow(
      /Pixels must be from 0 to 1/,
    )
    await expect(model.predict(readFileSync(files[0]))).rejects.toThrow(/decoded pixels/)
  })
})

async function jsonOf(...args) {
  const { stdout, stderr } = await runVeil([...args, '--json'], env)
  expect(stdout, stderr).not.toBe('')
  return stdout.trim().split('\n').map(JSON.parse)
}

test('veil predict takes --text and a text column', async () => {
  const table = write('inbox.csv', 'id;Text\n7;Lost my card, a b\n')
  const flags = ['--model', 'texts', '--encoder', encoderOf('texts'), '--text', 'Cafés']
  expect(await jsonOf('predict', table, ...flags)).toMatchObject([
    { input: 'text 1', truncated: false, scores: near(scoresFor('cafe', '##s')) },
    { input: `${table}:2`, truncated: true, scores: near(scoresFor('lost', 'my', 'card', ',')) },
  ])
})

test('veil predict takes image files', async () => {
  const flags = ['--model', 'photographs', '--encoder', encoderOf('photographs')]
  expect(await jsonOf('predict', files[5], ...flags)).toMatchObject([
    { scores: near(await wholeScores(photographs[5])) },
  ])
})

test('a model with no cut takes photographs too, and publishes no weight', async () => {
  expect(compiled[2].stdout).toMatch(/Public: 0 weights/)
  const flags = ['--model', 'uncut', '--encoder', encoderOf('uncut')]
  expect(await jsonOf('predict', files[5], ...flags)).toMatchObject([
    { scores: near(await wholeScores(photographs[5], await openSession({ bytes: uncutModel }))) },
  ])
})

test.each([
  ['texts', messages, pairs.length],
  ['photographs', path('photographs'), photographs.length],
])("veil evaluate gives raw %s the whole model's classes", async (name, data, inputs) => {
  const figures = await jsonOf('evaluate', path(`models/${name}`), '--data', data, '--threads', '1')
  expect(figures).toMatchObject([{ inputs, refused: 0, accuracy: 1, fidelity: 1 }])
})

test('veil compile refuses --sigma for text, and says why', async () => {
  expect(await runVeil([...compileText, '--sigma', '0.5'])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/noise cannot be added to words/),
  })
})
