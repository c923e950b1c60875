// A queue under a memory budget. Tasks run together while they fit, and one that is larger than the budget runs alone.
// Callers take turns, however many tasks each has. A small task passes one that waits only if it does not delay it.

import { abortError, throwIfAborted } from '../../common/waiting.js'

export interface Demand {
  readonly caller: string
  readonly bytes: number
}

interface Waiter extends Demand {
  start(): void
}

const bytesOf = (demands: Iterable<Demand>) => [...demands].reduce((sum, { bytes }) => sum + bytes, 0)

export class FairQueue {
  /** In the order of their turns. */
  private waiting: Waiter[] = []
  private readonly running = new Set<Waiter>()
  /** The running tasks that started ahead of their turn. */
  private readonly early = new Set<Waiter>()

  constructor(private readonly budgetBytes: number) {}

  /**
   * Runs the task in its turn. An abort ends the wait, but a task that has started keeps its bytes until it settles.
   */
  inTurn<T>(demand: Demand, signal: AbortSignal, task: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      throwIfAborted(signal)
      const leave = () => {
        this.waiting = this.waiting.filter((other) => other !== waiter)
        reject(abortError(signal))
        this.startWhatFits()
      }
      const start = () => {
        signal.removeEventListener('abort', leave)
        task()
          .finally(() => this.finish(waiter))
          .then(resolve, reject)
      }
      const waiter = { ...demand, start }
      signal.addEventListener('abort', leave)
      this.waiting.push(waiter)
      this.startWhatFits()
    })
  }

  private startWhatFits(): void {
    const [first] = this.waiting
    const next = this.waiting.find((waiter) =>
      waiter === first
        ? this.running.size === 0 || this.fit(...this.running, first)
        : this.fit(...this.running, waiter) && this.fit(...this.early, waiter, first),
    )
    if (!next) return
    this.waiting = this.waiting.filter((waiter) => waiter !== next)
    this.running.add(next)
    if (next === first) this.sendToBack(next.caller)
    else this.early.add(next)
    next.start()
    this.startWhatFits()
  }

  private finish(waiter: Waiter): void {
    this.running.delete(waiter)
    if (!this.early.delete(waiter)) this.sendToBack(waiter.caller)
    this.startWhatFits()
  }

  private fit(...demands: Demand[]): boolean {
    return bytesOf(demands) <= this.budgetBytes
  }

  private sendToBack(caller: string): void {
    this.waiting.sort((a, b) => Number(a.caller === caller) - Number(b.caller === caller))
  }
}
