// One contract for both stores: a folder, and a real S3 server. Each `open` is another replica on the same data.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { pino } from 'pino'
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest'
import { keySetId, layoutDigest, partSizes, sha256 } from '../../common/key-sets.js'
import { Bucket } from '../../services/key-exchange/bucket.js'
import { DiskKeyStore } from '../../services/key-exchange/disk-store.js'
import { KeySets } from '../../services/key-exchange/key-sets.js'
import { S3KeyStore } from '../../services/key-exchange/s3-store.js'
import { insecureParameters } from '../support/ckks.js'
import { lacksS3, startS3 } from '../support/s3.js'
import { atEnd, filesIn, newFolder } from '../support/server.js'

const log = pino({ level: 'silent' })
const HOUR_MS = 3_600_000
const NO_LIMITS = { ttlMs: 24 * HOUR_MS, callerBytes: 1e9, totalBytes: 1e9, partialUploads: 9 }
const OWNER = sha256('owner')
const skipsS3 = lacksS3()

function withKeys(count) {
  const keys = Array.from({ length: count }, (_, step) => ({
    kind: 'rotation',
    step: step + 1,
    primes: 2,
    specialPrimes: 1,
  }))
  return { ...insecureParameters(2 ** 10, 2), keys }
}
const [insecureOnePart, insecureTwoParts] = [withKeys(1), withKeys(370)]
const [SET_BYTES] = partSizes(insecureOnePart)

/** A key set whose every byte is `fill`. */
function keysOf(fill, encryption = insecureOnePart) {
  const parts = partSizes(encryption).map((size, index) => {
    const bytes = new Uint8Array(size).fill(fill)
    return { index, bytes, digest: sha256(bytes), encryption, receive: vi.fn(async () => bytes) }
  })
  const digests = parts.map(({ digest }) => digest)
  const id = keySetId(layoutDigest(encryption), digests)
  const uploadId = id.slice(0, 32)
  const send = (keySets, caller = 'owner', index = 0) => keySets.addPart(caller, uploadId, parts[index])
  const commit = (keySets, caller = 'owner') => keySets.commit(caller, uploadId, id, encryption)
  const upload = (keySets, caller?) => send(keySets, caller).then(() => commit(keySets, caller))
  return { id, uploadId, parts, digests, send, commit, upload }
}

async function digestsRead(keySets, id) {
  const keySet = await keySets.find('owner', id)
  const digests = []
  for (const index of keySet.partDigests.keys()) digests.push(sha256(await keySets.readPart(keySet, index)))
  return digests
}

/** Makes everything that is stored look older. The clock itself must stay right, since S3 checks it. */
let ageMs = 0
function later(ms) {
  ageMs += ms
}
afterEach(() => later(-ageMs))

function aging(store) {
  const entries = store.entries.bind(store)
  store.entries = async (owner) =>
    (await entries(owner)).map((entry) => ({ ...entry, touched: new Date(entry.touched - ageMs) }))
  return store
}

let s3
let prefixes = 0
beforeAll(async () => {
  if (!skipsS3) s3 = await startS3()
})

function onDisk() {
  const folder = newFolder()
  return {
    openStore: () => DiskKeyStore.open(folder),
    read: (name) => readFileSync(join(folder, name), 'utf8'),
    write: (name, content) => writeFileSync(join(folder, name), content),
  }
}

async function onS3() {
  const url = s3.url(`a prefix+/${++prefixes}`)
  const bucket = await Bucket.open(url, s3.config, log)
  return {
    openStore: async () => new S3KeyStore(await Bucket.open(url, s3.config, log)),
    read: async (name) => Buffer.from((await bucket.get(name)).bytes).toString(),
    write: (name, content) => bucket.put(name, content),
  }
}

