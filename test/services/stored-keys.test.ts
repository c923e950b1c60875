// What a server of an earlier release stored, under today's messages.

import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { KeyExchange, Models } from '../../common/grpc/contract.js'
import { descriptionFromWire } from '../../common/grpc/descriptions.js'
import { sha256 } from '../../common/key-sets.js'
import { packagePath } from '../../common/paths.js'
import { filesIn, newFolder, startServer } from '../support/server.js'
import { keysFor, wireClient } from '../support/wire.js'

const sample = (...names) => packagePath('test/compatibility/samples', ...names)
const RELEASES = ['0.1.0', '0.2.0']
const SETS = join('key-sets', sha256('anonymous'), 'sets')

const [models, dataDir] = [newFolder(), newFolder()]
for (const path of ['models/scores', 'circuits/scores-hidden-layer']) {
  cpSync(sample('0.2.0', path), join(models, path.split('/')[1]), { recursive: true })
}
for (const release of RELEASES) cpSync(sample(release, 'server'), dataDir, { recursive: true })
const { ask, predict, upload } = wireClient((await startServer(models, { dataDir })).address)

async function planOf(name, plan) {
  const { model } = await ask(Models.DescribeModel, { name, wanted: { plan } })
  return { description: descriptionFromWire(model) }
}
const resultOf = async (keys) => (await predict(keys)).find(({ result }) => result).result

test.each(RELEASES)('a key set uploaded to %s is found, serves, and can be deleted', async (release) => {
  const [id] = readdirSync(sample(release, 'server', SETS))
  const status = () => ask(KeyExchange.GetKeySetStatus, { keySetId: id })
  expect(await status()).toMatchObject({ state: 'KEY_SET_STATE_READY', bytesReceived: 737_664 })

  const keys = keysFor(await planOf('scores', 'one-round'))
  expect(await resultOf({ ...keys, keySets: [{ id, keys: keys.keys }] })).toMatchObject({ model: keys.model })

  await ask(KeyExchange.DeleteKeySet, { keySetId: id })
  expect((await status()).state).toBe('KEY_SET_STATE_ABSENT')
  expect(filesIn(dataDir).filter((path) => path.includes(id))).toEqual([])
})

test('a stored `classic` plan serves under its version, as any other plan does', async () => {
  const name = 'scores-hidden-layer'
  const { version } = JSON.parse(readFileSync(join(models, name, 'model.json'), 'utf8'))
  const keys = await upload(keysFor(await planOf(name, 'classic')))
  expect((await resultOf(keys)).model).toMatchObject({ name, version, plan: 'classic' })
})
