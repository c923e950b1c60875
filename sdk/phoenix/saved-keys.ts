// How keys lie in a vault. They grow by instalments under one secret, and each instalment has a place:
//
//   PLACE.UPLOAD_ID.0, .1, …    its public keys, in the parts in which they are uploaded
//   PLACE.UPLOAD_ID.secret      the secret key, in the first instalment only
//   PLACE.keys                  its record, with the digests of all the above
//
// The first place is named by the parameters, and the later ones lie among the first's entries, so they go with it.
// `classic` keys are in release 0.1's format: one instalment, named by its layout, whose record is PLACE.json.
// That release reads no other records, and deletes nothing outside its own places.
//
// A record is added last, and only one can be. So of two processes that make keys at once, one wins and the other
// adopts its keys, with no lock; and one that is killed leaves only entries that the next winner deletes.

import * as z from 'zod'
import { keyName } from '../../common/ckks/keys.js'
import { VeilError } from '../../common/errors.js'
import {
  DIGEST,
  type KeyPart,
  keySetId,
  layoutDigest,
  parametersDigest,
  sha256,
  sha256InBackground,
  UPLOAD_ID,
} from '../../common/key-sets.js'
import { keySpecs, type PhoenixDescription } from '../../common/models/description.js'
import { parseStored } from '../../common/stored.js'
import type { KeyVault } from '../vault.js'

const digest = z.string().regex(DIGEST)
const classicRecord = z.object({
  id: digest,
  layout: digest,
  uploadId: z.string().regex(UPLOAD_ID),
  model: z.string(),
  createdAt: z.string(),
  bytes: z.int(),
  partDigests: z.array(digest),
  secretDigest: digest,
})
const growingRecord = classicRecord.extend({
  plan: z.string(),
  keys: keySpecs,
  /** A list that was damaged into another would make a server refuse the set for ever. */
  keysDigest: digest,
})

type KeyRecord = z.infer<typeof classicRecord> & Partial<z.infer<typeof growingRecord>>

const FORMATS = {
  1: { suffix: '.json', schema: classicRecord as z.ZodType<KeyRecord> },
  2: { suffix: '.keys', schema: growingRecord as z.ZodType<KeyRecord> },
}

export interface Place {
  readonly name: string
  readonly format: keyof typeof FORMATS
}

/** Names the entries of an instalment, from before its record exists. */
export interface KeyDraft {
  readonly place: Place
  readonly uploadId: string
}

/** To a server, an ordinary key set. Under `classic` it has no `keys`, since they are the plan's own. */
export type Instalment = KeyDraft & KeyRecord

export class DamagedKeysError extends VeilError {
  constructor() {
    super('DATA_LOSS', 'The keys in the vault are damaged.')
  }
}

const recordName = ({ name, format }: Place) => name + FORMATS[format].suffix
const entryName = ({ place, uploadId }: KeyDraft, entry: number | string) =>
  `${place.name}.${uploadId}.${entry}`
const digestOfList = (keys: KeyRecord['keys']) => keys && sha256(keys.map(keyName).join())

export function firstPlace({ plan, encryption }: PhoenixDescription): Place {
  return plan === 'classic'
    ? { name: layoutDigest(encryption), format: 1 }
    : { name: parametersDigest(encryption), format: 2 }
}

export function nextPlace(held: readonly Instalment[]): Place {
  return { name: entryName(held[0], `instalment-${held.length}`), format: 2 }
}

export class SavedKeys {
  constructor(private readonly vault: KeyVault) {}

  /** The instalments under one secret, in order. */
  async find(first: Place): Promise<Instalment[]> {
    const held: Instalment[] = []
    for (let next = await this.read(first); next; next = await this.read(nextPlace(held))) {
      held.push(next)
      if (first.format === 1) break
    }
    return held
  }

  /** The instalments of each secret, the oldest secret first. */
  async list(): Promise<Instalment[][]> {
    const places = (await this.vault.list()).flatMap((entry) => {
      const [name] = entry.split('.')
      const candidates = ([1, 2] as const).map((format) => ({ name, format }))
      return DIGEST.test(name) ? candidates.filter((place) => recordName(place) === entry) : []
    })
    return (await Promise.all(places.map((place) => this.find(place))))
      .filter((held) => held.length > 0)
      .sort(([a], [b]) => a.createdAt.localeCompare(b.createdAt))
  }

  readSecret(first: Instalment): Promise<Uint8Array> {
    return this.readChecked(entryName(first, 'secret'), first.secretDigest, sha256)
  }

  async readPart(instalment: Instalment, index: number): Promise<KeyPart> {
    const digest = instalment.partDigests[index]
    return {
      index,
      digest,
      bytes: await this.readChecked(entryName(instalment, index), digest, sha256InBackground),
    }
  }

  async addSecret(draft: KeyDraft, secretKey: Uint8Array): Promise<void> {
    await this.vault.add(entryName(draft, 'secret'), secretKey)
  }

  async addPart(draft: KeyDraft, { index, bytes }: KeyPart): Promise<void> {
    await this.vault.add(entryName(draft, index), bytes)
  }

  /** Gives a draft its place. False if another came first. */
  async complete(instalment: Instalment): Promise<boolean> {
    const { place, keys } = instalment
    const fields = FORMATS[place.format].schema.parse({ ...instalment, keysDigest: digestOfList(keys) })
    const record = new TextEncoder().encode(JSON.stringify({ formatVersion: place.format, ...fields }))
    if (!(await this.vault.add(recordName(place), record))) return false
    const ours = entryName(instalment, '')
    await this.deleteWhere(
      (name) => name.startsWith(`${place.name}.`) && name !== recordName(place) && !name.startsWith(ours),
    )
    return true
  }

  /** Deletes an instalment or a draft, and leaves any that has taken its place. The first takes the rest along. */
  async delete(draft: KeyDraft): Promise<void> {
    const current = await this.read(draft.place)
    if (current?.uploadId === draft.uploadId) await this.vault.delete(recordName(draft.place))
    await this.deleteWhere((name) => name.startsWith(entryName(draft, '')))
  }

  /** A damaged record is deleted. */
  private async read(place: Place): Promise<Instalment | undefined> {
    const bytes = await this.vault.get(recordName(place))
    if (!bytes) return undefined
    const text = new TextDecoder().decode(bytes)
    const record = parseStored(text, FORMATS[place.format].schema, place.format, 'The saved key set')
    if (record && isIntact(record, place)) return { ...record, place }
    await this.vault.delete(recordName(place))
  }

  private async readChecked(
    name: string,
    digest: string,
    digestOf: (bytes: Uint8Array) => string | Promise<string>,
  ): Promise<Uint8Array> {
    const bytes = await this.vault.get(name)
    if (!bytes || (await digestOf(bytes)) !== digest) throw new DamagedKeysError()
    return bytes
  }

  private async deleteWhere(matches: (name: string) => boolean): Promise<void> {
    for (const name of await this.vault.list()) if (matches(name)) await this.vault.delete(name)
  }
}

function isIntact({ id, layout, partDigests, keys, keysDigest }: KeyRecord, place: Place): boolean {
  const hasItsKeys = keys ? keysDigest === digestOfList(keys) : layout === place.name
  return hasItsKeys && id === keySetId(layout, partDigests)
}
