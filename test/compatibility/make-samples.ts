// Writes one release's samples, with that release's own code. `npm run snapshots` does so for a version that has none.
// Once that version is released, they are never written again.

import { cpSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { packagePath } from '../../common/paths.js'
import { compile } from '../../compiler/compile.js'
import { chainOf } from '../../compiler/graph/chain.js'
import { importOnnx } from '../../compiler/import/import.js'
import { saveModel } from '../../compiler/store/save.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { FEATURES, verdictModel } from '../support/models.js'
import { loansModel, pipelineBytes } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'
import { modelsFolder, newClient, newFolder, runVeil, startServer } from '../support/server.js'
import { ANSWERS_FILE, circuitsOf, recompile } from './circuits.js'
import { saveNetworks } from './networks.js'

/** This secret key is in a public repository, so it protects nothing. */
export const CLIENT_KEYS = 'insecure-published-client-keys'

export const SALT_FILE = `.veil-salt-${process.getuid()}`

/** A secret belongs to one server's address, and a test server's port changes. So the samples' keys are for this one. */
export const SERVER_NAME = 'samples.invalid:50051'

/** A client of the server at `address` that files its keys under `SERVER_NAME`. */
export async function namedClient(address, keyDir) {
  const client = await newClient(address, { keyDir })
  Object.assign(client.connection, { address: SERVER_NAME })
  return client
}

/** A verdict against rivals, the paper's argmax, and scores through a hidden layer. */
const CIRCUITS = ['three-classes', 'cheon-two-classes', 'scores-hidden-layer']

/** The command that scores a release's `run/images.csv`. An output names its input, so the path is relative. */
export function predictCommand(folder, output, transcript) {
  const images = relative(packagePath(), join(folder, 'run', 'images.csv'))
  const model = ['--model', 'csps', '--head', join(folder, 'head.onnx'), '--accept-leak']
  return ['predict', images, ...model, '--output', output, '--transcript', transcript]
}

/** The files of a `veil predict` that was killed after the first of its two rows. */
async function saveRun(folder, server) {
  const run = join(folder, 'run')
  const image = (brightest) => Array.from({ length: 42 }, (_, pixel) => (pixel === brightest ? 1 : 0.25))
  mkdirSync(run)
  writeFileSync(join(run, 'images.csv'), `${image(2)}\n${image(1)}\n`)
  const [output, transcript] = ['output.csv', 'transcript.jsonl'].map((name) => join(run, name))
  await runVeil(predictCommand(folder, output, transcript), { VEIL_SERVER: server.address })
  writeFileSync(output, readFileSync(output, 'utf8').replace(/.*\n$/, ''))
  renameSync(join(run, SALT_FILE), join(run, 'insecure-published.salt'))
}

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
  await (await namedClient(server.address, keyDir)).phoenix('scores')
  mkdirSync(folder, { recursive: true })
  writeFileSync(join(folder, 'head.onnx'), csps.head)
  await saveRun(folder, server)
  await server.stop()

  for (const [name, source] of Object.entries({ models, [CLIENT_KEYS]: keyDir, server: server.dataDir })) {
    cpSync(source, join(folder, name), { recursive: true })
  }
  for (const { name, folder: first } of circuitsOf('0.1.0').filter(({ name }) => CIRCUITS.includes(name))) {
    const saved = await saveModel(await recompile(first, { name }), join(folder, 'circuits'))
    cpSync(join(first, ANSWERS_FILE), join(saved, ANSWERS_FILE))
  }
  await saveNetworks(join(folder, 'networks'))
}
