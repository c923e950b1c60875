// Key sets in an S3 bucket that replicas share:
// - OWNER/uploads/UPLOAD_ID/INDEX.DIGEST: one listing tells any replica how far an upload has come
// - OWNER/sets/KEY_SET_ID/0, 1, …: copied there within S3, at the commit
// - OWNER/sets/KEY_SET_ID/manifest.json: written last and deleted first; its time is the last use
//
// Each part is an object of its own. S3's multipart uploads would not do: replicas would have to agree on an id that S3
// picks, and not every server lists the parts' digests.

import { LRUCache } from 'lru-cache'
import { VeilError } from '../../common/errors.js'
import type { KeyPart } from '../../common/key-sets.js'
import type { Bucket, ListedObject } from './bucket.js'
import type { EntryKind, EntryRef, KeyStore, StoredKeySet, StoredPart, StoreEntry } from './store.js'

const MANIFEST = 'manifest.json'
const OBJECT_NAME = /^([0-9a-f]{64})\/(uploads|sets)\/([0-9a-f]+)\/([^/]+)$/
const PART_NAME = /\/(\d+)\.([0-9a-f]{64})$/
/** Hides S3's latency, and leaves most of the client's 50 sockets to other callers. */
const PARALLEL_REQUESTS = 8
/** Parts that are fetched before they are asked for. Each is held in memory until then. */
const PARTS_AHEAD = 3
/** A part that was fetched ahead is dropped after this long, since its reader has probably stopped. */
const AHEAD_TTL_MS = 30_000

type PartObject = ListedObject & StoredPart

/**
 * Runs the work a few items at a time. It settles only when nothing is in flight, so that a failure is not followed by
 * stray writes.
 */
async function inBatches<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = []
  for (let start = 0; start < items.length; start += PARALLEL_REQUESTS) {
    const batch = items.slice(start, start + PARALLEL_REQUESTS).map(work)
    await Promise.allSettled(batch)
    results.push(...(await Promise.all(batch)))
  }
  return results
}

/** Keeps the newest object of each index. There are two for a moment while one replaces the other. */
function newestOfEach(objects: PartObject[]): PartObject[] {
  const byAge = objects.toSorted((a, b) => a.index - b.index || +a.modified - +b.modified)
  return [...new Map(byAge.map((object) => [object.index, object])).values()]
}

export class S3KeyStore implements KeyStore {
  private readonly ahead = new LRUCache<string, Promise<Uint8Array | undefined>>({
    max: 2 * PARTS_AHEAD,
    ttl: AHEAD_TTL_MS,
    ttlAutopurge: true,
  })

  constructor(private readonly bucket: Bucket) {}

  async putPart(owner: string, uploadId: string, { index, digest, bytes }: KeyPart): Promise<void> {
    const earlier = await this.partObjects(owner, uploadId)
    await this.bucket.put(`${owner}/uploads/${uploadId}/${index}.${digest}`, bytes)
    const replaced = earlier.filter((part) => part.index === index && part.digest !== digest)
    await inBatches(replaced, ({ name }) => this.bucket.delete(name))
  }

  async listParts(owner: string, uploadId: string): Promise<StoredPart[]> {
    const parts = newestOfEach(await this.partObjects(owner, uploadId))
    return parts.map(({ index, size, digest }) => ({ index, size, digest }))
  }

  async commit(owner: string, uploadId: string, keySetId: string, manifest: string): Promise<void> {
    const set = `${owner}/sets/${keySetId}/`
    const parts = newestOfEach(await this.partObjects(owner, uploadId))
    // A commit that came first writes its manifest before it deletes any part.
    if (!(await this.find(owner, keySetId))) {
      const copied = await inBatches(parts, ({ name, index }) => this.bucket.copy(name, set + index))
      if (copied.every(Boolean)) await this.bucket.put(set + MANIFEST, manifest)
      else if (!(await this.find(owner, keySetId))) {
        throw new VeilError('ABORTED', 'The upload was deleted meanwhile.')
      }
    }
    await this.delete({ owner, kind: 'uploads', id: uploadId })
  }

  async find(owner: string, keySetId: string): Promise<StoredKeySet | undefined> {
    const object = await this.bucket.get(`${owner}/sets/${keySetId}/${MANIFEST}`)
    return object && { manifest: new TextDecoder().decode(object.bytes), lastUsed: object.modified }
  }

  /** Reads a part, and starts to fetch the next few, since a set is loaded in order. */
  async readPart(owner: string, keySetId: string, index: number): Promise<Uint8Array | undefined> {
    const nameOf = (part: number) => `${owner}/sets/${keySetId}/${part}`
    const read = async (name: string) => (await this.bucket.get(name))?.bytes
    const early = this.ahead.get(nameOf(index))
    this.ahead.delete(nameOf(index))
    // If the early fetch found nothing or failed, try again now.
    const wanted = early?.then((bytes) => bytes ?? read(nameOf(index))) ?? read(nameOf(index))
    for (let next = index + 1; next <= index + PARTS_AHEAD; next++) {
      const name = nameOf(next)
      if (this.ahead.has(name)) continue
      const part = read(name).catch(() => undefined)
      this.ahead.set(name, part)
    }
    return wanted
  }

  async markUsed(owner: string, keySetId: string): Promise<void> {
    const manifest = `${owner}/sets/${keySetId}/${MANIFEST}`
    await this.bucket.copy(manifest, manifest)
  }

  async entries(onlyOwner?: string): Promise<StoreEntry[]> {
    const entries = new Map<string, StoreEntry>()
    for await (const { name, size, modified } of this.bucket.list(onlyOwner ? `${onlyOwner}/` : '')) {
      const [, owner, kind, id, file] = OBJECT_NAME.exec(name) ?? []
      if (!owner) continue
      const folder = `${owner}/${kind}/${id}`
      const { bytes = 0, touched = modified, isCommitted = false } = entries.get(folder) ?? {}
      entries.set(folder, {
        owner,
        kind: kind as EntryKind,
        id,
        bytes: bytes + (file === MANIFEST ? 0 : size),
        touched: new Date(Math.max(+modified, +touched)),
        isCommitted: isCommitted || file === MANIFEST,
      })
    }
    return [...entries.values()]
  }

  async delete({ owner, kind, id }: EntryRef): Promise<void> {
    const folder = `${owner}/${kind}/${id}/`
    for (const name of [...this.ahead.keys()]) if (name.startsWith(folder)) this.ahead.delete(name)
    if (kind === 'sets') await this.bucket.delete(folder + MANIFEST)
    const names: string[] = []
    for await (const { name } of this.bucket.list(folder)) names.push(name)
    await inBatches(names, (name) => this.bucket.delete(name))
  }

  close(): void {
    this.ahead.clear()
    this.bucket.close()
  }

  private async partObjects(owner: string, uploadId: string): Promise<PartObject[]> {
    const parts: PartObject[] = []
    for await (const object of this.bucket.list(`${owner}/uploads/${uploadId}/`)) {
      const [, index, digest] = PART_NAME.exec(object.name) ?? []
      if (digest) parts.push({ ...object, index: Number(index), digest })
    }
    return parts
  }
}
