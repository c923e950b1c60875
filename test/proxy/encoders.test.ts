// Texts, photographs and signals through the proxy and a model's encoder, under real encryption.

import sharp from 'sharp'
import { expect, test } from 'vitest'
import { identifyEncoder, packEncoder } from '../../common/encoder/file.js'
import { startProxy, tensor } from '../support/inference.js'
import { scoresModel } from '../support/models.js'
import { OnnxGraph } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'
import { eventually, modelsFolder, startServer } from '../support/server.js'

const { write } = scratchFolder()
const tokenizer = JSON.stringify({
  added_tokens: [],
  normalizer: null,
  pre_tokenizer: { type: 'BertPreTokenizer' },
  post_processor: null,
  decoder: null,
  model: { type: 'WordPiece', unk_token: '?', vocab: { '?': 0, a: 1, b: 2, çé: 4 } },
})

/** Its encoder multiplies four values by `gain`. The model's scores are then x₀², x₁² and (x₂ + x₃)². */
async function encodedModel(name, input, gain) {
  const isText = input.kind === 'text'
  const graph = Object.assign(new OnnxGraph([1, ...(input.shape ?? [4])]), isText && { input: 'input_ids' })
  const bytes = packEncoder({
    terms: { formatVersion: 1, input, batch: 1, normalize: false, outputShape: [4] },
    tokenizer: Buffer.from(isText ? tokenizer : ''),
    graph: graph.encode(graph.op('Mul', [graph.input, graph.scalar(gain)])),
  })
  const { ref } = await identifyEncoder(bytes, name)
  const model = await scoresModel({ name, encoder: ref, features: undefined, plans: ['one-round'] })
  return { model, path: write(`${name}.veil`, bytes) }
}

const picture = { shape: [1, 2, 2], resize: [2], interpolation: 'nearest', mean: [0], std: [2] }
const words = await encodedModel('words', { kind: 'text', maxTokens: 4, padId: 0 }, 0.25)
const photos = await encodedModel('photos', { kind: 'image', ...picture, channelsLast: false }, 2)
const signals = await encodedModel('signals', { kind: 'values', shape: [2, 2] }, 0.1)
const lacking = await encodedModel('lacking', { kind: 'values', shape: [4] }, 1)
const server = await startServer(
  await modelsFolder(...[words, photos, signals, lacking].map(({ model }) => model)),
)
const { infer, rest, grpc, log } = await startProxy(
  server.address,
  [photos.path, `words=${words.path}`, signals.path].flatMap((file) => ['--encoder', file]),
)
const near = (...values) => values.map((value) => (value === null ? null : expect.closeTo(value, 2)))

test.each([
  ['words', { name: 'text', datatype: 'BYTES', shape: [-1, 1] }],
  ['photos', { name: 'image', datatype: 'BYTES', shape: [-1, 1] }],
  ['signals', { name: 'input', datatype: 'FP32', shape: [-1, 2, 2] }],
])("%s declares its encoder's input", async (name, input) => {
  const { json } = await rest(`/v2/models/${name}`)
  expect(json.inputs).toEqual([input])
  expect(json.outputs.some(({ name }) => name === 'truncated')).toBe(name === 'words')
})

test('each text has its answer, and says whether it was cut', async () => {
  expect(await infer('words', tensor('text', 'BYTES', ['çé b', null, 'a çé a a b', '']))).toMatchObject({
    status: ['predicted', 'error', 'predicted', 'predicted'],
    scores: near(1, 0.25, 0, null, null, null, 0.0625, 1, 0.25, 0, 0, 0),
    truncated: [false, false, true, false],
  })
  await eventually(() => log.some((line) => line.includes('"rows":4')))
  expect(log.join()).not.toContain('çé')
})

test('raw texts are UTF-8, and `truncated` is a byte for each', async () => {
  const texts = [Buffer.from('çé'), Buffer.from('çé', 'latin1'), Buffer.from('a b a a a')]
  const { rawOutputContents } = await grpc('ModelInfer', {
    modelName: 'words',
    inputs: [{ name: 'text', datatype: 'BYTES', shape: [3, 1] }],
    rawInputContents: [Buffer.concat(texts.flatMap((text) => [Buffer.of(text.length, 0, 0, 0), text]))],
    outputs: [{ name: 'truncated' }, { name: 'message' }],
  })
  expect([...rawOutputContents[0]]).toEqual([0, 0, 1])
  expect(String(rawOutputContents[1])).toContain('not UTF-8')
})

test("a photograph is resized and cropped as the encoder's terms say", async () => {
  // Of 8 × 4 pixels, only the top left quarter of the central square is white.
  const pixels = Uint8Array.from({ length: 32 }, (_, at) => ([2, 3, 10, 11].includes(at) ? 255 : 0))
  const png = await sharp(pixels, { raw: { width: 8, height: 4, channels: 1 } })
    .png()
    .toBuffer()
  expect(await infer('photos', tensor('image', 'BYTES', ['', png.toString('base64')]))).toMatchObject({
    status: ['error', 'predicted'],
    scores: near(null, null, null, 1, 0, 0),
  })
})

test("numbers have the encoder's shape and range, and not the head's", async () => {
  expect((await infer('signals', tensor('input', 'FP32', [0, 5, 0, 0], [1, 2, 2]))).scores).toEqual(
    near(0, 0.25, 0),
  )
  const pixels = tensor('input', 'FP32', [0, 1, 0, 0, -0.2, 0.5, 0.5, 0.5], [2, 1, 2, 2])
  expect((await infer('photos', pixels)).label).toEqual(['second', ''])
})

test.each([
  ['words', 'takes "text" as BYTES.'],
  ['lacking', '--encoder lacking=FILE'],
])('an embedding for %s is refused with "%s"', async (name, words) => {
  await expect(infer(name, tensor('input', 'FP32', [0, 0, 0, 0], [1, 4]))).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining(words),
  })
})
