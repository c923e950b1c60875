// How a key set is cut into parts and named. The name commits to the parameters and to every byte, yet it follows
// from the parts' digests alone, so any replica can finish an upload without reading it again.

import { sha256Bytes, sha256Large } from '#platform/digests'
import { hex, utf8 } from './bytes.js'
import { keyName } from './ckks/keys.js'
import type { CkksParameters } from './ckks/parameters.js'
import { keySetBytes } from './ckks/sizes.js'
import type { Encryption } from './models/description.js'

/**
 * The size of a part, which is the most that a resumed upload sends twice. S3's multipart uploads need at least 5 MiB.
 */
export const PART_BYTES = 8 * 2 ** 20

export const DIGEST = /^[0-9a-f]{64}$/
export const UPLOAD_ID = /^[0-9a-f]{32}$/

export interface KeyPart {
  readonly index: number
  readonly bytes: Uint8Array
  readonly digest: string
}

export function sha256(content: Uint8Array | string): string {
  return hex(sha256Bytes(typeof content === 'string' ? utf8(content) : content))
}

/** Hashes a large value without holding the thread, which a whole part would do for a tenth of a second. */
export async function sha256InBackground(bytes: Uint8Array): Promise<string> {
  return hex(await sha256Large(bytes))
}

export function partSize(setBytes: number, index: number): number {
  return Math.min(PART_BYTES, setBytes - index * PART_BYTES)
}

export function partSizes(encryption: Encryption): number[] {
  const total = keySetBytes(encryption, encryption.keys)
  return Array.from({ length: Math.ceil(total / PART_BYTES) }, (_, index) => partSize(total, index))
}

/** A digest of the parameters alone, which all keys under one secret share. */
export function parametersDigest({ ringDegree, primes, specialPrime }: CkksParameters): string {
  return sha256(['veil-parameters-1', ringDegree, primes.join(), specialPrime].join(';'))
}

/** A digest of the parameters and the list of keys. */
export function layoutDigest({ ringDegree, primes, specialPrime, keys }: Encryption): string {
  return sha256(['veil-keys-1', ringDegree, primes.join(), specialPrime, keys.map(keyName).join()].join(';'))
}

export function keySetId(layout: string, partDigests: readonly string[]): string {
  return sha256(layout + partDigests.join(''))
}

/** Regroups a stream of key digits, `setBytes` in all, into hashed parts. It holds one part at a time. */
export async function* cutIntoParts(
  digits: AsyncIterable<Uint8Array>,
  setBytes: number,
): AsyncGenerator<KeyPart, undefined> {
  let index = 0
  let part: Uint8Array | undefined
  let filled = 0
  for await (let rest of digits) {
    while (rest.length > 0) {
      part ??= new Uint8Array(partSize(setBytes, index))
      const taken = rest.subarray(0, part.length - filled)
      part.set(taken, filled)
      filled += taken.length
      rest = rest.subarray(taken.length)
      if (filled < part.length) continue
      yield { index: index++, bytes: part, digest: await sha256InBackground(part) }
      part = undefined
      filled = 0
    }
  }
}
