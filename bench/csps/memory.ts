import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { type Subject, streamDigits } from './subject.js'
import { residentBytes } from './usage.js'

const SAMPLES = 5

export interface MemorySample {
  readonly frames: number
  /** The client's objects and buffers after a collection, its resident size, and the server's. */
  readonly bytes: readonly number[]
}

export function collectGarbage(): void {
  setFlagsFromString('--expose-gc')
  const collect: () => void = runInNewContext('gc')
  // Collect twice, since buffers that one collection frees are counted until the next.
  collect()
  collect()
}

/** Samples memory at even steps through one unbroken stream. */
export async function sampleMemory(subject: Subject, frames: number): Promise<MemorySample[]> {
  const step = Math.ceil(frames / SAMPLES)
  const samples: MemorySample[] = []
  for await (const done of streamDigits(subject, (sent) => sent < frames)) {
    if (done % step !== 0 && done !== frames) continue
    collectGarbage()
    const { heapUsed, arrayBuffers, rss } = process.memoryUsage()
    samples.push({ frames: done, bytes: [heapUsed + arrayBuffers, rss, residentBytes(subject.serverPid)] })
  }
  return samples
}
