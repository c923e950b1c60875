// Tiny transformers, from their files to real encryption, against ONNX Runtime on the whole file.

import { afterAll, describe, expect, test } from 'vitest'
import { Encoder } from '../../common/encoder/encoder.js'
import { feedsOf } from '../../common/encoder/feeds.js'
import { classOf, readClass, readScores } from '../../common/models/verdict.js'
import { openGraph } from '../../common/onnx/runtime.js'
import { compile } from '../../compiler/compile.js'
import { splitModel } from '../../compiler/encoder/split.js'
import { bandsOf } from '../../compiler/fit/transformer/bands.js'
import { activationsOf, nodesOf } from '../../compiler/graph/graph.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { CATALOGUE } from '../../compiler/plan/keys/catalogue.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { saveModel } from '../../compiler/store/save.js'
import { loopsOf } from '../../engine/evaluators/select.js'
import { encryptedRunner, simulatedRunner } from '../../evaluation/runners.js'
import { tokenizerJson } from '../support/encoders.js'
import { scratchFolder } from '../support/scratch.js'
import { DEFAULTS, texts, transformer } from '../support/transformers.js'

const { path, write } = scratchFolder()
const tokenizer = write('tokenizer.json', tokenizerJson())
const loops = await loopsOf('auto')

async function imported(settings, { cutAfter, changes, ...options } = {}) {
  const { file, results } = transformer(settings)
  const { tokens = DEFAULTS.tokens } = settings
  const split = await splitModel(write('model.onnx', file), {
    tokenizer: changes ? write('other.json', tokenizerJson(changes)) : tokenizer,
    maxTokens: tokens,
    until: results[cutAfter],
    ...options,
  })
  const encoder = await Encoder.open(split.encoder.bytes)
  const encode = async (text) => (await encoder.encode(text)).values
  const whole = await openGraph({ bytes: file })
  const expected = async (text) =>
    (await whole.run(feedsOf(encoder.terms, whole.inputs, encoder.prepare(text))))[0].data
  return { ...split, tokens, encode, expected }
}

async function compiled(settings, { count = 150, revealsClass, ...options } = {}) {
  const parts = await imported(settings, options)
  const calibration = []
  for (const text of texts(count, parts.tokens)) calibration.push({ input: await parts.encode(text) })
  const { model, summary } = await compile({
    ...parts.head,
    name: 'tiny',
    encoder: parts.encoder.ref,
    calibration,
    revealsClass,
  })
  return { ...parts, model, summary }
}

const gap = (left, right) => Math.max(...Array.from(left, (value, at) => Math.abs(value - right[at])))
const kindsIn = (network, kind) => nodesOf(network).filter((each) => each.kind === kind)

/** One token where the tokenizer adds none, some padding, a full length, and a text that is cut. */
const lengths = (tokens) => [
  'card',
  'where is my card',
  'lost a '.repeat(tokens / 2),
  'my cafe '.repeat(tokens),
]

async function expectRight({ model, encode, expected, tokens }, runner, tolerance = 0.03) {
  for (const text of lengths(tokens)) {
    const { scores } = readScores(model.description, runner.slots(await encode(text)))
    expect(gap(scores, await expected(text)), text).toBeLessThan(tolerance)
  }
}

describe('the import', () => {
  test.each([
    { spelling: 'fused' },
    { spelling: 'spelt', pooling: 'first', layers: 2 },
    { spelling: 'attention', normalisesFirst: true, layers: 2 },
    { spelling: 'runtime', pooling: 'first', layers: 2 },
    { spelling: 'multi-head' },
    { tokens: 12, width: 12, heads: 1 },
  ])('reads %o as ONNX Runtime does', async (settings) => {
    const { head, encoder, encode, expected, tokens } = await imported(settings)
    expect(encoder.weights.map(({ count }) => count)).toHaveLength(
      /runtime|multi/.test(settings.spelling) ? 4 : 2,
    )
    expect(kindsIn(head.network, 'attention')).toHaveLength(settings.layers ?? 1)
    for (const text of lengths(tokens))
      expect(
        gap(new PlainNetwork(head.network).logits(await encode(text)), await expected(text)),
      ).toBeLessThan(1e-4)
  })

  test.each([
    [{ isCausal: true }, /causal mask/],
    [{ isCausal: true, spelling: 'runtime' }, /causal mask/],
    [{ pooling: 'none' }, /does not pool its tokens/],
    [{ tokens: 129 }, /129 tokens under encryption, and the limit is 128/],
  ])('refuses %o', (settings, message) => expect(imported(settings)).rejects.toThrow(message))

  test('after its last attention, a model that pools its first token computes no other', async () => {
    const { head } = await imported({ pooling: 'first', layers: 2 })
    const rows = activationsOf(head.network, 'formula').map(({ shape }) => shape.at(-2))
    expect(rows).toEqual([DEFAULTS.tokens, 1, 1])
  })

  test('notices that padding counts in a pooling, though no calibration text has any', async () => {
    const { head, encode } = await imported({ pooling: 'sum' })
    await expect(checkAgainstRuntime(head, [await encode('my card '.repeat(8))])).rejects.toThrow(
      /let padding count/,
    )
  })
})

