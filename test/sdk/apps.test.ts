// The package as apps use it: through a type checker, through bundlers for Node, and for many users at once.

import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build as esbuild } from 'esbuild'
import { build as vite } from 'vite'
import { expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { modelsFolder, newClient, newFolder, runNode, startServer, webFor } from '../support/server.js'

const csps = doublingModel('csps')
const models = saveCspsModels(await modelsFolder(await scoresModel({ plans: ['one-round'] })), csps)
const server = await startServer(models, { flags: webFor() })

const app = newFolder()
const entry = join(app, 'app.mts')
mkdirSync(join(app, 'node_modules'))
symlinkSync(packagePath(), join(app, 'node_modules/veil-inference'))
writeFileSync(join(app, 'head.onnx'), csps.head)
writeFileSync(
  entry,
  `import { connect, type PhoenixModel, VeilError } from 'veil-inference/sdk'

  interface Applicant { id: string; age: number; income: number; hours: number; region: number; seen?: Date }
  const applicant: Applicant = { id: 'a-1', age: 0, income: 1, hours: 0, region: 0 }
  const idOf = (error: unknown): string | undefined => (error instanceof VeilError ? error.requestId : undefined)

  async function ask(address: string): Promise<PhoenixModel> {
    await using client = await connect(address, { keyDir: ${JSON.stringify(newFolder())} })
    await using fast = await client.csps('csps', { head: ${JSON.stringify(join(app, 'head.onnx'))} })
    // These two are left to the client, which closes them at once.
    for (const _ of [1, 2]) await client.csps('csps', { head: ${JSON.stringify(join(app, 'head.onnx'))} })
    const model = await client.phoenix('scores')
    const answers = [await model.predict(applicant), await fast.predict(new Float32Array(42).fill(1, 2, 3))]
    console.log(...answers.map(({ label }) => label), typeof (await client.describe('absent').catch(idOf)))
    return model
  }

  ask('${server.address}')
    .then(() => ask('ws://${server.webAddress}'))
    .then((model) => model.predict(applicant))
    .catch(({ code }) => console.log(code))`,
)

test("the types accept what the docs allow, in a project without Node's", async () => {
  const flags =
    '--ignoreConfig --strict --noEmit --lib es2023,dom --module preserve --moduleResolution bundler'
  const checked = await runNode([packagePath('node_modules/.bin/tsc'), ...flags.split(' '), entry])
  expect(checked).toMatchObject({ status: 0, stdout: '' })
})

const forNode = { entryPoints: [entry], bundle: true, platform: 'node', target: 'node20', logLevel: 'error' }

test.each([
  ['esbuild, as CommonJS', 'app.cjs', (outfile) => esbuild({ ...forNode, outfile })],
  ['esbuild, as a module', 'app.mjs', (outfile) => esbuild({ ...forNode, format: 'esm', outfile })],
  [
    'Vite',
    'app.mjs',
    (outfile) =>
      vite({
        root: app,
        logLevel: 'error',
        ssr: { noExternal: true },
        build: { ssr: entry, target: 'node20', outDir: join(outfile, '..') },
      }),
  ],
])('an app bundled for Node by %s needs no other file', async (_, name, bundle) => {
  const outfile = join(newFolder(), name)
  await bundle(outfile)
  expect(await runNode([outfile])).toEqual({
    status: 0,
    stdout: 'second c string\nsecond c string\nCANCELLED\n',
    stderr: '',
  })
})

test('only an app that uses Phoenix loads node-seal, in any of its threads', async () => {
  const spy = join(app, 'spy.cjs')
  writeFileSync(
    spy,
    `const fs = require('node:fs')
    const read = fs.readFileSync
    fs.readFileSync = (path, ...rest) => {
      if (String(path).includes('node-seal')) fs.writeSync(1, 'node-seal ')
      return read(path, ...rest)
    }
    require('node:module').syncBuiltinESMExports()`,
  )
  const outputOf = async (opening, input) => {
    const code = `
      import { connect } from 'veil-inference/sdk'
      const client = await connect('${server.address}', { keyDir: ${JSON.stringify(newFolder())} })
      console.log((await (await client.${opening}).predict(${input})).status)`
    const env = { NODE_OPTIONS: `--require ${JSON.stringify(spy)}` }
    return (await runNode(['--input-type=module', '--eval', code], env)).stdout
  }
  const head = JSON.stringify(join(app, 'head.onnx'))
  expect(await outputOf(`csps('csps', { head: ${head} })`, 'new Float32Array(42)')).toBe('predicted\n')
  expect(await outputOf("phoenix('scores')", '[0, 0, 0, 0]')).toMatch(/^(node-seal )+predicted\n$/)
})

test('users share threads, and each keeps its own key when others come and go', async () => {
  const users = []
  for (let user = 0; user < 8; user++) {
    const client = await newClient(server.address)
    users.push({ client, model: await client.phoenix('scores'), input: [user / 8, 0, 0, 0] })
  }
  const expectOwnAnswers = async () => {
    const answers = await Promise.all(users.map(({ model, input }) => model.predict(input)))
    const squares = users.map(({ input }) => expect.closeTo(input[0] ** 2, 2))
    expect(answers.map(({ scores }) => scores[0])).toEqual(squares)
  }
  await expectOwnAnswers()
  expect(process.report.getReport().workers.length).toBeLessThanOrEqual(4)
  await Promise.all([users.pop().client.close(), expectOwnAnswers()])
  await Promise.all(users.map(({ client }) => client.close()))
  expect(process.report.getReport().workers).toEqual([])
})

test('a key folder that cannot be written names the option to set', async () => {
  const client = await newClient(server.address, { keyDir: join(entry, 'keys') })
  await expect(client.phoenix('scores')).rejects.toThrow(/app\.mts.*`keyDir`.*`vault`/)
})
