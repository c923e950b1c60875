// Tiny transformers, from their files to real encryption, against ONNX Runtime on the whole file.

import { describe, expect, test } from 'vitest'
import { Encoder } from '../../common/encoder/encoder.js'
import { feedsOf } from '../../common/encoder/feeds.js'
import { readClass, readScores } from '../../common/models/verdict.js'
import { openGraph } from '../../common/onnx/runtime.js'
import { compile } from '../../compiler/compile.js'
import { splitModel } from '../../compiler/encoder/split.js'
import { nodesOf } from '../../compiler/graph/graph.js'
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
  const { model, summary } = await compile({ ...parts.head, name: 'tiny', encoder: parts.encoder.ref, calibration, revealsClass })
  return { ...parts, model, summary }
}

const gap = (left, right) => Math.max(...Array.from(left, (value, at) => Math.abs(value - right[at])))
const kindsIn = (network, kind) => nodesOf(network).filter((each) => each.kind === kind)

/** One token where the tokenizer adds none, some padding, a full length, and a text that is cut. */
const lengths = (tokens) => ['card', 'where is my card', 'lost a '.repeat(tokens / 2), 'my cafe '.repeat(tokens)]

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
    { tokens: 12, width: 12, heads: 1 },
  ])('reads %o as ONNX Runtime does', async (settings) => {
    const { head, encoder, encode, expected, tokens } = await imported(settings)
    expect(encoder.weights.map(({ count }) => count)).toHaveLength(2)
    expect(kindsIn(head.network, 'attention')).toHaveLength(settings.layers ?? 1)
    for (const text of lengths(tokens))
      expect(gap(new PlainNetwork(head.network).logits(await encode(text)), await expected(text))).toBeLessThan(1e-4)
  })

  test.each([
    [{ isCausal: true }, /causal mask/],
    [{ pooling: 'none' }, /does not pool its tokens/],
    [{ tokens: 129 }, /129 tokens under encryption, and the limit is 128/],
  ])('refuses %o', (settings, message) => expect(imported(settings)).rejects.toThrow(message))

  test('notices that padding counts in a pooling, though no calibration text has any', async () => {
    const { head, encode } = await imported({ pooling: 'sum' })
    await expect(checkAgainstRuntime(head, [await encode('my card '.repeat(8))])).rejects.toThrow(/let padding count/)
  })
})

describe('under encryption', async () => {
  const made = await compiled({ sharpness: 4 }, { changes: { post_processor: null }, count: 300 })

  test('padding, one token and a full length get their scores', async () => {
    const runner = await encryptedRunner(made.model.plans[0])
    await expectRight(made, runner)
    runner.close()
  })
})
