// A file, a pipe or standard input as a byte stream that can be peeked at.

import { open } from 'node:fs/promises'
import { pipeline } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { refusal } from '../../common/errors.js'

export const STANDARD_INPUT = '-'

export class ByteReader {
  readonly #chunks: AsyncIterator<Buffer>
  #buffered: Buffer = Buffer.alloc(0)

  constructor(
    chunks: AsyncIterable<Buffer>,
    /** The size in bytes, which is known only for a plain file. */
    readonly size?: number,
  ) {
    this.#chunks = chunks[Symbol.asyncIterator]()
  }

  /** The next `count` bytes, or all that remain, without consuming them. */
  async peek(count: number): Promise<Buffer> {
    const parts = [this.#buffered]
    for (let length = this.#buffered.length; length < count; ) {
      const { done, value } = await this.#chunks.next()
      if (done) break
      parts.push(value)
      length += value.length
    }
    if (parts.length > 1) this.#buffered = Buffer.concat(parts)
    return this.#buffered.subarray(0, count)
  }

  async read(count: number): Promise<Buffer> {
    const bytes = await this.peek(count)
    if (bytes.length < count) throw refusal('The file is cut short.')
    this.#buffered = this.#buffered.subarray(count)
    return bytes
  }

  /**
   * Reads all that remains, for a format that cannot be streamed. `what` names it in the error if it is over the limit.
   */
  async whole(what: string, limit: number): Promise<Buffer> {
    const size = this.size ?? (await this.peek(limit + 1)).length
    if (size > limit) throw refusal(`The ${what} takes ${size} bytes or more, and the limit is ${limit}.`)
    return this.read(size)
  }

  async atEnd(): Promise<boolean> {
    return (await this.peek(1)).length === 0
  }

  async *rest(): AsyncGenerator<Buffer> {
    try {
      while (!(await this.atEnd())) yield await this.read(this.#buffered.length)
    } finally {
      await this.close()
    }
  }

  async close(): Promise<void> {
    await this.#chunks.return?.()
  }
}

/** Opens a path or standard input, and decompresses it if it is gzipped. */
export async function openBytes(path: string): Promise<ByteReader> {
  const stored = path === STANDARD_INPUT ? new ByteReader(process.stdin) : await openFile(path)
  if ((await stored.peek(2)).toString('hex') !== '1f8b') return stored
  // The pipeline's errors reach whoever reads its last stream.
  return new ByteReader(pipeline(stored.rest(), createGunzip({ chunkSize: 2 ** 16 }), () => {}))
}

async function openFile(path: string): Promise<ByteReader> {
  const file = await open(path)
  const stats = await file.stat()
  return new ByteReader(file.createReadStream(), stats.isFile() ? stats.size : undefined)
}
