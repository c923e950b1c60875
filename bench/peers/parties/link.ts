// What lies between a client and its server. Traffic is counted here, so it is counted alike for every system.

import { readFileSync } from 'node:fs'
import { type Relay, startRelay } from '../../relay.js'

const SLOW = { bytesPerSecond: 100e6 / 8, roundTripMs: 20 }
/** A smaller chunk is the transport's acknowledgement, which nobody waits for. */
const LEAST_MESSAGE_BYTES = 128

export const LINKS = { loopback: 'on loopback', slow: 'over 100 Mbit/s and 20 ms' }
export type LinkName = keyof typeof LINKS
type Side = 'client' | 'server'

export interface Traffic {
  /** The bytes both ways, with the transport's own. */
  readonly bytes: number
  /** The longest chain of messages, each sent after the one before had arrived, in round trips. */
  readonly rounds: number
}

export class Link {
  private readonly relays: Relay[] = []
  private bytes = 0
  /** Each side's messages in flight, with their places in the chain. */
  private flying: Record<Side, { arrival: number; place: number }[]> = { client: [], server: [] }
  private arrived: Record<Side, number> = { client: 0, server: 0 }
  private longest = 0

  constructor(private readonly name: LinkName) {}

  /** The address at which `caller` reaches the other side. */
  async reach(address: string, caller: Side): Promise<string> {
    // A relay would take some of the two cores.
    if (this.name === 'loopback') return address
    const relay = await startRelay(address, {
      ...SLOW,
      beforeChunk: (direction, { length }) =>
        this.count(direction === 'up' ? caller : otherThan(caller), length),
    })
    this.relays.push(relay)
    return relay.address
  }

  /** The traffic since the last call. Loopback counts nothing. */
  takeTraffic(): Traffic {
    const traffic = { bytes: this.bytes, rounds: Math.ceil(this.longest / 2) }
    this.bytes = this.longest = 0
    this.flying = { client: [], server: [] }
    this.arrived = { client: 0, server: 0 }
    return traffic
  }

  close(): void {
    for (const relay of this.relays) relay.close()
  }

  private count(sender: Side, bytes: number): void {
    this.bytes += bytes
    if (bytes < LEAST_MESSAGE_BYTES) return
    const [now, other] = [performance.now(), otherThan(sender)]
    const incoming = this.flying[other]
    for (; incoming[0]?.arrival <= now; incoming.shift()) this.arrived[other] = incoming[0].place
    const place = this.arrived[other] + 1
    this.flying[sender].push({ arrival: now + SLOW.roundTripMs / 2, place })
    this.longest = Math.max(this.longest, place)
  }
}

/** All that a process has read and written so far. For a client on loopback, nearly all of that is its traffic. */
export function bytesMovedBy(pid: number): number {
  const [read, written] = readFileSync(`/proc/${pid}/io`, 'utf8').match(/\d+/g) as string[]
  return Number(read) + Number(written)
}

function otherThan(side: Side): Side {
  return side === 'client' ? 'server' : 'client'
}
