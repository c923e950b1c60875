import { hex } from '../../common/bytes.js'
import type { KeySpec } from '../../common/ckks/keys.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { keySetId, layoutDigest, PART_BYTES, sha256 } from '../../common/key-sets.js'
import { free } from '../../common/memory.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { abortable } from '../../common/waiting.js'
import type { KeyUpload } from './key-upload.js'
import type { Watch } from './progress.js'
import type { Owner, SavedKeys, SavedSet } from './saved-keys.js'
import { cryptoThread } from './threads/crypto-thread.js'

export interface KeyOrder extends Watch {
  readonly description: PhoenixDescription
  /** What the vault has for this owner. With no increment, a secret is made too. */
  readonly set: SavedSet
  readonly owner: Owner
  readonly keys: KeySpec[]
}

/**
 * Makes an increment in a thread that then exits, and sends each part to the vault and the server while the next
 * is made. Afterwards its place in the vault is filled: by these keys, or those of a process that finished first.
 */
export async function makeKeys(order: KeyOrder, saved: SavedKeys, upload: KeyUpload): Promise<void> {
  const { description, set, owner, keys, signal, onProgress } = order
  const { name: model, plan } = description
  const encryption = { ...description.encryption, keys }
  const first = set.held.at(0)
  const draft = {
    place: set.next,
    uploadId: hex(crypto.getRandomValues(new Uint8Array(16))),
    plan,
    keys,
  }
  const total = keySetBytes(encryption, keys)
  const partDigests: string[] = []
  const thread = cryptoThread()
  let secretKey: Uint8Array | undefined
  let uploadError: unknown
  let isKept = false
  try {
    onProgress?.({ stage: 'making keys', fraction: 0 })
    secretKey = await abortable(
      first ? saved.readSecret(first) : thread.call('makeSecret', encryption),
      signal,
    )
    await abortable(thread.call('startKeys', encryption, secretKey), signal)
    let part = await abortable(thread.call('nextPart'), signal)
    while (part) {
      partDigests.push(part.digest)
      const { index, bytes } = part
      const before = index * PART_BYTES
      // From the first part on it is the upload that takes the time, unless it has failed.
      if (index === 0 || uploadError)
        onProgress?.({ stage: 'making keys', fraction: (before + bytes.length) / total })
      const report = (arrived: number) => upload.report((before + arrived) / total)
      const saving = saved.addPart(draft, part)
      // Keys are worth finishing when the server is not there to take them: the next attempt resumes.
      const sending =
        uploadError ?? upload.sendPart(draft, part, report).catch((error) => (uploadError = error))
      const next = thread.call('nextPart')
      const delivered = Promise.all([saving, sending]).then(() => free(bytes))
      ;[part] = await Promise.all([abortable(next, signal), delivered]).finally(() => saving)
    }
    if (!first) await saved.addSecret(draft, secretKey, owner)
    const layout = layoutDigest(encryption)
    isKept = await saved.complete({
      ...draft,
      id: keySetId(layout, partDigests),
      layout,
      model,
      createdAt: new Date().toISOString(),
      bytes: total,
      partDigests,
      secretDigest: sha256(secretKey),
    })
  } finally {
    secretKey?.fill(0)
    await thread.close()
    if (!isKept) await saved.delete(draft)
  }
  if (uploadError) throw uploadError
  if (!isKept) await upload.remove(draft)
}
