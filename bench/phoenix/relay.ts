// Stands between a client and its server on loopback, to slow their link or to hold it still.

import { once } from 'node:events'
import { type AddressInfo, connect, createServer } from 'node:net'
import { pipeline, Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'

/** What becomes of one direction's bytes. */
export type Passage = (source: AsyncIterable<Buffer>) => AsyncIterable<Buffer>

/** A few milliseconds of a slow link, so that a large write arrives bit by bit. */
const PIECE_BYTES = 8192
/** Far more than a link has in flight, so that the rate alone limits it. */
const QUEUED_PIECES = 256

/** Gives the relay's address. It keeps no process alive. */
export async function startRelay(address: string, up: Passage, down: Passage): Promise<string> {
  const [host, port] = address.split(':')
  const relay = createServer({ noDelay: true }, (near) => {
    const far = connect({ host, port: Number(port), noDelay: true })
    const hangUp = (): void => {
      near.destroy()
      far.destroy()
    }
    pipeline(near, up, far, hangUp)
    pipeline(far, down, near, hangUp)
  })
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening')
  return `127.0.0.1:${(relay.address() as AddressInfo).port}`
}

/** It models a rate and a delay, and neither loss nor TCP's slow start. */
export function slowLink(bitsPerSecond: number, oneWayMs: number): Passage {
  async function* schedule(
    source: AsyncIterable<Buffer>,
  ): AsyncGenerator<{ piece: Buffer; arrival: number }> {
    let busyUntil = 0
    for await (const chunk of source) {
      for (let start = 0; start < chunk.length; start += PIECE_BYTES) {
        const piece = chunk.subarray(start, start + PIECE_BYTES)
        busyUntil = Math.max(busyUntil, performance.now()) + (8000 * piece.length) / bitsPerSecond
        yield { piece, arrival: busyUntil + oneWayMs }
      }
    }
  }
  return async function* (source) {
    for await (const { piece, arrival } of Readable.from(schedule(source), {
      highWaterMark: QUEUED_PIECES,
    })) {
      const wait = arrival - performance.now()
      if (wait > 0) await sleep(wait)
      yield piece
    }
  }
}

/** Awaits `inspect` before it lets each chunk through. */
export function checkpoint(inspect: (chunk: Buffer) => unknown): Passage {
  return async function* (source) {
    for await (const chunk of source) {
      await inspect(chunk)
      yield chunk
    }
  }
}
