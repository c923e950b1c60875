// Compiling into a folder that is being served.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pino } from 'pino'
import { afterEach, expect, test, vi } from 'vitest'
import { keptVersions, saveModel } from '../../compiler/store/save.js'
import { ModelRegistry } from '../../services/models/registry.js'
import { scoresModel } from '../support/models.js'
import { eventually, modelsFolder, newClient, newFolder, startServer } from '../support/server.js'

/** Lets a test act after each real rename or listing, which is where a compile and a reload can interleave. */
const after = vi.hoisted(() => ({ rename: undefined, readdir: undefined }))
vi.mock('node:fs/promises', async (importOriginal) => {
  const real = await importOriginal()
  const watched =
    (name) =>
    async (...args) => {
      const result = await real[name](...args)
      await after[name]?.(...args)
      return result
    }
  return { ...real, rename: watched('rename'), readdir: watched('readdir') }
})
afterEach(() => Object.assign(after, { rename: undefined, readdir: undefined }))

const first = await scoresModel({ plans: ['one-round'] })
const second = await scoresModel({ plans: ['one-round'], gain: 2 })
const lightOnly = await scoresModel({ plans: ['light'], gain: 3 })
const [v1, v2] = [first, second].map(({ description }) => description.version)

const registryOf = (models) => new ModelRegistry(models, pino({ enabled: false }))
async function servedBy(registry) {
  await registry.load()
  return registry.list().map(({ description }) => description.version)
}

test('a pinned client keeps its version, another follows, and one on a plan that is gone is told', async () => {
  const models = await modelsFolder(first)
  const server = await startServer(models, { env: { VEIL_RELOAD_SECONDS: '0.1' } })
  async function rollOut(model) {
    await saveModel(model, models)
    const name = `scores@${model.description.version}`
    await eventually(() =>
      server.log.some(({ msg, models }) => msg === 'models loaded' && models.includes(name)),
    )
  }
  const client = await newClient(server.address)
  const pinned = await client.phoenix('scores', { version: v1 })
  const following = await client.phoenix('scores', { plan: 'one-round' })
  const input = Float32Array.of(1, 0, 0, 0)
  const best = async (model) => (await model.predict(input)).scores[0]

  await rollOut(second)
  expect(await best(pinned)).toBeCloseTo(1, 2)
  expect(await best(following)).toBeCloseTo(2, 2)

  await rollOut(lightOnly)
  await expect(best(following)).rejects.toMatchObject({
    code: 'NOT_FOUND',
    message: expect.stringMatching(`newest version of scores has no one-round plan.*pin version ${v2}`),
  })
  expect(await best(pinned)).toBeCloseTo(1, 2)
})

test('NAME is the version saved last, whatever its date, and no version lies there twice', async () => {
  const models = await modelsFolder(first, first, second, second)
  expect(readdirSync(models)).toEqual(['scores', `scores@${v1}`])

  expect(await saveModel(first, models)).toBe(join(models, 'scores'))
  expect(await keptVersions(models, 'scores')).toEqual([join(models, `scores@${v2}`)])
  expect(await servedBy(registryOf(models))).toEqual([v1, v2])
})

test('replacing deletes the version that was there, and no other', async () => {
  const models = await modelsFolder(first, lightOnly)
  await saveModel(second, models, { replace: true })
  expect(readdirSync(models)).toEqual(['scores', `scores@${v1}`])
})

test('an earlier model that cannot be read is kept', async () => {
  const models = newFolder()
  mkdirSync(join(models, 'scores'))
  writeFileSync(join(models, 'scores', 'model.json'), 'of a later release')
  await saveModel(first, models)
  const [kept] = await keptVersions(models, 'scores')
  expect(readFileSync(join(kept, 'model.json'), 'utf8')).toBe('of a later release')
})

test.each([
  ['kept', second, false],
  ['replaced', second, true],
  ['compiled again', first, false],
])('a reload at any step of a save finds a version, when the earlier is %s', async (_, model, replace) => {
  const models = await modelsFolder(first)
  const registry = registryOf(models)
  const seen = []
  after.rename = async () => seen.push(await servedBy(registry))
  await saveModel(model, models, { replace })
  expect(seen.length).toBeGreaterThan(1)
  for (const versions of seen) {
    expect(versions).not.toEqual([])
    if (!replace) expect(versions).toContain(v1)
  }
})

test('a save in the middle of a reload loses no version', async () => {
  const models = await modelsFolder(first)
  after.readdir = async () => {
    after.readdir = undefined
    await saveModel(second, models)
  }
  expect(await servedBy(registryOf(models))).toEqual([v2, v1])
})
