// The threads in which all clients of a process encrypt. A key is open in one only while it is among the last few
// used there, so an idle client holds no more than its secret's own bytes.

import { LRUCache } from 'lru-cache'
import { cryptoScript } from '#device/crypto-script'
import { CORES } from '#device/workers'
import { every } from '#platform/event-loop'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { Thread } from '../../threads/thread.js'
import type { Operations } from './entry.js'

const MAX_THREADS = Math.min(CORES, 4)
/** How many keys each thread keeps open: enough for a model under each plan. */
const OPEN_KEYS = 3
/** A thread is ended after one to two such periods without work, unless it was the last one used. */
const IDLE_MS = 5000

export interface Key {
  readonly id: number
  readonly parameters: CkksParameters
  readonly secretKey: Uint8Array
}

export type Use<Result> = (thread: Thread<Operations>, id: number) => Promise<Result>

class Host {
  readonly thread = new Thread<Operations>('encryption', cryptoScript())
  /** Every key that has been open here. Freed memory may hold copies of any of them. */
  readonly visitors = new Set<number>()
  readonly open = new LRUCache<number, Promise<void>>({
    max: OPEN_KEYS,
    dispose: (_, id, reason) => reason === 'evict' && this.thread.call('release', id).catch(() => {}),
  })
  wasUsed = true

  /** Opens the key if need be, and uses it. The thread runs calls in order, so the key cannot be evicted in between. */
  async run<Result>({ id, parameters, secretKey }: Key, use: Use<Result>): Promise<Result> {
    this.wasUsed = true
    this.visitors.add(id)
    const opened = this.open.get(id) ?? this.thread.call('open', id, parameters, secretKey)
    this.open.set(id, opened)
    const [, result] = await Promise.all([opened, use(this.thread, id)])
    return result
  }

  /** Wipes and ends the thread, after the calls already made. */
  async end(): Promise<void> {
    await this.thread.call('wipe').catch(() => {})
    await this.thread.close()
  }
}

const hosts = new Set<Host>()
const endings = new Set<Promise<unknown>>()
let lastUsed: Host | undefined
let stopClock: (() => void) | undefined

/** Picks a thread: the one that has the key open, or else an idle one, a new one or the least busy. */
function hostFor(key?: Key): Host {
  for (const host of hosts) if (host.thread.hasEnded) hosts.delete(host)
  const byLoad = [...hosts].sort((a, b) => a.thread.load - b.thread.load)
  const home = byLoad.find(({ open }) => key && open.has(key.id))
  if (home) return home
  if (byLoad[0]?.thread.load === 0 || hosts.size >= MAX_THREADS) return byLoad[0]
  const host = new Host()
  hosts.add(host)
  stopClock ??= every(IDLE_MS, retireIdle)
  return host
}

/** Ends a thread. Keys that are still in use will open again in another. */
function retire(host: Host): void {
  hosts.delete(host)
  const ending: Promise<unknown> = host.end().then(() => endings.delete(ending))
  endings.add(ending)
}

function retireIdle(): void {
  for (const host of hosts) {
    if (!host.wasUsed && host.thread.load === 0 && host !== lastUsed) retire(host)
    host.wasUsed = false
  }
  if ([...hosts].some((host) => host !== lastUsed)) return
  stopClock?.()
  stopClock = undefined
}

/** Starts a thread early. That takes about as long as fetching a model's description, so the two overlap. */
export function startThread(): void {
  if (hosts.size === 0) hostFor()
}

export function makeSecret(parameters: CkksParameters): Promise<Uint8Array> {
  return hostFor().thread.call('makeSecret', parameters)
}

export function withKey<Result>(key: Key, use: Use<Result>): Promise<Result> {
  lastUsed = hostFor(key)
  return lastUsed.run(key, use)
}

/** Wipes and ends every thread that the key has been in. */
export async function forget({ id }: Key): Promise<void> {
  for (const host of hosts) if (host.visitors.has(id)) retire(host)
  await Promise.all(endings)
}