for (const [name, newStorage, isSkipped] of [
  ['on disk', onDisk, false],
  ['on S3', onS3, skipsS3],
]) {
  async function setUp(limits = {}) {
    const storage = await newStorage()
    async function open() {
      const keySets = new KeySets(aging(await storage.openStore()), { ...NO_LIMITS, ...limits }, log)
      atEnd(() => keySets.close())
      return keySets
    }
    return { ...storage, open, keySets: await open(), store: await storage.openStore() }
  }

  describe.skipIf(isSkipped)(name, () => {
    test('an upload begun on one replica is finished on a second and read on a third', async () => {
      const { keySets, open, store } = await setUp()
      const keys = keysOf(1, insecureTwoParts)
      await keys.send(keySets, 'owner', 1)
      const second = await open()
      const { digest, bytes } = keys.parts[1]
      expect(await second.listParts('owner', keys.uploadId)).toEqual([
        { index: 1, size: bytes.length, digest },
      ])
      await expect(keys.commit(second)).rejects.toThrow(/lacks part 0 of its 2/)
      expect(await second.find('owner', keys.id)).toBeUndefined()
      const { size } = await keys.upload(second)
      expect(await digestsRead(await open(), keys.id)).toEqual(keys.digests)
      expect(await store.entries()).toMatchObject([{ kind: 'sets', id: keys.id, bytes: size }])
    })

    test('a part sent again replaces the first, and never changes a committed set', async () => {
      const { keySets } = await setUp()
      const [keys, other] = [keysOf(1), keysOf(2)]
      await keySets.addPart('owner', keys.uploadId, other.parts[0])
      await keys.upload(keySets)
      await keySets.addPart('owner', keys.uploadId, other.parts[0])
      await keySets.deleteUpload('owner', keys.uploadId)
      expect(await digestsRead(keySets, keys.id)).toEqual(keys.digests)
    })

    test('replicas that commit at once all succeed', async () => {
      const { keySets, open } = await setUp()
      const replicas = [keySets, await open(), await open()]
      const keys = keysOf(1)
      await keys.send(keySets)
      await Promise.all(replicas.map((replica) => keys.commit(replica)))
      expect(await digestsRead(keySets, keys.id)).toEqual(keys.digests)
      expect(await keySets.listParts('owner', keys.uploadId)).toEqual([])
    })

    test('a set and an upload are invisible to another caller', async () => {
      const { keySets } = await setUp()
      const [set, upload] = [keysOf(1), keysOf(2)]
      await set.upload(keySets)
      await upload.send(keySets)
      expect(await keySets.find('../other', set.id)).toBeUndefined()
      await expect(upload.commit(keySets, '../other')).rejects.toThrow(/lacks part 0/)
      await keySets.delete('../other', set.id)
      await keySets.deleteUpload('../other', upload.uploadId)
      expect(await keySets.find('owner', set.id)).toBeDefined()
      expect(await keySets.listParts('owner', upload.uploadId)).toHaveLength(1)
    })

    test('a set with a damaged part is dropped, and can come again', async () => {
      const { keySets, store, write } = await setUp()
      const keys = keysOf(1)
      const keySet = await keys.upload(keySets)
      await write(`${OWNER}/sets/${keys.id}/0`, 'damage')
      await expect(keySets.readPart(keySet, 0)).rejects.toMatchObject({ code: 'DATA_LOSS' })
      expect(await store.entries()).toEqual([])
      await keys.upload(keySets)
      expect(await digestsRead(keySets, keys.id)).toEqual(keys.digests)
    })

    test.each(['not JSON', '{"formatVersion":1,"layout":[]}', '{"format":"later"}'])(
      'a set whose manifest is %s counts as absent, and stays until it is uploaded again',
      async (manifest) => {
        const { keySets, read, write } = await setUp()
        const keys = keysOf(1)
        await keys.upload(keySets)
        const path = `${OWNER}/sets/${keys.id}/manifest.json`
        await write(path, manifest)
        expect(await keySets.use('owner', keys.id)).toBeUndefined()
        await expect(keys.commit(keySets)).rejects.toMatchObject({ code: 'FAILED_PRECONDITION' })
        await keySets.sweep()
        expect(await read(path)).toBe(manifest)
        await keys.upload(keySets)
        expect(await digestsRead(keySets, keys.id)).toEqual(keys.digests)
      },
    )

    test('a manifest that names other parts drops the set, and a newer one is refused and kept', async () => {
      const { keySets, read, write } = await setUp()
      const { id } = await keysOf(1).upload(keySets)
      const path = `${OWNER}/sets/${id}/manifest.json`
      const original = JSON.parse(await read(path))
      await write(path, JSON.stringify({ ...original, formatVersion: 2 }))
      await expect(keySets.find('owner', id)).rejects.toThrow(/needs a newer Veil/)
      expect(await read(path)).toContain(original.layout)
      await write(path, JSON.stringify({ ...original, partDigests: [sha256('')] }))
      expect(await keySets.find('owner', id)).toBeUndefined()
    })

    test('use puts off expiry, and does not bring back a deleted set', async () => {
      const { keySets, store } = await setUp({ ttlMs: 100_000 })
      const { id } = await keysOf(1).upload(keySets)
      const first = await keySets.find('owner', id)
      // S3 keeps whole seconds.
      await sleep(1100)
      await keySets.use('owner', id)
      expect(+(await keySets.find('owner', id)).expiresAt).toBeGreaterThan(+first.expiresAt)
      await keySets.delete('owner', id)
      await store.markUsed(OWNER, id)
      expect(await store.entries()).toEqual([])
    })

    test('uploads expire after 6 hours, and sets after their time to live', async () => {
      const { keySets, store } = await setUp()
      await keysOf(1).upload(keySets)
      await keysOf(2).send(keySets)
      const shelvesAfter = async (hours) => {
        later(hours * HOUR_MS)
        await keySets.sweep()
        return (await store.entries()).map(({ kind }) => kind).sort()
      }
      expect(await shelvesAfter(5)).toEqual(['sets', 'uploads'])
      expect(await shelvesAfter(2)).toEqual(['sets'])
      expect(await shelvesAfter(18)).toEqual([])
      expect(keySets.storedBytes).toBe(0)
    })

    test("a caller's bytes are limited on every replica, before a byte is read", async () => {
      const { keySets, open } = await setUp({ callerBytes: 2 * SET_BYTES })
      const replica = await open()
      const { id } = await keysOf(1).upload(keySets)
      // A part that comes twice takes no more room.
      await keysOf(2).send(keySets)
      await keysOf(2).upload(keySets)
      const third = keysOf(3)
      await expect(third.send(replica)).rejects.toMatchObject({
        code: 'RESOURCE_EXHAUSTED',
        message: expect.stringMatching(/would take 0.07 MB, and the limit is 0.05 MB/),
        retryAfterMs: 600_000,
      })
      expect(third.parts[0].receive).not.toHaveBeenCalled()
      await third.upload(replica, 'other')
      await keySets.delete('owner', id)
      await third.upload(replica)
    })

    test('a set that cannot fit is refused at its first part', async () => {
      const { keySets } = await setUp({ callerBytes: 1e6 })
      await expect(keysOf(1, insecureTwoParts).send(keySets, 'owner', 1)).rejects.toThrow(/limit is 1 MB/)
    })

    test("all callers' bytes are limited, even when they come at once or after a restart", async () => {
      const { keySets, open, store } = await setUp({ totalBytes: 3 * SET_BYTES })
      const callers = [...'abcdefgh']
      const outcomes = await Promise.allSettled(callers.map((caller) => keysOf(1).upload(keySets, caller)))
      expect(await store.entries()).toHaveLength(3)
      const restarted = await open()
      await expect(keysOf(1).send(restarted)).rejects.toThrow(/no room for 0.02 MB more/)
      await restarted.delete(callers[outcomes.findIndex(({ value }) => value)], keysOf(1).id)
      await keysOf(1).upload(restarted)
    })

    test('unfinished uploads are limited, and an abandoned one gives way', async () => {
      const { keySets, store } = await setUp({ partialUploads: 2 })
      const outcomes = await Promise.allSettled([1, 2, 3, 4].map((fill) => keysOf(fill).send(keySets)))
      const refusal = { code: 'RESOURCE_EXHAUSTED', retryAfterMs: 1000 }
      expect(outcomes.map(({ reason }) => reason).filter(Boolean)).toMatchObject([refusal, refusal])
      later(120_000)
      await keysOf(5).send(keySets)
      expect(await store.entries()).toHaveLength(2)
      await keysOf(5).commit(keySets)
    })

    test.each([
      ['partial-uploads', { partialUploads: 1 }],
      ['key-quota-mb', { callerBytes: SET_BYTES }],
      ['key-store-mb', { totalBytes: SET_BYTES }],
    ])('a part that comes and lands during a slow count is held against %s', async (limit, limits) => {
      const { store } = await setUp()
      const keySets = new KeySets(store, { ...NO_LIMITS, ...limits }, log)
      atEnd(() => keySets.close())
      await keySets.sweep()
      const count = store.entries.bind(store)
      vi.spyOn(store, 'entries').mockImplementationOnce(async (owner) => {
        const stale = await count(owner)
        await keysOf(2).send(keySets)
        return stale
      })
      await expect(keysOf(1).send(keySets)).rejects.toMatchObject({ limit })
    })
  })
}

