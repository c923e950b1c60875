// Prepares a worker while a caller's keys are still arriving: the plan's weights are encoded, and each set is loaded as
// soon as it is committed. This only saves time, since a prediction loads whatever it does not find.

import { messageOf } from '../../common/errors.js'
import type { Plan } from '../../engine/model/model.js'
import type { CallContext } from '../calls.js'
import type { KeySets } from '../key-exchange/key-sets.js'
import { readDigits, type StoredKey } from '../key-exchange/stored-keys.js'
import type { WorkerPool } from './pool.js'
import { loadedBytesOf, nameKeys, type Preload } from './prediction.js'

/** Preloads outlast the calls that start them, so they need a limit of their own. */
const MAX_PRELOADS = 16
/** The share of the key cache that preloads may pin. Pinned keys cannot be dropped to make room for a prediction's. */
const KEY_CACHE_SHARE = 1 / 4

export class Preloader {
  private readonly running = new Set<Preload>()

  constructor(
    private readonly pool: WorkerPool,
    private readonly keySets: KeySets,
    private readonly keyCacheBytes: number,
  ) {}

  preload({ caller, route, log }: CallContext, served: Plan, stored: readonly StoredKey[]): void {
    const { pool, keySets, running } = this
    const plan = pool.place(served)
    const preload: Preload = {
      caller,
      plan,
      keys: nameKeys(plan, stored),
      client: { readDigits: (lacking) => readDigits(keySets, plan.description.encryption, lacking) },
    }
    const bytes = loadedBytesOf([...running, preload].flatMap(({ keys }) => keys))
    if (running.size >= MAX_PRELOADS || bytes > KEY_CACHE_SHARE * this.keyCacheBytes) return
    running.add(preload)
    pool
      .preload(preload, `${route} ${caller}`)
      .then(
        () => log.debug({ keys: stored.length }, 'preloaded'),
        (error) => log.debug({ reason: messageOf(error) }, 'not preloaded'),
      )
      .finally(() => running.delete(preload))
  }
}
