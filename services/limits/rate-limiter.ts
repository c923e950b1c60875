/** A caller that has been quiet may make this many seconds' calls at once. */
const BURST_MS = 2000

/** A token bucket for each caller, kept as the one time at which it will be full again. */
export class RateLimiter {
  private readonly fullAt = new Map<string, number>()
  private readonly costMs: number
  private nextSweep = 0

  constructor(perSecond: number) {
    this.costMs = 1000 / perSecond
  }

  /** Takes a token and gives 0, or takes none and gives the milliseconds until there is one. */
  take(caller: string, now = performance.now()): number {
    this.sweep(now)
    const debtMs = Math.max(0, (this.fullAt.get(caller) ?? now) - now)
    const waitMs = debtMs - Math.max(0, BURST_MS - this.costMs)
    if (waitMs > 0) return waitMs
    this.fullAt.set(caller, now + debtMs + this.costMs)
    return 0
  }

  /** Forgets full buckets, so that memory depends only on the callers of the last few seconds. */
  private sweep(now: number): void {
    if (now < this.nextSweep) return
    this.nextSweep = now + BURST_MS
    for (const [caller, time] of this.fullAt) if (time <= now) this.fullAt.delete(caller)
  }
}
