// How keys are stored in a vault. A set grows by increments under one secret, and each increment has a place, which is
// a prefix of names:
// - PLACE.UPLOAD_ID.0, .1, …: its public keys, in the parts in which they are uploaded
// - PLACE.UPLOAD_ID.secret: the secret key, in the first increment only
// - PLACE.UPLOAD_ID.owner: the server and the kind of plan that the secret is for, in the first increment only
// - PLACE.keys: its record, with the digests of its keys and secret
//
// The first place is a digest of the owner and the parameters. Later places start with the first one's prefix, so they
// are deleted with it. A record that cannot be read is left alone, and the next place is used.
//
// Two older kinds of set have no owner, and go to the first that uses them. One has a digest of its parameters as its
// place. The other, for the `classic` plan, has a digest of its layout, never grows, and has a record of format 1 in
// PLACE.json.
//
// A record is added last, and adding fails if it exists. So of two processes that make keys at once, one wins and the
// other adopts its keys, with no lock. A process that is killed leaves only entries that the next winner deletes.

import { dequal } from 'dequal/lite'
import * as z from 'zod'
import { utf8 } from '../../common/bytes.js'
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
  /** Guards `keys`: a list that was damaged into another valid one would make a server refuse the set for ever. */
  keysDigest: digest,
})

type KeyRecord = z.infer<typeof classicRecord> & Partial<z.infer<typeof growingRecord>>

const OWNER_FORMAT = 1
const ownerRecord = z.object({ server: z.string(), mayRefresh: z.boolean() })

/**
 * Who a secret is for. A server that works out a secret can decrypt all that was sent under it, so no two servers share
 * one. Nor does `light`, whose refreshes rest on a further assumption, share one with other plans.
 */
export type Owner = z.infer<typeof ownerRecord>

const FORMATS = {
  1: { suffix: '.json', schema: classicRecord as z.ZodType<KeyRecord> },
  2: { suffix: '.keys', schema: growingRecord as z.ZodType<KeyRecord> },
}

export interface VaultPlace {
  readonly name: string
  readonly format: keyof typeof FORMATS
}

/** What names an increment's entries while they are written, before its record exists. */
export interface IncrementName {
  readonly place: VaultPlace
  readonly uploadId: string
}

/**
 * A few keys that were saved and uploaded together. To a server it is an ordinary key set. A record of format 1 does
 * not list its `keys`.
 */
export type Increment = IncrementName & KeyRecord

export interface SavedSet {
  /** The increments under one secret, in order. */
  readonly held: Increment[]
  /** The place for the next increment. */
  readonly next: VaultPlace
  /** That place's position in the set, from 0. Unreadable records count too. */
  readonly position: number
}

const UNREADABLE = Symbol()

export class DamagedKeysError extends VeilError {
  constructor() {
    super('DATA_LOSS', 'The keys in the vault are damaged.')
  }
}

const recordName = ({ name, format }: VaultPlace) => name + FORMATS[format].suffix
const entryName = ({ place, uploadId }: IncrementName, entry: number | string) =>
  `${place.name}.${uploadId}.${entry}`
const digestOfList = (keys: KeyRecord['keys']) => keys && sha256(keys.map(keyName).join())

const toJson = (value: object): Uint8Array => utf8(JSON.stringify(value))

export function ownerFor(server: string, { plan }: PhoenixDescription): Owner {
  return { server, mayRefresh: plan === 'light' }
}

/** Names the secret that serves this owner under these parameters. */
export function secretName({ server, mayRefresh }: Owner, { encryption }: PhoenixDescription): string {
  return sha256(JSON.stringify(['veil-secret-1', server, mayRefresh, parametersDigest(encryption)]))
}

/** The set once its next place is filled: by this increment, or by a record that cannot be read. */
export function withIncrement(set: SavedSet, increment: Increment | undefined): SavedSet {
  const held = increment ? [...set.held, increment] : set.held
  const position = set.position + 1
  // "instalment" is part of the stored format, so it cannot be renamed.
  return { held, position, next: { name: entryName(held[0], `instalment-${position}`), format: 2 } }
}

export class SavedKeys {
  constructor(private readonly vault: KeyVault) {}

  /**
   * Finds the owner's set for a plan, which may be empty. A set that has no owner is claimed, so that nothing is
   * uploaded again.
   */
  async find(owner: Owner, description: PhoenixDescription): Promise<SavedSet> {
    const { plan, encryption } = description
    const unnamed: VaultPlace =
      plan === 'classic'
        ? { name: layoutDigest(encryption), format: 1 }
        : { name: parametersDigest(encryption), format: 2 }
    const found = await this.setAt(unnamed)
    if (found !== UNREADABLE && (await this.claim(found.held, owner))) {
      return { ...found, held: found.held.map((each) => ({ keys: encryption.keys, ...each })) }
    }
    for (let name = secretName(owner, description); ; name = sha256(name)) {
      const set = await this.setAt({ name, format: 2 })
      if (set !== UNREADABLE) return set
    }
  }

