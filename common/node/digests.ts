import { createHash } from 'node:crypto'
import { nextTurn } from './event-loop.js'

/** A few milliseconds of hashing. */
const SLICE_BYTES = 2 ** 20

export function sha256Bytes(content: Uint8Array): Uint8Array {
  return createHash('sha256').update(content).digest()
}

/**
 * Hashes in slices between turns of the event loop. Web Crypto would copy the content, and hold the copy until it is
 * collected.
 */
export async function sha256Large(content: Uint8Array): Promise<Uint8Array> {
  const hash = createHash('sha256')
  for (let start = 0; start < content.length; start += SLICE_BYTES) {
    if (start > 0) await nextTurn()
    hash.update(content.subarray(start, start + SLICE_BYTES))
  }
  return hash.digest()
}
