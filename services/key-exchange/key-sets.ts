// The rules of key sets, which are the same on every store. An upload is complete when its parts match the set's id.
// Every part is checked when it is read, and a damaged set is dropped so that its owner uploads it again. An unused set
// expires. A set whose manifest cannot be read counts as absent, and stays until it expires or a whole copy replaces
// it.

import type { Logger } from 'pino'
import { z } from 'zod'
import { VeilError } from '../../common/errors.js'
import { type KeyPart, keySetId, layoutDigest, partSizes, sha256 } from '../../common/key-sets.js'
import type { Encryption } from '../../common/models/description.js'
import { parseStored } from '../../common/stored.js'
import { sum } from '../../engine/math/vectors.js'
import type { ServerSettings } from '../settings.js'
import { type QuotaLimits, Quotas } from './quotas.js'
import type { EntryKind, KeyStore, StoredPart, StoreEntry } from './store.js'

const FORMAT_VERSION = 1
const HOUR_MS = 3_600_000
/** An upload that gains no part for this long is deleted. */
const UPLOAD_TTL_MS = 6 * HOUR_MS
const SWEEP_INTERVAL_MS = 10 * 60_000
/** Recording a use is a write, so it is skipped unless it would delay expiry by this share of the time to live. */
const RENEWAL_SHARE = 0.001

const manifestSchema = z.object({ layout: z.string(), size: z.int(), partDigests: z.array(z.string()) })

type Manifest = z.infer<typeof manifestSchema>

export interface KeySet extends Manifest {
  readonly caller: string
  readonly id: string
  readonly expiresAt: Date
}

export interface KeySetLimits extends QuotaLimits {
  /** How long a set is kept after its last use. */
  readonly ttlMs: number
}

export function keyLimitsOf(settings: Omit<ServerSettings, 'models'>): KeySetLimits {
  return {
    ttlMs: settings.keyTtlHours * HOUR_MS,
    callerBytes: settings.keyQuotaMb * 1e6,
    totalBytes: settings.keyStoreMb * 1e6,
    partialUploads: settings.partialUploads,
  }
}

/** A part whose header has been read. */
export interface OfferedPart extends Omit<KeyPart, 'bytes'> {
  readonly encryption: Encryption
  receive(size: number): Promise<Uint8Array>
}

/** The name under which stores know a caller. It is a digest, since a caller's name is any text. */
const ownerOf = (caller: string) => sha256(caller)

/** Gives undefined if the manifest is damaged. A newer format throws, so that no upload replaces such a set. */
function parseManifest(text: string): Manifest | undefined {
  return parseStored(text, manifestSchema, FORMAT_VERSION, 'The stored key set')
}

