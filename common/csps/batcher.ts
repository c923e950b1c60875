import { nextTurn } from '#platform/event-loop'

interface Waiting<Item, Result> {
  readonly item: Item
  resolve(result: Result): void
  reject(error: unknown): void
}

/**
 * Gathers items into batches without waiting for more: a batch is whatever has arrived when one of the `slots` is free.
 * Each batch starts in its own turn of the event loop, so that sockets and timers are served in between.
 */
export class Batcher<Item, Result> {
  private readonly waiting: Waiting<Item, Result>[] = []
  private running = 0
  private isScheduled = false

  /** `run` gives one result for each item, in order. If it throws, its whole batch fails. */
  constructor(
    private readonly run: (items: Item[]) => Promise<Result[]>,
    private readonly size: number,
    private readonly slots = 1,
  ) {}

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ item, resolve, reject })
      this.schedule()
    })
  }

  private schedule(): void {
    if (this.isScheduled || this.running === this.slots || this.waiting.length === 0) return
    this.isScheduled = true
    void nextTurn().then(() => this.runNext())
  }

  private async runNext(): Promise<void> {
    const batch = this.waiting.splice(0, this.size)
    this.isScheduled = false
    this.running++
    this.schedule()
    try {
      const results = await this.run(batch.map(({ item }) => item))
      for (const [index, { resolve }] of batch.entries()) resolve(results[index])
    } catch (error) {
      for (const { reject } of batch) reject(error)
    }
    this.running--
    this.schedule()
  }
}
