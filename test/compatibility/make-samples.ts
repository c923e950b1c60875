// Writes one release's samples, with that release's own code. They are never written again.

import { cpSync, mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { compile } from '../../compiler/compile.js'
import { chainOf } from '../../compiler/graph/chain.js'
import { importOnnx } from '../../compiler/import/import.js'
import { saveModel } from '../../compiler/store/save.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { FEATURES, verdictModel } from '../support/models.js'
import { loansModel, pipelineBytes } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'
import { modelsFolder, newClient, newFolder, startServer } from '../support/server.js'
import { ANSWERS_FILE, circuitsOf, recompile } from './circuits.js'

/** This secret key is in a public repository, so it protects nothing. */
export const CLIENT_KEYS = 'insecure-published-client-keys'

/** Its scores are age + income and hours − region. With no hidden layer, its keys on `one-round` are small. */
async function linearModel() {
  const weights = Float64Array.of(1, 1, 0, 0, 0, 0, 1, -1)
  const { model } = await compile({
    name: 'scores',
    network: chainOf([{ inputs: 4, outputs: 2, weights, bias: new Float64Array(2) }]),
    inputShape: [4],
    features: FEATURES,
    inputRange: [0, 1],
    plans: ['one-round'],
    bulk: false,
    calibration: [{ input: Float32Array.of(1, 1, 1, 0) }, { input: Float32Array.of(0, 0, 0, 1) }],
  })
  return model
}

/** A regression: 10 up to a weight of 4.5, and 25 above it. */
async function treeModel() {
  const tree = { feature: 0, mode: 'LEQ', value: 4.5, yes: [10], no: [25] }
  const file = scratchFolder().write(
    'postage.onnx',
    pipelineBytes((p) => p.trees(p.column('weight'), [tree])),
  )
  const calibration = Array.from({ length: 100 }, (_, at) => ({ input: Float32Array.of(at % 10) }))
  const settings = { name: 'postage', calibration, plans: ['light'] }
  return (await compile({ ...(await importOnnx(file)), ...settings })).model
}

export async function makeSamples(folder) {
  const csps = doublingModel('csps')
  const phoenix = [await linearModel(), await verdictModel(), await loansModel(), await treeModel()]
  const models = saveCspsModels(await modelsFolder(...phoenix), csps)
  const [keyDir, server] = [newFolder(), await startServer(models)]
  await (await newClient(server.address, { keyDir })).phoenix('scores')
  await server.stop()

  mkdirSync(folder, { recursive: true })
  writeFileSync(join(folder, 'head.onnx'), csps.head)
  for (const [name, source] of Object.entries({ models, [CLIENT_KEYS]: keyDir, server: server.dataDir })) {
    cpSync(source, join(folder, name), { recursive: true })
  }
  for (const { name, folder: first } of circuitsOf('0.1.0')) {
    const saved = await saveModel(await recompile(first, { name }), join(folder, 'circuits'))
    cpSync(join(first, ANSWERS_FILE), join(saved, ANSWERS_FILE))
  }
}
