// Keeps programs' encoded weights between predictions, within one limit for all programs.
//
// A program reads its weights in the same order every time, so evicting its own oldest would make every read a miss.
// It therefore never evicts its own: it keeps the first ones that fit, and encodes the rest at each use.

import type { Evaluator, Plaintext } from '../evaluator.js'
import { sum } from '../math/vectors.js'

/** Room for the largest pretrained models that compile. A worker takes only what its models need. */
export const DEFAULT_WEIGHT_CACHE_BYTES = 1500e6

export class WeightCache {
  /** Each program's part, the least recently run first. */
  private readonly shares = new Set<CacheShare>()

  constructor(readonly limitBytes = DEFAULT_WEIGHT_CACHE_BYTES) {}

  get bytes(): number {
    return sum([...this.shares].map(({ bytes }) => bytes))
  }

  /** Marks a share as the most recently used. */
  touch(share: CacheShare): void {
    this.shares.delete(share)
    this.shares.add(share)
  }

  remove(share: CacheShare): void {
    this.shares.delete(share)
  }

  /**
   * Evicts until `bytes` more fit, and says whether they do. Idle programs give way first. A running one gives way only
   * while it would still hold more than the claimant, so two that run at once settle and stop evicting.
   */
  makeRoom(claimant: CacheShare, bytes: number): boolean {
    let excess = this.bytes + bytes - this.limitBytes
    if (claimant.bytes + bytes > this.limitBytes) return false
    for (const isRunning of [false, true]) {
      for (const share of this.shares) {
        if (share === claimant || share.isRunning !== isRunning) continue
        const floor = isRunning ? claimant.bytes + bytes : 0
        while (excess > 0 && share.bytes > 0 && share.bytes - share.oldestBytes >= floor)
          excess -= share.evictOldest()
      }
    }
    return excess <= 0
  }
}

/** One program's part of a cache. */
export class CacheShare {
  bytes = 0
  private runs = 0
  private readonly kept = new Map<string, readonly Plaintext[]>()

  constructor(
    private readonly cache: WeightCache,
    private readonly evaluator: Evaluator,
  ) {}

  get isRunning(): boolean {
    return this.runs > 0
  }

  get oldestBytes(): number {
    const [oldest = []] = this.kept.values()
    return bytesOf(oldest)
  }

  startRun(): void {
    this.runs++
    this.cache.touch(this)
  }

  endRun(): void {
    this.runs--
  }

  has(name: string): boolean {
    return this.kept.has(name)
  }

  /** Lends the plaintexts of this name to `use`, and encodes them first if they are not kept. */
  use<Result>(
    name: string,
    encode: () => Plaintext[],
    use: (plaintexts: readonly Plaintext[]) => Result,
  ): Result {
    const known = this.kept.get(name)
    if (known) return use(known)
    const plaintexts = encode()
    if (this.cache.makeRoom(this, bytesOf(plaintexts))) {
      this.kept.set(name, plaintexts)
      this.bytes += bytesOf(plaintexts)
      return use(plaintexts)
    }
    try {
      return use(plaintexts)
    } finally {
      this.release(plaintexts)
    }
  }

  /** Releases the oldest weights, and returns the bytes freed. */
  evictOldest(): number {
    const [[name, plaintexts]] = this.kept
    this.kept.delete(name)
    this.release(plaintexts)
    this.bytes -= bytesOf(plaintexts)
    return bytesOf(plaintexts)
  }

  close(): void {
    while (this.kept.size > 0) this.evictOldest()
    this.cache.remove(this)
  }

  private release(plaintexts: readonly Plaintext[]): void {
    for (const plaintext of plaintexts) this.evaluator.release(plaintext)
  }
}

function bytesOf(plaintexts: readonly Plaintext[]): number {
  return sum(plaintexts.map(({ bytes }) => bytes))
}
