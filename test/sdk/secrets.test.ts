// Which secret serves which server, plan and run.

import { readFileSync, writeFileSync } from 'node:fs'
import { beforeEach, expect, test } from 'vitest'
import { collect } from '../support/files.js'
import { filesIn, newClient, newFolder, runVeil } from '../support/server.js'
import { described, follow, startMock, withBulk } from './mock.js'

const offered = withBulk(described(), 16)
const [mock, other] = [await startMock(offered), await startMock(offered)]
const predictions = follow(mock)
beforeEach(() => {
  Object.assign(mock, { offered, deleted: [] })
  predictions.length = 0
})

const ending = (keyDir, suffix) => filesIn(keyDir).filter((path) => path.endsWith(suffix))
const secretsIn = (keyDir) => new Set(ending(keyDir, '.secret').map((path) => readFileSync(path, 'hex')))
const rows = (count) => Array(count).fill([1, 2])
const setsUsed = () => [...new Set(predictions.map(({ keySets }) => keySets[0].id))]

test('each server has its own secret, and hears nothing of the keys of another', async () => {
  const keyDir = newFolder()
  const open = async ({ address }) => (await newClient(address, { keyDir })).phoenix('mock')
  for (const server of [mock, other, mock]) await open(server)
  expect(secretsIn(keyDir).size).toBe(2)
  const client = await newClient(mock.address, { keyDir })
  const [ours, theirs] = await client.listKeys()
  expect([ours.server, theirs.server]).toEqual([mock.address, other.address])

  const { stderr } = await runVeil(['keys', 'rotate', '--server', mock.address, '--key-dir', keyDir])
  expect(stderr).toContain(`--server ${other.address}`)
  expect(await client.listKeys()).toContainEqual(theirs)
  await client.deleteKeys(theirs.id)
  expect(mock.deleted).toEqual([ours.id])
  expect(secretsIn(keyDir).size).toBe(1)
})

test('light shares no secret with another plan of the same parameters', async () => {
  const keyDir = newFolder()
  const client = await newClient(mock.address, { keyDir })
  for (const plan of ['one-round', 'light']) {
    mock.offered = described({ plan })
    await client.phoenix('mock')
  }
  expect(secretsIn(keyDir).size).toBe(2)
})

test('a set whose plan is no longer served does not keep the others from being rotated', async () => {
  const keyDir = newFolder()
  const client = await newClient(mock.address, { keyDir })
  for (const plan of ['one-round', 'light']) {
    mock.offered = described({ plan })
    await client.phoenix('mock')
  }
  const [withdrawn, served] = await client.listKeys()
  expect(await runVeil(['keys', 'rotate', '--server', mock.address, '--key-dir', keyDir])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/not replaced.*not on one-round.*veil keys delete/),
  })
  expect(mock.deleted).toEqual([served.id])
  expect(await client.listKeys()).toEqual([withdrawn, expect.objectContaining({ plan: 'light' })])
})

test('a record that cannot be read is kept with its secret, and other keys take over', async () => {
  const keyDir = newFolder()
  const client = await newClient(mock.address, { keyDir })
  await client.phoenix('mock')
  const before = filesIn(keyDir)
  writeFileSync(ending(keyDir, '.keys')[0], '{"formatVersion":2,"plan":7}')
  expect(await client.listKeys()).toEqual([])
  for (let opened = 0; opened < 2; opened++) await client.phoenix('mock')
  expect(filesIn(keyDir)).toEqual(expect.arrayContaining(before))
  expect(secretsIn(keyDir).size).toBe(2)
})

const keyDir = newFolder()
const client = await newClient(mock.address, { keyDir })
const model = await client.phoenix('mock')
const [stored] = await client.listKeys()

test('each bulk run of scores has a secret that is never stored, and deletes its keys at its end', async () => {
  const files = filesIn(keyDir)
  for (let run = 0; run < 2; run++) {
    for await (const _ of model.predictStream(rows(32))) expect(filesIn(keyDir)).toEqual(files)
  }
  expect(predictions).toHaveLength(4)
  expect(setsUsed()).toHaveLength(2)
  expect(setsUsed()).not.toContain(stored.id)
  expect(mock.deleted).toEqual(setsUsed())
})

test('a long run of scores leaves the stored secret even if the server offers no bulk form', async () => {
  const slots = [...Array(128).keys()]
  mock.offered = described({ labels: [], result: { ...offered.result, slots } })
  await collect((await client.phoenix('mock')).predictStream(rows(4), { window: 1 }))
  const [temporary] = mock.deleted
  expect(predictions.map(({ keySets }) => keySets[0].id)).toEqual([
    stored.id,
    stored.id,
    temporary,
    temporary,
  ])
})

test("a run's keys are deleted when the app leaves it, or closes the client", async () => {
  const own = await newClient(mock.address, { keyDir })
  const opened = await own.phoenix('mock')
  for (const leave of [(stream) => stream.return(), () => own.close()]) {
    const stream = opened.predictStream(rows(16))
    await stream.next()
    await leave(stream)
    expect(mock.deleted).toEqual(setsUsed())
  }
  expect(mock.deleted).toHaveLength(2)
})

test('a run goes in bulk only once that would have paid for its keys', async () => {
  // The keys take 184 KB, and each batch of two saves 124 KB.
  await collect(model.predictStream(rows(6), { batchSize: 2, window: 1 }))
  expect(predictions.map((sent) => sent.model.bulk)).toEqual([false, false, true, true])
})
