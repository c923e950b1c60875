// Makes keys in increments of a few. Each increment is a key set of its own, which is saved, uploaded and loaded by the
// server while the next is made, and which is kept if the rest are interrupted.

import { hex } from '../../common/bytes.js'
import type { KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { cutIntoParts, type KeyPart, keySetId, layoutDigest, sha256 } from '../../common/key-sets.js'
import { free } from '../../common/memory.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { abortable } from '../../common/waiting.js'
import type { Watch } from './progress.js'
import { type Increment, type Owner, type SavedKeys, type SavedSet, withIncrement } from './saved-keys.js'
import type { ThreadedCipher } from './threads/threaded-cipher.js'

/** The size of an increment. Smaller ones would overlap more, but the server looks each one up for every prediction. */
export const INCREMENT_BYTES = 2 * 2 ** 20

export interface KeyOrder extends Watch {
  readonly description: PhoenixDescription
  readonly owner: Owner
  readonly cipher: ThreadedCipher
}

export interface NewIncrement {
  readonly increment: Increment
  /** The bytes of an increment that has one part, which then need not be read back. */
  readonly onlyPart?: KeyPart
}

/**
 * Divides keys into increments: as many as fit the size, or a single larger one. The smallest come first, so that the
 * upload starts soon.
 */
function divide(parameters: CkksParameters, keys: readonly KeySpec[]): KeySpec[][] {
  const bytesOf = (...some: KeySpec[]) => keySetBytes(parameters, some)
  // A plan without keys still has to name a set.
  const groups: KeySpec[][] = [[]]
  for (const key of keys.toSorted((a, b) => bytesOf(a) - bytesOf(b))) {
    const last = groups[groups.length - 1]
    if (last.length === 0 || bytesOf(...last, key) <= INCREMENT_BYTES) last.push(key)
    else groups.push([key])
  }
  return groups.map((group) => keys.filter((key) => group.includes(key)))
}

/**
 * Makes these keys and adds them to a set in the vault, with the cipher's secret if the set is empty. Ends early if
 * another process adds an increment first.
 */
export async function* makeIncrements(
  order: KeyOrder,
  saved: SavedKeys,
  set: SavedSet,
  keys: readonly KeySpec[],
): AsyncGenerator<NewIncrement, void> {
  const { description, cipher, signal, onProgress } = order
  const groups = divide(description.encryption, keys)
  const total = keySetBytes(description.encryption, keys)
  // One stream for all, so that the thread goes on while an increment is being saved.
  const digits = cipher.keyDigits(groups.flat())
  let madeBytes = 0
  async function* digitsOf(group: KeySpec[]): AsyncGenerator<Uint8Array> {
    for (const end = madeBytes + keySetBytes(description.encryption, group); madeBytes < end; ) {
      const digit = (await abortable(digits.next(), signal)).value as Uint8Array
      madeBytes += digit.length
      onProgress?.({ stage: 'making keys', fraction: madeBytes / total })
      yield digit
      free(digit)
    }
  }

  try {
    for (const group of groups) {
      const made = await saveIncrement(order, saved, set, group, digitsOf(group))
      if (!made) return
      set = withIncrement(set, made.increment)
      yield made
    }
  } finally {
    void digits.return().catch(() => {})
  }
}

/** Saves an increment at the set's next position. Gives undefined if another process filled it first. */
async function saveIncrement(
  { description, owner, cipher }: KeyOrder,
  saved: SavedKeys,
  set: SavedSet,
  keys: KeySpec[],
  digits: AsyncIterable<Uint8Array>,
): Promise<NewIncrement | undefined> {
  const { name: model, plan, encryption } = description
  const draft = { place: set.next, uploadId: hex(crypto.getRandomValues(new Uint8Array(16))) }
  const bytes = keySetBytes(encryption, keys)
  const partDigests: string[] = []
  let onlyPart: KeyPart | undefined
  let isKept = false
  try {
    for await (const part of cutIntoParts(digits, bytes)) {
      partDigests.push(part.digest)
      await saved.addPart(draft, part)
      if (part.bytes.length === bytes) onlyPart = part
      else free(part.bytes)
    }
    if (set.held.length === 0) await saved.addSecret(draft, cipher.secretKey, owner)
    const layout = layoutDigest({ ...encryption, keys })
    const increment = {
      ...draft,
      id: keySetId(layout, partDigests),
      layout,
      model,
      plan,
      keys,
      createdAt: new Date().toISOString(),
      bytes,
      partDigests,
      secretDigest: sha256(cipher.secretKey),
    }
    isKept = await saved.complete(increment)
    return isKept ? { increment, onlyPart } : undefined
  } finally {
    if (!isKept) await saved.delete(draft)
  }
}
