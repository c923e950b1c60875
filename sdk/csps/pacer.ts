// Admission control for a live stream: decides which inputs are sent.
//
// A frame that has been written cannot be recalled. If a source outruns its link, or the link stalls, the queue in the
// sockets grows until every answer is late, and a deadline alone would then drop them all. By Little's law, a queue of
// as many inputs as were answered in the last T seconds takes T to drain, so no more than that are admitted.

/** One frame can go up while another comes down. */
const LEAST_IN_FLIGHT = 2
/** The allowed age, less one round trip, is split in three: for the link's queue, for waiting here, and to spare. */
const SHARES = 3

/** Call it when the input has left the link, however late. Any reply from the server counts as an answer. */
export type Leave = (wasAnswered: boolean) => void

export class Pacer {
  private readonly waiting = new Set<() => void>()
  private readonly answeredAt: number[] = []
  private inFlight = 0
  /** The round trip when no queue is in the way. */
  private bareTripMs = 0
  private wasLastLate = false

  constructor(private readonly maxAgeMs: number) {}

  /** Waits for the input's turn. Gives undefined if that does not come in time. */
  enter(): Promise<Leave | undefined> {
    const expiresAt = performance.now() + this.maxAgeMs
    return new Promise((resolve) => {
      const decide = (leave?: Leave) => {
        clearTimeout(timer)
        this.waiting.delete(admit)
        resolve(leave)
      }
      const admit = () => decide(this.depart(expiresAt))
      const timer = setTimeout(() => decide(), this.shareMs)
      this.waiting.add(admit)
      this.admitWaiting()
    })
  }

  private depart(expiresAt: number): Leave {
    const sentAt = performance.now()
    const metNoQueue = ++this.inFlight <= LEAST_IN_FLIGHT
    return (wasAnswered) => {
      this.inFlight--
      if (wasAnswered) {
        const now = performance.now()
        this.answeredAt.push(now)
        this.wasLastLate = now > expiresAt
        // A trip that met no queue replaces the estimate. Keeping the least ever seen would mistake a slower link for a
        // queue, and starve it.
        this.bareTripMs = Math.min(now - sentAt, metNoQueue ? this.maxAgeMs : this.bareTripMs)
      }
      this.admitWaiting()
    }
  }

  private get shareMs(): number {
    return (this.maxAgeMs - this.bareTripMs) / SHARES
  }

  private admitWaiting(): void {
    const since = performance.now() - this.bareTripMs - this.shareMs
    while (this.answeredAt[0] < since) this.answeredAt.shift()
    // After a late answer frames go one at a time, since on a very narrow link only a lone frame is in time.
    const room = this.wasLastLate ? 1 : Math.max(LEAST_IN_FLIGHT, this.answeredAt.length)
    for (const admit of this.waiting) {
      if (this.inFlight >= room) return
      admit()
    }
  }
}
