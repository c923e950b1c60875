// Large values travel as a header and then chunks, whose total size the receiver already knows.

import { type ErrorCode, VeilError } from '../errors.js'

/**
 * Progress shows only when a whole message has arrived, so chunks are small: the slowest supported link carries one in
 * 4 s.
 */
export const CHUNK_BYTES = 64 * 1024

export function* chunksOf(bytes: Uint8Array): Generator<{ chunk: Uint8Array }> {
  for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
    yield { chunk: bytes.subarray(start, start + CHUNK_BYTES) }
  }
}

/** The size that a value must have, with its name and the error code to use if it does not. */
export interface Expected {
  readonly size: number
  readonly what: string
  readonly code: ErrorCode
}

type Chunks = AsyncIterator<{ chunk?: Uint8Array }>

/** Reads chunks of exactly `size` bytes in all, and no further. */
export async function takeChunks(messages: Chunks, { size, what, code }: Expected): Promise<Uint8Array> {
  const bytes = new Uint8Array(size)
  for (let filled = 0; filled < size; ) {
    const { done, value } = await messages.next()
    if (done) throw new VeilError(code, `The ${what} ends after ${filled} of its ${size} bytes.`)
    const { chunk } = value
    if (!chunk?.length) throw new VeilError(code, `The ${what} holds a message that is not a chunk of bytes.`)
    if (filled + chunk.length > size) throw new VeilError(code, `The ${what} runs past its ${size} bytes.`)
    bytes.set(chunk, filled)
    filled += chunk.length
  }
  return bytes
}

/** As `takeChunks`, for a value that must end its stream. */
export async function readChunks(messages: Chunks, expected: Expected): Promise<Uint8Array> {
  const bytes = await takeChunks(messages, expected)
  if ((await messages.next()).done) return bytes
  throw new VeilError(expected.code, `The ${expected.what} runs past its ${expected.size} bytes.`)
}
