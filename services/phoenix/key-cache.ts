// Tracks which keys are loaded in which worker. It is in the main process, so that all workers share one memory budget.

import { LRUCache } from 'lru-cache'
import { loadedBytesOf } from './prediction.js'

export interface KeyHolder {
  readonly id: number
  dropKey(name: string): void
}

export interface SizedKey {
  readonly name: string
  readonly loadedBytes: number
}

interface Entry extends SizedKey {
  readonly holder: KeyHolder
  readonly runtime: string
  pins: number
}

const entryName = (holder: KeyHolder, { name }: SizedKey) => `${holder.id} ${name}`

export class KeyCache {
  /** Keys that a prediction is using, which are never dropped. */
  private readonly pinned = new Map<string, Entry>()
  /**
   * The other keys, least recently used first. The room for them depends on what is pinned, so `pin` does the evicting.
   */
  private readonly idle = new LRUCache<string, Entry>({
    maxSize: Number.MAX_SAFE_INTEGER,
    sizeCalculation: ({ loadedBytes }) => loadedBytes,
  })

  constructor(private readonly budgetBytes: number) {}

  get bytes(): number {
    return this.idle.calculatedSize + loadedBytesOf(this.pinned.values())
  }

  /** How many bytes of these keys a worker already has. */
  bytesIn(holder: KeyHolder, keys: readonly SizedKey[]): number {
    const has = (name: string) => this.pinned.has(name) || this.idle.has(name)
    return loadedBytesOf(keys.filter((key) => has(entryName(holder, key))))
  }

  totalIn(holder: KeyHolder): number {
    return loadedBytesOf(this.entriesOf(holder))
  }

  /** Makes room for the keys, and keeps them until the function that it gives is called. */
  pin(holder: KeyHolder, runtime: string, keys: readonly SizedKey[]): () => void {
    const entries = keys.map((key) => {
      const name = entryName(holder, key)
      const known = this.pinned.get(name) ?? this.idle.peek(name)
      const entry = known ?? { name: key.name, loadedBytes: key.loadedBytes, holder, runtime, pins: 0 }
      entry.pins++
      this.idle.delete(name)
      this.pinned.set(name, entry)
      return entry
    })
    while (this.idle.size > 0 && this.bytes > this.budgetBytes) {
      const oldest = this.idle.pop() as Entry
      oldest.holder.dropKey(oldest.name)
    }
    return () => {
      for (const entry of entries) {
        const name = entryName(holder, entry)
        if (--entry.pins === 0 && this.pinned.delete(name)) this.idle.set(name, entry)
      }
    }
  }

  /** Forgets the keys of a runtime that has closed, or without `runtime` those of a worker that has died. */
  forget(holder: KeyHolder, runtime?: string): void {
    for (const entry of this.entriesOf(holder)) {
      if (runtime !== undefined && entry.runtime !== runtime) continue
      this.pinned.delete(entryName(holder, entry))
      this.idle.delete(entryName(holder, entry))
    }
  }

  private entriesOf(holder: KeyHolder): Entry[] {
    return [...this.pinned.values(), ...this.idle.values()].filter((entry) => entry.holder === holder)
  }
}
