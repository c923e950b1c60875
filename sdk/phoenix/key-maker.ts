// Keys are made a few at a time. Each increment is a key set of its own, which is saved, uploaded and loaded by the
// server while the next is made, and which stays when the rest are cut off.

import { hex } from '../../common/bytes.js'
import type { KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { cutIntoParts, keySetId, layoutDigest, sha256 } from '../../common/key-sets.js'
import { free } from '../../common/memory.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { throwIfAborted } from '../../common/waiting.js'
import type { Watch } from './progress.js'
import type { Increment, Owner, SavedKeys, SavedSet } from './saved-keys.js'
import type { ThreadedCipher } from './threads/threaded-cipher.js'

/** Smaller ones would overlap more, but every prediction costs the server a look in its store for each. */
export const INCREMENT_BYTES = 2 * 2 ** 20

export interface KeyOrder extends Watch {
  readonly description: PhoenixDescription
  /** What the vault has for this owner. With no increment, the cipher's secret is saved too. */
  readonly set: SavedSet
  readonly owner: Owner
  readonly cipher: ThreadedCipher
  readonly keys: KeySpec[]
}

/** The keys to make next: as many as fit in an increment, or one that does not. The smallest start the upload soonest. */
export function nextKeys(parameters: CkksParameters, missing: readonly KeySpec[]): KeySpec[] {
  const bytesOf = (...keys: KeySpec[]) => keySetBytes(parameters, keys)
  const bySize = missing.toSorted((a, b) => bytesOf(a) - bytesOf(b))
  const chosen = bySize.filter(
    (_, index) => index === 0 || bytesOf(...bySize.slice(0, index + 1)) <= INCREMENT_BYTES,
  )
  return missing.filter((key) => chosen.includes(key))
}

/** Fills the set's next place in the vault. Gives nothing if another process filled it first. */
export async function makeIncrement(order: KeyOrder, saved: SavedKeys): Promise<Increment | undefined> {
  const { description, set, owner, cipher, keys, signal, onProgress } = order
  const { name: model, plan, encryption } = description
  const draft = { place: set.next, uploadId: hex(crypto.getRandomValues(new Uint8Array(16))) }
  const bytes = keySetBytes(encryption, keys)
  async function* digits(): AsyncGenerator<Uint8Array> {
    let made = 0
    for await (const digit of cipher.keyDigits(keys)) {
      throwIfAborted(signal)
      made += digit.length
      onProgress?.({ stage: 'making keys', fraction: made / bytes })
      yield digit
      free(digit)
    }
  }

  let isKept = false
  try {
    const partDigests: string[] = []
    for await (const part of cutIntoParts(digits(), bytes)) {
      partDigests.push(part.digest)
      await saved.addPart(draft, part)
      free(part.bytes)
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
    return isKept ? increment : undefined
  } finally {
    if (!isKept) await saved.delete(draft)
  }
}
