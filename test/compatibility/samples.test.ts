// Stored files keep opening: samples/VERSION holds what that release wrote.

import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { readVerdict } from '../../common/models/verdict.js'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { planOf } from '../../engine/model/model.js'
import { simulatedRunner } from '../../evaluation/runners.js'
import { startMock } from '../sdk/mock.js'
import { collect } from '../support/files.js'
import { applicants, loanLogit } from '../support/pipelines.js'
import { filesIn, newClient, newFolder, runVeil, startServer } from '../support/server.js'
import { SAMPLES } from './circuits.js'
import { describeFields } from './fields.js'
import {
  CLIENT_KEYS,
  makeSamples,
  namedClient,
  predictCommand,
  SALT_FILE,
  SERVER_NAME,
} from './make-samples.js'

const { version: current } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'))
if (process.env.npm_lifecycle_event === 'snapshots' && !existsSync(join(SAMPLES, current))) {
  await makeSamples(join(SAMPLES, current))
}

/** A copy, since clients and servers write to their folders. */
async function serveSamples(...sample) {
  const folder = newFolder()
  cpSync(join(SAMPLES, ...sample), folder, { recursive: true })
  const path = (...names) => join(folder, ...names)
  return { path, server: await startServer(path('models'), { dataDir: path('server') }) }
}

const releases = new Map()
for (const version of readdirSync(SAMPLES)) releases.set(version, await serveSamples(version))

// Format 1 Phoenix models are served only after `veil migrate`, which has its own test.
const served = [...releases].filter(([version]) => version !== '0.1.0')

describe.each(served)('the files of %s', (_, { path, server }) => {
  test("a scores model answers under the client's stored keys, which the server still has", async () => {
    const client = await namedClient(server.address, path(CLIENT_KEYS))
    const stored = await client.listKeys()
    expect(stored).toMatchObject([{ model: 'scores', bytes: expect.toSatisfy((bytes) => bytes > 0) }])
    const answer = await (await client.phoenix('scores')).predict([0.5, 0.25, 0, 1])
    expect(answer).toMatchObject({ keyBytesSent: 0, scores: [expect.closeTo(0.75), expect.closeTo(-1)] })
    expect(await client.listKeys()).toEqual([{ ...stored[0], server: SERVER_NAME }])
  })

  test('a model with a certificate gives its verdicts', async () => {
    const plan = planOf(await loadCompiledModel(path('models', 'verdict')))
    const runner = simulatedRunner(plan)
    const verdictOf = (input) => readVerdict(plan.description, runner.slots(input))
    expect(verdictOf([1, 0, 0, 0])).toEqual({ class: 1, votes: 32 })
    expect(verdictOf([0, 1, 0, 0])).toEqual({ class: 0, votes: 32 })
    runner.close()
  })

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
})

test.each([...releases])(
  'a CSPS model of %s and its head find the brightest pixel',
  async (_, { path, server }) => {
    const model = await (await newClient(server.address)).csps('csps', {
      head: path('head.onnx'),
      acceptLeak: true,
    })
    expect((await model.predict(new Float32Array(42).fill(0.25).fill(1, 2, 3))).label).toBe('c')
  },
)

test.each([...releases].filter(([, { path }]) => existsSync(path('run'))))(
  'a run of `veil predict` that %s left unfinished resumes, and adds to its transcript',
  async (version, { path, server }) => {
    const [output, transcript] = [path('run', 'output.csv'), path('run', 'transcript.jsonl')]
    cpSync(path('run', 'insecure-published.salt'), path('run', SALT_FILE))
    const [rows, lines] = [output, transcript].map((file) => readFileSync(file, 'utf8'))
    const command = [...predictCommand(join(SAMPLES, version), output, transcript), '--resume']
    expect(await runVeil(command, { VEIL_SERVER: server.address })).toMatchObject({ status: 0 })
    expect(rows).toMatch(/images\.csv:1,predicted,2,c,/)
    expect(readFileSync(output, 'utf8').replace(rows, '')).toMatch(/^.*images\.csv:2,predicted,1,b,.*\n$/)
    expect(readFileSync(transcript, 'utf8').replace(lines, '')).toMatch(
      /^{"what":"start of a run","formatVersion":1,/,
    )
  },
)

test('the keys of 0.1.0 can be listed and deleted, on the server too', async () => {
  const { path, server } = releases.get('0.1.0')
  const client = await newClient(server.address, { keyDir: path(CLIENT_KEYS) })
  const [keys] = await client.listKeys()
  expect(keys).toMatchObject({ model: 'scores', plan: 'classic', server: null })
  await client.deleteKeys(keys.id)
  expect([filesIn(path(CLIENT_KEYS)), filesIn(path('server'))]).toEqual([[], []])
})

// Each model adds up its inputs. `sum-of-two` added a key to the `light` set that was made for `sum-of-one`.
describe('the key sets of 0.2.0', { sequential: true }, async () => {
  const { path, server } = await serveSamples('0.2.0', 'key-sets')
  const client = await newClient(server.address, { keyDir: path(CLIENT_KEYS) })
  const stored = await client.listKeys()

  test.each([
    ['sum-of-one', 'light', '7094ce392daec4c9', [0.75]],
    ['sum-of-two', 'light', '5ecfeb083cfacd57', [0.5, 0.25]],
    ['sum-classic', 'classic', '004ffbf07c5cf1fc', [0.5, 0.25]],
  ])('serve %s on %s, under the same version and with no upload', async (name, plan, version, input) => {
    const answer = await (await client.phoenix(name)).predict(input)
    expect(answer).toMatchObject({ plan, version, keyBytesSent: 0, scores: [expect.closeTo(0.75)] })
  })

  test('then belong to that server, and another gets new ones', async () => {
    expect(await client.listKeys()).toEqual(stored.map((keys) => ({ ...keys, server: server.address })))
    const other = await startMock(await client.describe('sum-classic'))
    await (await newClient(other.address, { keyDir: path(CLIENT_KEYS) })).phoenix('sum-classic')
    expect((await client.listKeys()).map((keys) => keys.server)).toEqual([
      server.address,
      server.address,
      other.address,
    ])
  })
})

// Its one score is max(x, 0) − ½.
test('a model of 0.2.0 with no range guard serves, and its owner is told to compile it again', async () => {
  const { server } = await serveSamples('0.2.0', 'unguarded')
  const model = await (await newClient(server.address)).phoenix('hinge')
  expect((await model.predict([0.75])).scores).toEqual([expect.closeTo(0.25, 1)])
  const advice = /no range guard.*Compile it again/
  expect(server.log).toContainEqual(expect.objectContaining({ reason: expect.stringMatching(advice) }))
  expect((await runVeil(['models'], { VEIL_SERVER: server.address })).stderr).toMatch(advice)
  const other = await runVeil(['models'], { VEIL_SERVER: releases.get('0.2.0').server.address })
  expect(other.stderr).not.toMatch(advice)
})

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
    'predict, CSPS': ['predict', image, '--model', 'csps', ...head, '--accept-leak'],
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
