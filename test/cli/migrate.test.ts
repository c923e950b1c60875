import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { loadStoredModel } from '../../engine/model/load.js'
import { SAMPLES } from '../compatibility/circuits.js'
import { newFolder, runVeil } from '../support/server.js'

const RELEASED = join(SAMPLES, '0.1.0', 'models')
const migrate = (folder) => runVeil(['migrate', folder])
const filesIn = (folder) => readdirSync(folder).map((file) => [file, readFileSync(join(folder, file))])

function releasedModels() {
  const models = newFolder()
  cpSync(RELEASED, models, { recursive: true })
  return models
}

test('models of format 1 load once they are migrated, with their keys and terms, and their old files are kept', async () => {
  const models = releasedModels()
  await expect(loadStoredModel(join(models, 'verdict'))).rejects.toThrow('veil migrate')
  expect(await migrate(models)).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^scores: .*\nverdict: .*\n$/),
  })
  for (const folder of ['scores', 'verdict']) {
    const { name, version, createdAt, labels, input, certificate, encryption } = JSON.parse(
      readFileSync(join(RELEASED, folder, 'model.json'), 'utf8'),
    )
    const { description } = await loadStoredModel(join(models, folder))
    expect(description).toMatchObject({ name, createdAt, labels, input, encryption, plan: 'classic' })
    expect(description.certificate).toEqual(certificate)
    expect(filesIn(join(models, '.format-1', `${folder}@${version}`))).toEqual(
      filesIn(join(RELEASED, folder)),
    )
  }
  expect(filesIn(join(models, 'csps'))).toEqual(filesIn(join(RELEASED, 'csps')))
  expect(await migrate(models)).toMatchObject({ status: 0, stdout: 'No model needs to be migrated.\n' })
})

test('a damaged model is named and left as it is, and the others are migrated', async () => {
  const models = releasedModels()
  const weights = join(models, 'scores', 'weights.bin')
  writeFileSync(weights, readFileSync(weights).fill(1, 0, 1))
  const before = filesIn(join(models, 'scores'))
  expect(await migrate(models)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/scores is left as it is.*version/),
  })
  expect(filesIn(join(models, 'scores'))).toEqual(before)
  expect(existsSync(join(models, 'verdict', 'programs.json'))).toBe(true)
})
