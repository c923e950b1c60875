// Single keys within a caller's stored sets. A prediction reads only those that its plan uses, so its memory follows
// from the plan, whatever else the caller has uploaded.

import { LRUCache } from 'lru-cache'
import { digitCount, type KeySpec, keyName, missingKeys } from '../../common/ckks/keys.js'
import { digitBytes, keySetBytes } from '../../common/ckks/sizes.js'
import { VeilError } from '../../common/errors.js'
import { layoutDigest, PART_BYTES } from '../../common/key-sets.js'
import type { Encryption, PhoenixDescription } from '../../common/models/description.js'
import type { KeySet, KeySets } from './key-sets.js'

/** A set's id, and the keys that the caller says it holds. */
export interface KeySetRef {
  readonly id: string
  readonly keys: readonly KeySpec[]
}

export interface StoredKey {
  readonly spec: KeySpec
  readonly keySet: KeySet
  /** The position of its first byte in the set. */
  readonly offset: number
}

/** The plan's keys, each from the first set that has it, in the order in which they are stored. */
export async function findKeys(
  keySets: KeySets,
  caller: string,
  { name, encryption }: PhoenixDescription,
  refs: readonly KeySetRef[],
): Promise<StoredKey[]> {
  const [lacking] = missingKeys(
    encryption.keys,
    refs.flatMap(({ keys }) => keys),
  )
  if (lacking) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `No key set has the key ${keyName(lacking)}, which ${name} needs.`,
    )
  }
  const found = await Promise.all(refs.map(({ id }) => keySets.use(caller, id)))
  const unfound = new Set(encryption.keys.map(keyName))
  return refs.flatMap(({ id, keys }, index) => {
    const keySet = found[index]
    if (!keySet) {
      throw new VeilError('FAILED_PRECONDITION', `The server does not have the key set ${id}; upload it.`)
    }
    const layout = { ...encryption, keys: [...keys] }
    if (keySet.layout !== layoutDigest(layout)) {
      throw new VeilError(
        'INVALID_ARGUMENT',
        `The key set ${id} was made for other parameters than ${name}'s, or holds other keys than stated.`,
      )
    }
    return takeKeys(unfound, keySet, layout)
  })
}

/** Gives those of a set's keys whose names are in `unfound`, and removes their names from it. */
export function takeKeys(unfound: Set<string>, keySet: KeySet, layout: Encryption): StoredKey[] {
  const { keys } = layout
  return keys
    .map((spec, position) => ({ spec, keySet, offset: keySetBytes(layout, keys.slice(0, position)) }))
    .filter(({ spec }) => unfound.delete(keyName(spec)))
}

/** Yields the keys' digits in order. It holds one part of a set at a time, and reads the next meanwhile. */
export async function* readDigits(
  keySets: KeySets,
  encryption: Encryption,
  keys: readonly StoredKey[],
): AsyncGenerator<Uint8Array, void> {
  const parts = new LRUCache<string, Promise<Uint8Array>, { keySet: KeySet; index: number }>({
    max: 2,
    memoMethod: (_name, _stale, { context }) => keySets.readPart(context.keySet, context.index),
  })
  const partOf = (keySet: KeySet, index: number) =>
    parts.memo(`${keySet.id} ${index}`, { context: { keySet, index } })

  async function bytesFrom(keySet: KeySet, offset: number): Promise<Uint8Array> {
    const index = Math.floor(offset / PART_BYTES)
    const part = await partOf(keySet, index)
    if (index + 1 < keySet.partDigests.length) partOf(keySet, index + 1).catch(() => {})
    return part.subarray(offset % PART_BYTES)
  }

  for (const { spec, keySet, offset } of keys) {
    const size = digitBytes(encryption, spec)
    for (let start = offset; start < offset + digitCount(spec) * size; start += size) {
      const digit = new Uint8Array(size)
      for (let filled = 0; filled < size; ) {
        const piece = (await bytesFrom(keySet, start + filled)).subarray(0, size - filled)
        if (piece.length === 0) throw new Error(`The key set ${keySet.id} is shorter than its layout.`)
        digit.set(piece, filled)
        filled += piece.length
      }
      yield digit
    }
  }
}
