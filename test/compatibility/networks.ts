// Samples of what only format 3 can hold. Each model's `answers.json` has its network's answers, in plain arithmetic.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { Encoder } from '../../common/encoder/encoder.js'
import { applyEnding } from '../../common/models/ending.js'
import { compile } from '../../compiler/compile.js'
import { splitModel } from '../../compiler/encoder/split.js'
import { inputWidth, PlainNetwork } from '../../compiler/graph/network.js'
import { fuse, withOneFirstLayer } from '../../compiler/passes/fuse.js'
import { saveModel } from '../../compiler/store/save.js'
import { tokenizerJson } from '../support/encoders.js'
import { importer } from '../support/imports.js'
import { compileNetwork, identityNetwork, randomInputs } from '../support/networks.js'
import { scratchFolder } from '../support/scratch.js'
import { texts, transformer } from '../support/transformers.js'
import { ANSWERS_FILE } from './circuits.js'

const { write } = scratchFolder()
const { read } = importer(write)

/** `cases` are each an `input` and, for a model with an encoder, its `encoded` form. */
async function save(folder, model, cases, encoder?) {
  const plain = new PlainNetwork(model.network)
  const answers = cases.map(({ input, encoded = input }) => ({
    input: typeof input === 'string' ? input : [...input],
    outputs: [...applyEnding(model.description.ending, plain.logits(encoded))],
  }))
  writeFileSync(join(await saveModel(model, folder, { encoder }), ANSWERS_FILE), JSON.stringify(answers))
}

async function saveTransformer(folder) {
  const tokenizer = write('tokenizer.json', tokenizerJson())
  const { head, encoder } = await splitModel(write('text.onnx', transformer().file), {
    tokenizer,
    maxTokens: 8,
  })
  const running = await Encoder.open(encoder.bytes)
  const cases = []
  for (const input of ['where is my card', 'lost a card', ...texts(150, 8)])
    cases.push({ input, encoded: (await running.encode(input)).values })
  await running.close()
  const calibration = cases.map(({ encoded }) => ({ input: encoded }))
  const { model } = await compile({ ...head, name: 'transformer', encoder: encoder.ref, calibration })
  await save(folder, model, cases.slice(0, 2), encoder.bytes)
}

/** Only a large network is laid out in frames by itself, so this small one is told to be. */
async function saveFrames(folder) {
  const inputShape = [2, 6, 6]
  const { graph } = await read(['n', ...inputShape], (g, x) => {
    const maps = g.op('Relu', [g.op('Conv', [x, g.floats([3, 2, 3, 3])], { pads: [1, 1, 1, 1] })])
    const more = g.op('Relu', [g.op('Conv', [maps, g.floats([4, 3, 3, 3])], { strides: [2, 2] })])
    return g.linear(g.op('Flatten', [g.op('GlobalAveragePool', [more])]), 4, 3)
  })
  const network = withOneFirstLayer(fuse(graph, true))
  const { model } = await compileNetwork(network, undefined, { name: 'frames', inputShape })
  expect(model.plans[0].program.constants).toContainEqual(expect.objectContaining({ kind: 'table' }))
  await save(folder, model, randomInputs(inputWidth(network), 2, 'calibration'))
}

/** A regression whose last step, an exponential, is left to the client. */
async function saveEnding(folder) {
  const { network, ending } = await read(['n', 3], (g, x) => g.op('Exp', [g.linear(x, 3, 2)]))
  const { model } = await compileNetwork(network, undefined, {
    name: 'ending',
    ending,
    labels: [],
    plans: ['light'],
  })
  expect(model.description.ending.formula).not.toEqual([])
  await save(folder, model, randomInputs(3, 2, 'calibration'))
}

async function saveClassOnly(folder) {
  const settings = { name: 'class-only', revealsClass: true, plans: ['light'] }
  const { model } = await compileNetwork(identityNetwork(3), undefined, settings)
  await save(folder, model, [{ input: [0.2, 0.8, 0.4] }, { input: [0.5, 0.25, 0.75] }])
}

export async function saveNetworks(folder) {
  for (const each of [saveTransformer, saveFrames, saveEnding, saveClassOnly]) await each(folder)
}
