import type { KeyPart } from '../../common/key-sets.js'

export interface StoredPart {
  readonly index: number
  readonly size: number
  readonly digest: string
}

export interface StoredKeySet {
  /** The text that was committed, unless the storage damaged it. */
  readonly manifest: string
  readonly lastUsed: Date
}

export const ENTRY_KINDS = ['uploads', 'sets'] as const
export type EntryKind = (typeof ENTRY_KINDS)[number]

/** Names one upload or one set. */
export interface EntryRef {
  readonly owner: string
  readonly kind: EntryKind
  readonly id: string
}

/** An upload or a set, as quotas and expiry see it. */
export interface StoreEntry extends EntryRef {
  /** The bytes of its parts, without the manifest. */
  readonly bytes: number
  /** When it last gained a part or was used. */
  readonly touched: Date
  /** False for an upload, and for what a crash left of a set. */
  readonly isCommitted: boolean
}

/**
 * Where key sets and their uploads are kept. A store only keeps bytes, each write whole or not at all; `KeySets`
 * checks them. Owners and ids are hex digits, and any number of servers may share one store.
 */
export interface KeyStore {
  /** Replaces a part with the same index. */
  putPart(owner: string, uploadId: string, part: KeyPart): Promise<void>
  /** An upload's parts in ascending order, or none if it is unknown. */
  listParts(owner: string, uploadId: string): Promise<StoredPart[]>
  /** Turns the upload into a set. If the set is already there, it stays and the upload is discarded. */
  commit(owner: string, uploadId: string, keySetId: string, manifest: string): Promise<void>

  find(owner: string, keySetId: string): Promise<StoredKeySet | undefined>
  /** Undefined when the part is gone. */
  readPart(owner: string, keySetId: string, index: number): Promise<Uint8Array | undefined>
  /** Records a use of the set. It never brings back one that was deleted. */
  markUsed(owner: string, keySetId: string): Promise<void>

  /** Lists one owner's uploads and sets, or everyone's. */
  entries(owner?: string): Promise<StoreEntry[]>
  /** Deleting what is not there succeeds. */
  delete(ref: EntryRef): Promise<void>
  close(): void
}
