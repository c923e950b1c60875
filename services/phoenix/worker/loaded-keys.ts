import { abortable } from '../../../common/waiting.js'
import type { LoadedKey } from '../../../engine/runtime/runtime.js'
import type { NamedKey } from './protocol.js'

/** Loads the keys, and gives each as soon as it is whole. */
export type Load = (keys: readonly NamedKey[]) => AsyncIterable<[name: string, key: LoadedKey]>

/** The keys in a worker's runtimes. The server's cache decides when one is dropped, and never while it is in use. */
export class LoadedKeys {
  private readonly loaded = new Map<string, { key: LoadedKey; runtime: string }>()
  private readonly loading = new Map<string, Promise<void>>()

  /**
   * Returns the keys, loading those that are missing. A key is loaded once, however many jobs want it. If the job that
   * loads it fails, another takes over.
   */
  async get(
    keys: readonly NamedKey[],
    runtime: string,
    load: Load,
    signal: AbortSignal,
  ): Promise<LoadedKey[]> {
    while (true) {
      const lacking = keys.filter(({ name }) => !this.loaded.has(name))
      if (lacking.length === 0) return keys.flatMap(({ name }) => this.loaded.get(name)?.key ?? [])
      const underWay = lacking.map(({ name }) => this.loading.get(name)).find(Boolean)
      if (underWay) await abortable(underWay, signal)
      else await this.loadAll(lacking, runtime, load)
    }
  }

  drop(name: string): void {
    this.loaded.get(name)?.key.release()
    this.loaded.delete(name)
  }

  dropAllOf(runtimes: readonly string[]): void {
    for (const [name, { runtime }] of this.loaded) if (runtimes.includes(runtime)) this.drop(name)
  }

  private loadAll(keys: readonly NamedKey[], runtime: string, load: Load): Promise<void> {
    const keep = async () => {
      for await (const [name, key] of load(keys)) this.loaded.set(name, { key, runtime })
    }
    const done = keep().finally(() => {
      for (const { name } of keys) this.loading.delete(name)
    })
    const settled = done.catch(() => {})
    for (const { name } of keys) this.loading.set(name, settled)
    return done
  }
}
