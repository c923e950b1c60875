// A TCP relay on loopback between a client and its server, for the benchmarks and the tests. It can be a slow link,
// and can stall, cut or strand its connections. It models a rate and a delay, and neither loss nor TCP's slow start.

import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { type Duplex, Transform } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'

const PACKET_BYTES = 4096
/** A timer that fires up to this late does not slow the link. */
const TIMER_SLACK_MS = 10
/**
 * The most that a sender can have in flight. A deep queue is the worst case for what is sent behind a large message.
 */
const QUEUE_BYTES = 2 ** 24

export interface RelayOptions {
  /** The port to listen on. By default, a free one. */
  readonly port?: number
  /** The link's speed each way, which all connections share. Without it nothing is delayed. */
  readonly bytesPerSecond?: number
  readonly roundTripMs?: number
  /** Breaks one connection, once, when this many bytes have gone to the server. */
  readonly cutAt?: number
  /** Awaited before each chunk passes. If it throws, the connection breaks. */
  readonly beforeChunk?: (direction: 'up' | 'down', chunk: Buffer) => unknown
}

export interface Relay {
  /** The relay's address, in the form of the server's, with its scheme if it had one. */
  address: string
  /** The bytes sent to the server so far. */
  bytesUp: number
  /** How many connections `cutAt` has broken. */
  cuts: number
  /** How many connections have been opened. */
  connections: number
  /** Makes the open connections drop everything, as a router that forgot them does. */
  strand(): void
  /** Takes a slow link down for a time. Nothing passes meanwhile, and nothing is lost. */
  interrupt(ms: number): void
  close(): void
}

interface Link {
  readonly bytesPerSecond: number
  readonly roundTripMs: number
  downUntil: number
}

/** One direction of a link. Gives a function that makes a stream for each connection. */
function lane(link: Link): () => Transform {
  let freeAt = 0
  return () => {
    let delivered = Promise.resolve()
    return new Transform({
      writableHighWaterMark: QUEUE_BYTES,
      async transform(bytes: Buffer, _, done) {
        for (let start = 0; start < bytes.length && !this.destroyed; start += PACKET_BYTES) {
          const packet = bytes.subarray(start, start + PACKET_BYTES)
          while (performance.now() < link.downUntil) await sleep(link.downUntil - performance.now())
          if (performance.now() > freeAt + TIMER_SLACK_MS) freeAt = performance.now()
          freeAt += (1000 * packet.length) / link.bytesPerSecond
          if (freeAt > performance.now()) await sleep(freeAt - performance.now())
          delivered = Promise.all([delivered, sleep(link.roundTripMs / 2)]).then(() => void this.push(packet))
        }
        done()
      },
      flush: (done) => delivered.then(() => done()),
    })
  }
}

function gate(beforeChunk: (chunk: Buffer) => unknown): Transform {
  return new Transform({
    transform(chunk: Buffer, _, done) {
      Promise.resolve(chunk)
        .then(beforeChunk)
        .then(() => done(null, chunk), done)
    },
  })
}

/** Starts a relay to `address`. While it is idle it keeps no process alive. */
export async function startRelay(address: string, options: RelayOptions = {}): Promise<Relay> {
  const { bytesPerSecond = 0, roundTripMs = 0, cutAt = Number.POSITIVE_INFINITY, beforeChunk } = options
  const [, scheme = '', host, port] = /^(\w+:\/\/)?(.+):(\d+)$/.exec(address) ?? []
  const link = { bytesPerSecond, roundTripMs, downUntil: 0 }
  const lanes = { up: lane(link), down: lane(link) }
  const open = new Set<{ end(): void; strand(): void }>()
  const relay: Relay = {
    address: '',
    bytesUp: 0,
    cuts: 0,
    connections: 0,
    strand() {
      for (const connection of open) connection.strand()
    },
    interrupt(ms) {
      link.downUntil = performance.now() + ms
    },
    close() {
      server.close()
      for (const connection of open) connection.end()
    },
  }

  const stagesOf = (direction: 'up' | 'down'): Transform[] => [
    ...(beforeChunk ? [gate((chunk) => beforeChunk(direction, chunk))] : []),
    ...(bytesPerSecond ? [lanes[direction]()] : []),
  ]

  function carry(near: Socket): void {
    const far = connect({ port: Number(port), host, noDelay: true })
    const [up, down] = [stagesOf('up'), stagesOf('down')]
    const streams: Duplex[] = [near, ...up, far, ...down]
    let isStranded = false
    const connection = {
      end() {
        for (const stream of streams) stream.destroy()
        open.delete(connection)
      },
      // Neither end hears of the other's closing either.
      strand() {
        isStranded = true
        for (const stream of streams) stream.unpipe()
        for (const stage of [...up, ...down]) stage.destroy()
      },
    }
    relay.connections++
    open.add(connection)
    const end = () => isStranded || connection.end()
    for (const [index, stream] of streams.entries()) stream.on('error', end).pipe(streams[index + 1] ?? near)
    near.on('close', end)
    // What the server said before it closed still crosses the link.
    far.on('close', () => (down.length > 0 && far.readableEnded) || end())
    near.on('data', ({ length }) => {
      relay.bytesUp += length
      if (relay.bytesUp < cutAt || relay.cuts > 0) return
      relay.cuts++
      connection.end()
    })
  }

  const server = createServer({ noDelay: true }, carry)
  await once(server.listen(options.port ?? 0, '127.0.0.1').unref(), 'listening')
  relay.address = `${scheme}127.0.0.1:${(server.address() as AddressInfo).port}`
  return relay
}