describe('under encryption', async () => {
  const made = await compiled({ sharpness: 4 }, { changes: { post_processor: null } })
  const { model, encode } = made
  const runner = await encryptedRunner(model.plans[0])
  afterAll(() => runner.close())

  test('padding, one token and a full length get their scores', async () => {
    // Its scores are far enough apart that the softmax must square.
    expect(kindsIn(model.network, 'rowSums').length).toBeGreaterThan(4)
    await expectRight(made, runner)
  })

  test('an input that leaves a range gets no answer', async () => {
    const unusual = (await encode('lost my card')).map((value, at) =>
      at < DEFAULTS.width ? 3 * value : value,
    )
    expect(() => readScores(model.description, runner.slots(unusual))).toThrow(/past the range/)
  })

  test('it takes the keys that all light models share', () => {
    expect(model.description.plans).toEqual(['light'])
    expect(CATALOGUE).toEqual(expect.arrayContaining(model.description.encryption.keys))
  })

  test('a text without tokens is refused', () => expect(encode(' ')).rejects.toThrow(/no tokens/))

  test('the stored networks compute the same', async () => {
    const loaded = await loadCompiledModel(await saveModel(model, path('models')))
    const input = await encode('my card')
    for (const kind of ['original', 'network'])
      expect(new PlainNetwork(loaded[kind]).logits(input)).toEqual(
        new PlainNetwork(model[kind]).logits(input),
      )
  })
})

describe('on `simulated`', () => {
  test('heads, channels and scores may each span several ciphertexts, and tokens need not be a power of two', async () => {
    const settings = {
      tokens: 70,
      width: 72,
      heads: 3,
      hidden: 130,
      layers: 2,
      pooling: 'first',
      spelling: 'spelt',
    }
    const made = await compiled(settings, { count: 71 })
    expect(activationsOf(made.model.network, 'banded')[0].function.series).toHaveLength(3)
    await expectRight(made, simulatedRunner(made.model.plans[0], loops))
  })

  test('a token that is far larger than the others is normalised twice', async () => {
    const made = await compiled({ outlier: 30, normalisesFirst: true })
    // Three LayerNorms, the softmax and the ℓ₂ norm would take five.
    expect(kindsIn(made.model.network, 'scaleRows').length).toBeGreaterThan(5)
    await expectRight(made, simulatedRunner(made.model.plans[0], loops))
  })

  test('a cut after a layer leaves the server only the later ones, and the class alone may be revealed', async () => {
    const { model, encode, expected } = await compiled(
      { layers: 2, pooling: 'first' },
      { cutAfter: 1, revealsClass: true },
    )
    expect(kindsIn(model.original, 'attention')).toHaveLength(1)
    const runner = simulatedRunner(model.plans[0], loops)
    for (const text of ['where is my card', 'a'])
      expect(readClass(model.description, runner.slots(await encode(text)))).toBe(
        classOf(await expected(text)),
      )
  })
})

describe('the bands of an activation', () => {
  // Each channel's number is its range.
  const ordinary = Array.from({ length: 61 }, (_, channel) => channel)
  const sizesOf = (rising) =>
    bandsOf(rising, 16, (channels) => Math.max(...channels) < 100).map(({ length }) => length)

  test('are equal while a polynomial can be close over the widest', () => {
    expect(sizesOf([...ordinary, 70, 80, 90])).toEqual([16, 16, 16, 16])
  })

  test('set apart the few channels that would spoil it for the others', () => {
    expect(sizesOf([...ordinary, 500, 600, 700])).toEqual([15, 15, 15, 15, 4])
  })

  test('stay equal if that would not help', () => {
    expect(sizesOf(ordinary.map((range) => range + 100))).toEqual([16, 15, 15, 15])
  })
})
