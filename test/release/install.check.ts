// Packs the last commit, and installs it in empty folders as a user would.

import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { filesIn, newFolder } from '../support/server.js'
import { freePorts } from '../support/tools.js'
import { inBackground, isolated, Shell } from './shell.js'

const { version } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'))
const SAMPLES = packagePath('test/compatibility/samples', version)
const EXAMPLES = 'node_modules/veil-inference/examples'
const VEIL = 'node_modules/.bin/veil'
const TSC = packagePath('node_modules/.bin/tsc')
const ESBUILD = packagePath('node_modules/.bin/esbuild')
const NO_COMPILER = 'CXX=no-such-compiler'

const clone = newFolder()
const shells = []
afterAll(() => {
  for (const shell of shells) shell.close()
})

beforeAll(() =>
  new Shell(clone, { npm_config_prefer_offline: 'true' }).run(`
    git clone --quiet '${packagePath()}' .
    npm pack
    node dist/deploy/npm/pack-sdk.js`),
)

/** A shell in a new folder, after `npm install` there. */
async function install(args) {
  const [folder, [port]] = [newFolder(), await freePorts(1)]
  writeFileSync(join(folder, 'package.json'), '{}')
  await new Shell(folder).run(`npm install --prefer-offline ${args}`)
  const app = new Shell(folder, isolated(newFolder(), port))
  shells.push(app)
  return app
}

/** Loads a package in both module systems, and checks its types in both under each way of resolving them. */
async function expectUsable(app, specifier) {
  const use = `
    connect('127.0.0.1:1').then((client) => {
      // @ts-expect-error Types that had failed to resolve would let this pass.
      console.log(typeof client.phoenix, client.absent)
    })`
  writeFileSync(join(app.folder, 'esm.mts'), `import { connect } from '${specifier}'\n${use}`)
  writeFileSync(join(app.folder, 'cjs.cts'), `import { connect } from '${specifier}'\n${use}`)
  const output = await app.run(`
    '${TSC}' --strict --module preserve --moduleResolution bundler --noEmit esm.mts cjs.cts
    '${TSC}' --strict --module nodenext esm.mts cjs.cts
    grep -q 'require(' cjs.cjs
    node esm.mjs
    node cjs.cjs`)
  expect(output).toBe('function undefined\n'.repeat(2))
}

const megabytesIn = (folder) => filesIn(folder).reduce((sum, path) => sum + statSync(path).size / 1e6, 0)

const doctor = async (app, env = '') =>
  JSON.parse(await app.run(`${env} ${VEIL} doctor --json || test $? = 1`))

describe('the tarball, with --ignore-scripts', () => {
  let app
  beforeAll(async () => {
    app = await install(`--ignore-scripts ${clone}/veil-inference-${version}.tgz`)
  })

  test('runs the demo on its prebuilt add-on', async () => {
    expect(await doctor(app, NO_COMPILER)).toMatchObject({ evaluator: 'native', models: null })
    const output = await app.run(`${NO_COMPILER} ${VEIL} demo ${EXAMPLES}/digits/7.png`)
    expect(output).toMatch(/certified 7.*predicted 7/s)
  })

  test('has types, and loads from ESM and CommonJS', () => expectUsable(app, 'veil-inference/sdk'))

  test('has no build tool, and stays small', () => {
    const megabytes = megabytesIn(join(app.folder, 'node_modules'))
    console.log(`The tarball installs ${megabytes.toFixed(0)} MB.`)
    expect(megabytes).toBeLessThan(220)
  })

  test('lets an app of ten lines certify a digit', async () => {
    const program = readFileSync(packagePath('examples/programs/certify.mjs'), 'utf8')
    expect(program.trimEnd().split('\n').length).toBeLessThanOrEqual(10)
    writeFileSync(join(app.folder, 'app.mts'), program)
    const output = await app.run(`
      '${TSC}' --strict --types node --module nodenext app.mts
      ${inBackground(`${VEIL} serve --models ${EXAMPLES}/models`)}
      node app.mjs ${EXAMPLES}/digits/7.png`)
    expect(output).toMatch(/^certified 7 0\.35/)
    expect((await doctor(app)).models).toContain('mnist-phoenix')
  })

  test('turns to the compiler when the prebuilt add-on does not load', async () => {
    app.close()
    await app.run(
      'for addon in node_modules/veil-inference/build/*.node; do rm $addon; echo foreign > $addon; done',
    )
    expect(await doctor(app, NO_COMPILER)).toMatchObject({
      evaluator: 'reference',
      fallbackReason: expect.stringContaining('no C++ compiler named no-such-compiler'),
    })
  })
})

test.each(['--ignore-scripts=false', '--ignore-scripts'])('a git URL, with %s', async (flag) => {
  const app = await install(`${flag} git+file://${clone}`)
  const output = await app.run(`
    ${inBackground(`${NO_COMPILER} ${VEIL} serve --models ${EXAMPLES}/models`)}
    node ${EXAMPLES}/programs/stream.mjs ${EXAMPLES}/heads/mnist-csps-phase.onnx ${EXAMPLES}/digits/[27].png`)
  expect(output).toBe('2\n7\n')
  await expectUsable(app, 'veil-inference/sdk')
  await app.run(`
    echo "export * from 'veil-inference/sdk'" | '${ESBUILD}' --bundle --outfile=page.js
    grep -q '^node-seal ' node_modules/veil-inference/dist/bundles/browser/NOTICES.txt`)
})

describe('the thin SDK', () => {
  let app
  beforeAll(async () => {
    app = await install(`--ignore-scripts ${clone}/veil-inference-sdk-${version}.tgz`)
  })

  test("has nothing of the server's, and stays small", () => {
    const modules = join(app.folder, 'node_modules')
    const megabytes = megabytesIn(modules)
    console.log(`The thin SDK installs ${megabytes.toFixed(1)} MB.`)
    expect(megabytes).toBeLessThan(25)
    expect(readdirSync(join(modules, 'veil-inference-sdk/dist'))).toEqual(['bundles', 'common', 'sdk'])
    expect(readdirSync(modules)).toEqual(['.package-lock.json', 'veil-inference-sdk', 'zod'])
  })

  test('has types, and loads from ESM and CommonJS', () => expectUsable(app, 'veil-inference-sdk'))

  test('bundles for a browser', () =>
    app.run(`echo "export * from 'veil-inference-sdk'" | '${ESBUILD}' --bundle --outfile=page.js`))

  test('predicts under both schemes, and under CSPS with node-seal deleted', async () => {
    cpSync(SAMPLES, join(app.folder, 'samples'), { recursive: true })
    const ask = (question) => `node --input-type=module --eval "
      import { connect } from 'veil-inference-sdk'
      const client = await connect(process.env.VEIL_SERVER)
      console.log('class ' + (await ${question}).class)"`
    const output = await app.run(`
      ${inBackground(`node ${clone}/cli/veil.js serve --models samples/models`)}
      ${ask("(await client.phoenix('scores')).predict([0, 0, 1, 0])")}
      rm node_modules/veil-inference-sdk/dist/bundles/node/entry-*.js
      ${ask("(await client.csps('csps', { head: 'samples/head.onnx', acceptLeak: true })).predict(new Float32Array(42).fill(1, 2, 3))")}`)
    expect(output).toBe('class 1\nclass 2\n')
  })
})