test('what a crash left on disk is cleared at the next start', async () => {
  const folder = newFolder()
  await (await DiskKeyStore.open(folder)).delete({ owner: OWNER, kind: 'sets', id: OWNER })
  writeFileSync(join(folder, 'scratch', 'half a part'), 'half')
  await DiskKeyStore.open(folder)
  expect(filesIn(folder)).toEqual([])
})

describe.skipIf(skipsS3)('S3 alone', () => {
  test('a half-copied set is never found and expires, and what is not ours stays', async () => {
    const { openStore, write, read } = await onS3()
    const store = await openStore()
    const keySets = new KeySets(aging(store), NO_LIMITS, log)
    await write(`${OWNER}/sets/${OWNER}/0`, 'a part')
    await write('notes/sets/ab/0', 'kept')
    expect(await keySets.find('owner', OWNER)).toBeUndefined()
    later(7 * HOUR_MS)
    await keySets.sweep()
    expect(await store.entries()).toEqual([])
    expect(await read('notes/sets/ab/0')).toBe('kept')
    keySets.close()
  })

  test('the parts of a set are fetched several at a time, each once, and not from a set since deleted', async () => {
    const bucket = await Bucket.open(s3.url('ahead'), s3.config, log)
    const store = new S3KeyStore(bucket)
    const texts = Array.from({ length: 9 }, (_, index) => `part ${index}`)
    for (const [index, text] of texts.entries()) await bucket.put(`${OWNER}/sets/ab/${index}`, text)
    const get = vi.spyOn(bucket, 'get')
    const read = async (index) => Buffer.from((await store.readPart(OWNER, 'ab', index)) ?? 'gone').toString()

    const first = read(0)
    expect(get).toHaveBeenCalledTimes(4)
    const found = [await first]
    while (found.length < texts.length) found.push(await read(found.length))
    expect(found).toEqual(texts)
    expect(new Set(get.mock.calls.flat()).size).toBe(get.mock.calls.length)

    await read(0)
    await store.delete({ owner: OWNER, kind: 'sets', id: 'ab' })
    expect(await read(1)).toBe('gone')
    store.close()
  })

  test('a wrong address, bucket or secret is named at the start', async () => {
    const credentials = { ...s3.config.credentials, secretAccessKey: 'wrong' }
    await expect(Bucket.open('veil/keys', s3.config, log)).rejects.toThrow(/must be s3:\/\/BUCKET/)
    await expect(Bucket.open('s3://absent', s3.config, log)).rejects.toThrow(/s3:\/\/absent: .*bucket/)
    await expect(Bucket.open(s3.url(), { ...s3.config, credentials }, log)).rejects.toThrow(/signature/)
  })
})

test("the sweep of a folder leaves alone what is not the store's", async () => {
  const root = newFolder()
  const notes = join(root, OWNER, 'sets', 'backup', 'notes')
  mkdirSync(dirname(notes), { recursive: true })
  writeFileSync(notes, 'kept')
  const keySets = new KeySets(aging(await DiskKeyStore.open(root)), NO_LIMITS, log)
  atEnd(() => keySets.close())
  later(48 * HOUR_MS)
  await keySets.sweep()
  expect(filesIn(root)).toEqual([notes])
})
