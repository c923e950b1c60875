// Web Crypto has no synchronous digest, so short inputs are hashed in JavaScript.
export { sha256 as sha256Bytes } from '@noble/hashes/sha2.js'

export async function sha256Large(content: Uint8Array): Promise<Uint8Array> {
  return new Uint8Array(await crypto.subtle.digest('SHA-256', content as Uint8Array<ArrayBuffer>))
}
