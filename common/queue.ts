import { Bell } from './bell.js'

/** Hands items from one task to another, in order. */
export class Queue<Item> {
  private readonly items: Item[] = []
  private hasEnded = false
  private readonly news = new Bell()

  put(item: Item): void {
    this.items.push(item)
    this.news.ring()
  }

  end(): void {
    this.hasEnded = true
    this.news.ring()
  }

  /** Waits for the next item, or gives undefined after the last. Only one task may wait at a time. */
  async take(): Promise<Item | undefined> {
    while (this.items.length === 0 && !this.hasEnded) await this.news.wait()
    return this.items.shift()
  }
}
