// A camera's frames over a poor link, and how old their answers are.

import { setTimeout as sleep } from 'node:timers/promises'
import { type CspsOptions, connect } from '../../sdk/index.js'
import { startRelay } from '../relay.js'

const FRAMES_PER_SECOND = 30
const LINK = { bytesPerSecond: 2e6 / 8, roundTripMs: 100 }

export interface Scene {
  readonly method: 'predictStream' | 'predictLive'
  readonly seconds: number
  /**
   * An outage, in seconds from the first frame. A `stall` holds the bytes back, and a `reset` breaks every connection.
   */
  readonly cut?: { kind: 'stall' | 'reset'; from: number; to: number }
}

export interface Shot {
  /** Seconds from the first frame to this one, and from this one to its result. */
  readonly at: number
  readonly age: number
  readonly status: 'predicted' | 'dropped' | 'error'
  readonly class: number | null
}

/** Streams `images` in a loop, at a camera's pace. */
export async function film(
  { address, name, head }: { address: string; name: string; head: CspsOptions['head'] },
  images: readonly Float32Array[],
  { method, seconds, cut }: Scene,
): Promise<Shot[]> {
  let started = Number.POSITIVE_INFINITY
  const clock = () => (performance.now() - started) / 1000
  async function beforeChunk(): Promise<void> {
    if (!cut || clock() < cut.from || clock() >= cut.to) return
    if (cut.kind === 'reset') throw new Error('The link is cut.')
    await sleep(1000 * (cut.to - clock()))
  }

  async function* camera(): AsyncGenerator<Float32Array> {
    for (let frame = 0; frame < seconds * FRAMES_PER_SECOND; frame++) {
      await sleep(1000 * (frame / FRAMES_PER_SECOND - clock()))
      yield images[frame % images.length]
    }
  }

  const relay = await startRelay(address, { ...LINK, beforeChunk })
  const client = await connect(relay.address)
  try {
    // The images are public, and the server is the benchmark's own.
    const model = await client.csps(name, { head, acceptLeak: true })
    await model.predict(images[0])
    started = performance.now()
    const shots: Shot[] = []
    for await (const result of model[method](camera())) {
      const at = shots.length / FRAMES_PER_SECOND
      shots.push({ at, age: clock() - at, status: result.status, class: result.class })
    }
    return shots
  } finally {
    await client.close()
    relay.close()
  }
}
