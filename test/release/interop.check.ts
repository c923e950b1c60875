// The released SDK against today's server, and today's SDK against the released server, at 128 bits.

import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { buildRelease, moduleOf } from '../../bench/release.js'
import { readInputs } from '../../cli/files/inputs.js'
import { packagePath } from '../../common/paths.js'
import { saveModel } from '../../compiler/store/save.js'
import { connect } from '../../sdk/index.js'
import { casesIn, recompile, SAMPLES } from '../compatibility/circuits.js'
import { newFolder, startServer } from '../support/server.js'

/** A verdict with a hidden layer, as the release compiled it. */
const SAMPLE = join(SAMPLES, '0.1.0/circuits/two-classes')

const release = buildRelease()
const releasedConnect = moduleOf(release, 'sdk/index.js').connect

/** The examples of the Veil in `root`, and the sample. */
function modelsOf(root) {
  const folder = newFolder()
  cpSync(join(root, 'examples/models'), folder, { recursive: true })
  cpSync(SAMPLE, join(folder, 'two-classes'), { recursive: true })
  return folder
}

const models = modelsOf(packagePath())
await saveModel(await recompile(SAMPLE, { name: 'recompiled' }), models)
await saveModel(await recompile(SAMPLE, { name: 'no-classic', plans: ['light', 'one-round'] }), models)

const spawn = moduleOf(release, 'cli/server-process.js').spawnServer
const releasedServer = await startServer(modelsOf(release), { spawn })
const releasedKeys = newFolder()

async function clientOf(connectTo, { address }, keyDir = newFolder()) {
  const client = await connectTo(address, { keyDir })
  onTestFinished(() => client.close())
  return client
}

async function expectSampleAnswers(model) {
  for (const { input, answer } of casesIn(SAMPLE)) {
    expect(await model.certify(input)).toMatchObject(
      answer ? { status: 'certified', ...answer } : { status: 'abstained' },
    )
  }
}

async function certifySeven(client) {
  const model = await client.phoenix('mnist-phoenix')
  const { value } = await readInputs([packagePath('examples/digits/7.png')], model.description.input).next()
  return model.certify(value.input)
}

// The release makes and stores these keys on both sides. Then today's server takes over a copy of its data.
const maker = await releasedConnect(releasedServer.address, { keyDir: releasedKeys })
await maker.phoenix('mnist-phoenix').finally(() => maker.close())
const dataDir = newFolder()
cpSync(releasedServer.dataDir, dataDir, { recursive: true })
const server = await startServer(models, { dataDir })

describe("the released SDK, against today's server", () => {
  test.each([
    ['a format 1 model', 'two-classes'],
    ['the classic plan of a new compile', 'recompiled'],
  ])('gets the verdicts of %s', async (_, name) => {
    const client = await clientOf(releasedConnect, server, releasedKeys)
    await expectSampleAnswers(await client.phoenix(name))
  })

  test('lists every model but those that have no classic plan', async () => {
    const namesFor = async (client) => (await client.models()).map(({ name }) => name)
    const client = await clientOf(releasedConnect, server)
    const all = await namesFor(await clientOf(connect, server))
    expect(all).toContain('no-classic')
    expect(await namesFor(client)).toEqual(
      all.filter((name) => !['no-classic', 'cifar10-resnet'].includes(name)),
    )
    await expect(client.phoenix('no-classic')).rejects.toThrow(/classic/)
  })

  test("certifies with today's example, under the keys that it stored for the released one", async () => {
    const client = await clientOf(releasedConnect, server, releasedKeys)
    const stored = await client.listKeys()
    expect(await certifySeven(client)).toMatchObject({ status: 'certified', label: '7', keyBytesSent: 0 })
    expect(await client.listKeys()).toEqual(stored)
  })

  test.each(['adult-fairness', 'cifar10-phoenix'])(
    'is asked for the same keys as before by %s',
    async (name) => {
      const encryptionAt = async (at) =>
        (await (await clientOf(releasedConnect, at)).describe(name)).encryption
      const released = await encryptionAt(releasedServer)
      expect(released.keys).not.toEqual([])
      expect(await encryptionAt(server)).toEqual(released)
    },
  )
})

describe("today's SDK, against the released server", () => {
  test('makes keys that get the verdicts', async () => {
    const client = await clientOf(connect, releasedServer)
    await expectSampleAnswers(await client.phoenix('two-classes'))
  })

  test("certifies on classic, under the released SDK's keys", async () => {
    const verdict = await certifySeven(await clientOf(connect, releasedServer, releasedKeys))
    expect(verdict).toMatchObject({
      status: 'certified',
      label: '7',
      plan: 'classic',
      rounds: 1,
      keyBytesSent: 0,
    })
  })

  test('refuses to take classic for a plan that it insists on', async () => {
    const client = await clientOf(connect, releasedServer)
    await expect(client.phoenix('two-classes', { plan: 'one-round' })).rejects.toThrow(/one-round/)
    expect(await client.listKeys()).toEqual([])
  })
})