  /** The increments of each secret, the oldest secret first. */
  async list(): Promise<Increment[][]> {
    const places = (await this.vault.list()).flatMap((entry) => {
      const [name] = entry.split('.')
      const candidates = ([1, 2] as const).map((format) => ({ name, format }))
      return DIGEST.test(name) ? candidates.filter((place) => recordName(place) === entry) : []
    })
    return (await Promise.all(places.map((place) => this.setAt(place))))
      .flatMap((set) => (set !== UNREADABLE && set.held.length > 0 ? [set.held] : []))
      .sort(([a], [b]) => a.createdAt.localeCompare(b.createdAt))
  }

  /** The owner of a secret, or undefined if it has none yet or its entry is damaged. */
  async ownerOf(first: Increment): Promise<Owner | undefined> {
    const bytes = await this.vault.get(entryName(first, 'owner'))
    return (
      bytes && parseStored(new TextDecoder().decode(bytes), ownerRecord, OWNER_FORMAT, 'The saved key set')
    )
  }

  readSecret(first: Increment): Promise<Uint8Array> {
    return this.readChecked(entryName(first, 'secret'), first.secretDigest, sha256)
  }

  async readPart(increment: Increment, index: number): Promise<KeyPart> {
    const digest = increment.partDigests[index]
    return {
      index,
      digest,
      bytes: await this.readChecked(entryName(increment, index), digest, sha256InBackground),
    }
  }

  async addSecret(draft: IncrementName, secretKey: Uint8Array, owner: Owner): Promise<void> {
    await this.addOwner(draft, owner)
    await this.vault.add(entryName(draft, 'secret'), secretKey)
  }

  async addPart(draft: IncrementName, { index, bytes }: KeyPart): Promise<void> {
    await this.vault.add(entryName(draft, index), bytes)
  }

  /**
   * Adds an increment's record, and deletes what other drafts left at its place. Gives false if another record came
   * first.
   */
  async complete(increment: Increment): Promise<boolean> {
    const { place, keys } = increment
    const fields = FORMATS[place.format].schema.parse({ ...increment, keysDigest: digestOfList(keys) })
    const record = toJson({ formatVersion: place.format, ...fields })
    if (!(await this.vault.add(recordName(place), record))) return false
    const ours = entryName(increment, '')
    await this.deleteWhere(
      (name) => name.startsWith(`${place.name}.`) && name !== recordName(place) && !name.startsWith(ours),
    )
    return true
  }

  /**
   * Deletes an increment or a draft, but not one that has since taken its place. Deleting the first increment deletes
   * the whole set.
   */
  async delete(draft: IncrementName): Promise<void> {
    const current = await this.read(draft.place)
    if (current !== UNREADABLE && current?.uploadId === draft.uploadId)
      await this.vault.delete(recordName(draft.place))
    await this.deleteWhere((name) => name.startsWith(entryName(draft, '')))
  }

  /**
   * Claims an ownerless set, and tells whether the set now belongs to this owner. Only one entry can be added, so only
   * one owner wins.
   */
  private async claim(held: readonly Increment[], owner: Owner): Promise<boolean> {
    const [first] = held
    if (!first) return false
    const isSameKind = held.some(({ plan }) => plan === 'light') === owner.mayRefresh
    if (isSameKind && !(await this.ownerOf(first))) await this.addOwner(first, owner)
    return dequal(await this.ownerOf(first), owner)
  }

  private async addOwner(first: IncrementName, owner: Owner): Promise<void> {
    await this.vault.add(entryName(first, 'owner'), toJson({ formatVersion: OWNER_FORMAT, ...owner }))
  }

  private async setAt(place: VaultPlace): Promise<SavedSet | typeof UNREADABLE> {
    const first = await this.read(place)
    if (first === UNREADABLE) return first
    let set: SavedSet = { held: [], next: place, position: 0 }
    for (
      let increment: Increment | typeof UNREADABLE | undefined = first;
      increment;
      increment = await this.read(set.next)
    ) {
      set = withIncrement(set, increment === UNREADABLE ? undefined : increment)
    }
    return set
  }

  private async read(place: VaultPlace): Promise<Increment | typeof UNREADABLE | undefined> {
    const bytes = await this.vault.get(recordName(place))
    if (!bytes) return undefined
    const text = new TextDecoder().decode(bytes)
    const record = parseStored(text, FORMATS[place.format].schema, place.format, 'The saved key set')
    return record && isIntact(record, place) ? { ...record, place } : UNREADABLE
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

function isIntact({ id, layout, partDigests, keys, keysDigest }: KeyRecord, place: VaultPlace): boolean {
  const hasItsKeys = keys ? keysDigest === digestOfList(keys) : layout === place.name
  return hasItsKeys && id === keySetId(layout, partDigests)
}