export class KeySets {
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_INTERVAL_MS).unref()
  private readonly quotas: Quotas
  /** Uploads wait for the first count of the store. */
  private readonly counted: Promise<void>

  constructor(
    private readonly store: KeyStore,
    private readonly limits: KeySetLimits,
    private readonly log: Logger,
  ) {
    this.quotas = new Quotas(store, limits)
    this.counted = this.sweep()
  }

  /** The bytes of all callers' sets and uploads, as far as this server knows. */
  get storedBytes(): number {
    return this.quotas.storedBytes
  }

  async addPart(caller: string, uploadId: string, part: OfferedPart): Promise<void> {
    const { index, digest } = part
    const sizes = partSizes(part.encryption)
    if (index >= sizes.length) {
      throw new VeilError(
        'INVALID_ARGUMENT',
        `There is no part ${index} in a key set of ${sizes.length} parts.`,
      )
    }
    const owner = ownerOf(caller)
    await this.counted
    await this.quotas.withRoom(
      { owner, uploadId, partBytes: sizes[index], setBytes: sum(sizes) },
      async () => {
        const bytes = await part.receive(sizes[index])
        if (sha256(bytes) !== digest)
          throw new VeilError('DATA_LOSS', `Part ${index} does not match its digest.`)
        await this.store.putPart(owner, uploadId, { index, digest, bytes })
      },
    )
  }

  listParts(caller: string, uploadId: string): Promise<StoredPart[]> {
    return this.store.listParts(ownerOf(caller), uploadId)
  }

  async commit(caller: string, uploadId: string, id: string, encryption: Encryption): Promise<KeySet> {
    const parts = await this.listParts(caller, uploadId)
    // Checked after the listing, since a concurrent commit may have moved the parts into the set meanwhile.
    const existing = await this.use(caller, id)
    if (existing) {
      await this.deleteUpload(caller, uploadId)
      return existing
    }
    const sizes = partSizes(encryption)
    const missing = sizes.findIndex((_, index) => parts[index]?.index !== index)
    if (missing >= 0) {
      throw new VeilError('FAILED_PRECONDITION', `The upload lacks part ${missing} of its ${sizes.length}.`)
    }
    const layout = layoutDigest(encryption)
    const partDigests = parts.map(({ digest }) => digest)
    if (parts.some(({ size, index }) => size !== sizes[index]) || keySetId(layout, partDigests) !== id) {
      await this.deleteUpload(caller, uploadId)
      throw new VeilError('DATA_LOSS', "The upload does not match the key set's id, and was discarded.")
    }
    const manifest = { layout, size: sum(sizes), partDigests }
    const text = JSON.stringify({ formatVersion: FORMAT_VERSION, ...manifest })
    // The upload has every byte that the id names, so it can safely replace an unreadable set with that id.
    const stored = await this.store.find(ownerOf(caller), id)
    if (stored && !parseManifest(stored.manifest)) await this.delete(caller, id)
    await this.store.commit(ownerOf(caller), uploadId, id, text)
    await this.quotas.recount(ownerOf(caller))
    return { ...manifest, caller, id, expiresAt: this.expiryAfter(new Date()) }
  }

  async find(caller: string, id: string): Promise<KeySet | undefined> {
    const stored = await this.store.find(ownerOf(caller), id)
    if (!stored) return undefined
    const manifest = parseManifest(stored.manifest)
    const expiresAt = this.expiryAfter(stored.lastUsed)
    if (!manifest) this.log.warn({ caller, keySet: id }, 'unreadable key set left in place')
    else if (keySetId(manifest.layout, manifest.partDigests) !== id) await this.drop(caller, id)
    else if (expiresAt <= new Date()) await this.delete(caller, id)
    else return { ...manifest, caller, id, expiresAt }
  }

  /** Finds the set, and puts off its expiry. */
  async use(caller: string, id: string): Promise<KeySet | undefined> {
    const keySet = await this.find(caller, id)
    const expiresAt = this.expiryAfter(new Date())
    if (!keySet || +expiresAt - +keySet.expiresAt < RENEWAL_SHARE * this.limits.ttlMs) return keySet
    await this.store.markUsed(ownerOf(caller), id)
    return { ...keySet, expiresAt }
  }

  async readPart({ caller, id, partDigests }: KeySet, index: number): Promise<Uint8Array> {
    const bytes = await this.store.readPart(ownerOf(caller), id, index)
    if (bytes && sha256(bytes) === partDigests[index]) return bytes
    await this.drop(caller, id)
    throw new VeilError('DATA_LOSS', 'The stored key set was damaged and has been dropped; upload it again.')
  }

  delete(caller: string, id: string): Promise<void> {
    return this.remove(caller, 'sets', id)
  }

  deleteUpload(caller: string, uploadId: string): Promise<void> {
    return this.remove(caller, 'uploads', uploadId)
  }

  /** Deletes what has expired, and counts the rest. It runs on a timer, and logs failures instead of throwing. */
  async sweep(): Promise<void> {
    try {
      const entries = await this.store.entries()
      this.quotas.reset(entries)
      const expired = entries.filter((entry) => this.hasExpired(entry))
      // Listing a large store takes long enough for a set to be used again, so each owner is looked at afresh.
      for (const owner of new Set(expired.map((entry) => entry.owner))) {
        for (const entry of await this.store.entries(owner)) {
          if (this.hasExpired(entry)) await this.store.delete(entry)
        }
        await this.quotas.recount(owner)
      }
    } catch (err) {
      this.log.error({ err }, 'expired key sets could not be deleted')
    }
  }

  close(): void {
    clearInterval(this.sweeper)
    this.store.close()
  }

  private expiryAfter(use: Date): Date {
    return new Date(use.getTime() + this.limits.ttlMs)
  }

  private hasExpired({ touched, isCommitted }: StoreEntry): boolean {
    return Date.now() - +touched >= (isCommitted ? this.limits.ttlMs : UPLOAD_TTL_MS)
  }

  private drop(caller: string, id: string): Promise<void> {
    this.log.warn({ caller, keySet: id }, 'damaged key set dropped')
    return this.delete(caller, id)
  }

  private async remove(caller: string, kind: EntryKind, id: string): Promise<void> {
    await this.store.delete({ owner: ownerOf(caller), kind, id })
    await this.quotas.recount(ownerOf(caller))
  }
}
