// Key sets on a file system:
// - OWNER/uploads/UPLOAD_ID/0, 1, …: each part is its digest in hex, then its bytes
// - OWNER/sets/KEY_SET_ID/0, 1, …, manifest.json: the same folder after one rename; its mtime is the last use
// - scratch/: what is being written or deleted
//
// Everything appears and disappears by a rename, so a crash leaves only stray files in scratch/, which the next start
// clears.

import { randomUUID } from 'node:crypto'
import { mkdir, open, readdir, readFile, rename, rm, stat, utimes, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { LRUCache } from 'lru-cache'
import { VeilError } from '../../common/errors.js'
import { isSystemError, unlessMissing } from '../../common/files.js'
import { BusyError } from '../../common/grpc/status.js'
import { DIGEST, type KeyPart, UPLOAD_ID } from '../../common/key-sets.js'
import {
  ENTRY_KINDS,
  type EntryRef,
  type KeyStore,
  type StoredKeySet,
  type StoredPart,
  type StoreEntry,
} from './store.js'

const MANIFEST = 'manifest.json'
const SCRATCH = 'scratch'
const DIGEST_LENGTH = 64
/**
 * How many sets' sizes are cached: enough for several callers to fill their default quotas with the SDK's small sets.
 */
const KNOWN_SETS = 20_000
/** Only an operator or an expiry frees disk space, so this hint is long enough to make a client give up. */
const FULL_DISK_RETRY_MS = 60_000

function explain(cause: unknown): never {
  if (isSystemError(cause, 'ENOSPC', 'EDQUOT')) {
    throw new BusyError("The server's disk has no room for keys.", FULL_DISK_RETRY_MS)
  }
  if (isSystemError(cause, 'ENOENT')) {
    throw new VeilError('ABORTED', 'The upload was committed or deleted meanwhile.', { cause })
  }
  throw cause
}

async function namesIn(folder: string): Promise<string[]> {
  try {
    return await readdir(folder)
  } catch (error) {
    if (isSystemError(error, 'ENOENT', 'ENOTDIR')) return []
    throw error
  }
}

async function indicesIn(folder: string): Promise<number[]> {
  return (await namesIn(folder))
    .map(Number)
    .filter(Number.isInteger)
    .sort((a, b) => a - b)
}

const sizeOfPart = (fileSize: number) => Math.max(0, fileSize - DIGEST_LENGTH)

async function describePart(folder: string, index: number): Promise<StoredPart> {
  const file = await open(join(folder, String(index)))
  try {
    const { buffer } = await file.read(Buffer.alloc(DIGEST_LENGTH), 0, DIGEST_LENGTH, 0)
    return { index, size: sizeOfPart((await file.stat()).size), digest: buffer.toString() }
  } finally {
    await file.close()
  }
}

async function bytesIn(folder: string): Promise<number> {
  const files = await Promise.all((await indicesIn(folder)).map((index) => stat(join(folder, `${index}`))))
  return files.reduce((sum, { size }) => sum + sizeOfPart(size), 0)
}

export class DiskKeyStore implements KeyStore {
  /** Each set's size, by folder. It never changes, and is needed for every part that the caller sends. */
  private readonly setBytes = new LRUCache<string, number>({ max: KNOWN_SETS })

  private constructor(private readonly root: string) {}

  static async open(root: string): Promise<DiskKeyStore> {
    await mkdir(root, { recursive: true, mode: 0o700 })
    // If another server is writing here, its one write fails as ABORTED, and is tried again.
    for (const name of await namesIn(join(root, SCRATCH))) {
      await rm(join(root, SCRATCH, name), { recursive: true, force: true })
    }
    return new DiskKeyStore(root)
  }

  putPart(owner: string, uploadId: string, { index, digest, bytes }: KeyPart): Promise<void> {
    const folder = join(this.root, owner, 'uploads', uploadId)
    return this.writeWhole(folder, String(index), [digest, bytes]).catch(explain)
  }

  async listParts(owner: string, uploadId: string): Promise<StoredPart[]> {
    const folder = join(this.root, owner, 'uploads', uploadId)
    const parts = (await indicesIn(folder)).map((index) => unlessMissing(describePart(folder, index)))
    return (await Promise.all(parts)).filter((part) => part !== undefined)
  }

  async commit(owner: string, uploadId: string, keySetId: string, manifest: string): Promise<void> {
    const upload = join(this.root, owner, 'uploads', uploadId)
    try {
      await this.writeWhole(upload, MANIFEST, [manifest])
      await mkdir(join(this.root, owner, 'sets'), { recursive: true })
      await rename(upload, join(this.root, owner, 'sets', keySetId))
    } catch (error) {
      // Another commit of the same set may have come first.
      if (!(await this.find(owner, keySetId))) explain(error)
      await this.delete({ owner, kind: 'uploads', id: uploadId })
    }
  }

  async find(owner: string, keySetId: string): Promise<StoredKeySet | undefined> {
    const folder = join(this.root, owner, 'sets', keySetId)
    const status = await unlessMissing(stat(folder))
    if (!status) return undefined
    const manifest = (await unlessMissing(readFile(join(folder, MANIFEST), 'utf8'))) ?? ''
    return { manifest, lastUsed: status.mtime }
  }

  async readPart(owner: string, keySetId: string, index: number): Promise<Uint8Array | undefined> {
    const content = await unlessMissing(readFile(join(this.root, owner, 'sets', keySetId, String(index))))
    return content?.subarray(DIGEST_LENGTH)
  }

  async markUsed(owner: string, keySetId: string): Promise<void> {
    const now = new Date()
    await unlessMissing(utimes(join(this.root, owner, 'sets', keySetId), now, now))
  }

  async entries(onlyOwner?: string): Promise<StoreEntry[]> {
    const owners = onlyOwner ? [onlyOwner] : (await namesIn(this.root)).filter((name) => DIGEST.test(name))
    const entries: StoreEntry[] = []
    for (const owner of owners) {
      for (const kind of ENTRY_KINDS) {
        const measuring = (await namesIn(join(this.root, owner, kind)))
          // Other files are not the store's, so they are neither counted nor expired.
          .filter((id) => DIGEST.test(id) || UPLOAD_ID.test(id))
          .map((id) => unlessMissing(this.measure({ owner, kind, id })))
        for (const entry of await Promise.all(measuring)) if (entry) entries.push(entry)
      }
    }
    return entries
  }

  async delete({ owner, kind, id }: EntryRef): Promise<void> {
    const litter = await this.scratchPath()
    await unlessMissing(rename(join(this.root, owner, kind, id), litter))
    await rm(litter, { recursive: true, force: true })
  }

  close(): void {}

  private async measure(ref: EntryRef): Promise<StoreEntry> {
    const folder = join(this.root, ref.owner, ref.kind, ref.id)
    const isCommitted = ref.kind === 'sets'
    const bytes = this.setBytes.get(folder) ?? (await bytesIn(folder))
    if (isCommitted && bytes > 0) this.setBytes.set(folder, bytes)
    return { ...ref, bytes, touched: (await stat(folder)).mtime, isCommitted }
  }

  private async scratchPath(): Promise<string> {
    await mkdir(join(this.root, SCRATCH), { recursive: true })
    return join(this.root, SCRATCH, randomUUID())
  }

  private async writeWhole(folder: string, name: string, content: (string | Uint8Array)[]): Promise<void> {
    const draft = await this.scratchPath()
    try {
      await writeFile(draft, content, { flush: true })
      await mkdir(folder, { recursive: true })
      await rename(draft, join(folder, name))
    } finally {
      await rm(draft, { force: true })
    }
  }
}
