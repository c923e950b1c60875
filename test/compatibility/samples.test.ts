// Stored files keep opening: samples/VERSION holds what that release wrote.

import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { readVerdict } from '../../common/models/verdict.js'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { planOf } from '../../engine/model/model.js'
import { simulatedRunner } from '../../evaluation/runners.js'
import { collect } from '../support/files.js'
import { applicants, loanLogit } from '../support/pipelines.js'
import { newClient, newFolder, runVeil, startServer } from '../support/server.js'
import { SAMPLES } from './circuits.js'
import { describeFields } from './fields.js'
import { CLIENT_KEYS, makeSamples } from './make-samples.js'

const { version: current } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'))
if (process.env.npm_lifecycle_event === 'snapshots' && !existsSync(join(SAMPLES, current))) {
  await makeSamples(join(SAMPLES, current))
}

/** A copy, since a client or server deletes keys that it cannot read. */
async function serveSamples(version) {
  const folder = newFolder()
  cpSync(join(SAMPLES, version), folder, { recursive: true })
  const path = (...names) => join(folder, ...names)
  return { path, server: await startServer(path('models'), { dataDir: path('server') }) }
}

const releases = new Map()
for (const version of readdirSync(SAMPLES)) releases.set(version, await serveSamples(version))

describe.each([...releases])('the files of %s', (_, { path, server }) => {
  test("a scores model answers under the client's stored keys, which the server still has", async () => {
    const client = await newClient(server.address, { keyDir: path(CLIENT_KEYS) })
    const stored = await client.listKeys()
    expect(stored).toMatchObject([{ model: 'scores', bytes: expect.toSatisfy((bytes) => bytes > 0) }])
    const answer = await (await client.phoenix('scores')).predict([0.5, 0.25, 0, 1])
    expect(answer).toMatchObject({ keyBytesSent: 0, scores: [expect.closeTo(0.75), expect.closeTo(-1)] })
    expect(await client.listKeys()).toEqual(stored)
  })

  test('a model with a certificate gives its verdicts', async () => {
    const plan = planOf(await loadCompiledModel(path('models', 'verdict')))
    const runner = simulatedRunner(plan)
    const verdictOf = (input) => readVerdict(plan.description, runner.slots(input))
    expect(verdictOf([1, 0, 0, 0])).toEqual({ class: 1, votes: 32 })
    expect(verdictOf([0, 1, 0, 0])).toEqual({ class: 0, votes: 32 })
    runner.close()
  })

  test('a CSPS model and its head find the brightest pixel', async () => {
    const model = await (await newClient(server.address)).csps('csps', { head: path('head.onnx') })
    expect((await model.predict(new Float32Array(42).fill(0.25).fill(1, 2, 3))).label).toBe('c')
  })
})

describe.each([...releases].filter(([version]) => version !== '0.1.0'))(
  'the tables of %s',
  (_, { server }) => {
    test('a pipeline scores text and missing cells in bulk', async () => {
      const model = await (await newClient(server.address)).phoenix('loans', { plan: 'one-round' })
      const people = applicants(20)
      const results = await collect(model.predictStream(people))
      expect(results.map(({ scores }) => scores)).toEqual(
        people.map((each) => [expect.closeTo(loanLogit(each))]),
      )
      expect(new Set(results.map(({ requestId }) => requestId)).size).toBe(1)
    })

    test('a tree gives its values', async () => {
      const model = await (await newClient(server.address)).phoenix('postage')
      expect((await model.predict([4])).values).toEqual([expect.closeTo(10, 1)])
      expect((await model.predict([5])).values).toEqual([expect.closeTo(25, 1)])
    })
  },
)

test("the fields of the CLI's JSON", async () => {
  expect([...releases.keys()]).toContain(current)
  const { path, server } = releases.get(current)
  const pixels = Array.from({ length: 42 }, (_, index) => index)
  const [rows, image] = [path('rows.csv'), path('image.csv')]
  writeFileSync(rows, 'age,income,hours,region,label\n1,0,0,0,1\n')
  writeFileSync(image, `${pixels.map((index) => `p${index}`)},label\n${pixels.map(() => 0.5)},0\n`)
  const head = ['--head', path('head.onnx')]
  const runs = {
    'predict, scores': ['predict', rows, path('absent.csv'), '--model', 'scores'],
    'predict, CSPS': ['predict', image, '--model', 'csps', ...head],
    'evaluate, verdicts': ['evaluate', path('models', 'verdict'), '--data', rows, '--backend', 'clear'],
    'evaluate, scores': ['evaluate', path('models', 'scores'), '--data', rows],
    'evaluate, CSPS': ['evaluate', path('models', 'csps'), '--data', image, ...head],
    models: ['models'],
    'keys list': ['keys', 'list'],
    doctor: ['doctor'],
  }
  const env = { VEIL_SERVER: server.address, VEIL_KEY_DIR: path(CLIENT_KEYS) }
  const sections = []
  for (const [name, args] of Object.entries(runs)) {
    const { stdout, stderr } = await runVeil([...args, '--json'], env)
    expect(stdout, stderr).not.toBe('')
    sections.push(describeFields(name, stdout))
  }
  await expect(sections.join('\n')).toMatchFileSnapshot('snapshots/cli-json.txt')
})
