// One gRPC channel, with a monitor of the link beneath it: whether it is alive, and which requests have arrived.
//
// Both facts come from health checks on the same connection. A check is answered only after all that was written before
// it has arrived, so checks are placed in an upload about a second apart, however deep the queues on the way. gRPC's
// keepalive pings cannot do this: a ping waits behind the whole upload and times out, and once a server has said that
// it is stopping, Node fails every ping, so grpc-js drops the calls that were to finish.

import type { Socket } from 'node:net'
import { type Client, type Metadata, type StatusObject, status } from '@grpc/grpc-js'
import { HEALTH_CHECK_PATH, REQUEST_ID_HEADER } from '../../common/grpc/contract.js'
import { CHUNK_BYTES } from '../../common/grpc/streams.js'
import { allowManyListeners, every } from '../../common/node/event-loop.js'
import { SILENCE_MS } from '../../common/web/framing.js'
import { silent } from '../transport/silence.js'
import { type CallSettings, SLOWEST_BYTES_PER_MS, type TlsOptions } from '../transport/transport.js'
import { openChannel } from './channel.js'

/** Silence is counted in ticks, so that an app that blocks its own thread does not blame the link. */
const TICK_MS = 250
const SILENT_TICKS = SILENCE_MS / TICK_MS
/** A link is checked after 2 s of silence, which leaves 5 s for the answer. */
const QUIET_TICKS = 8
export const PROBE_TIMEOUT_MS = 20_000
/** The next check goes after as many bytes as the link has carried in this long. */
const SPACING_MS = 1000

const CUT_OFF = [status.UNAVAILABLE, status.CANCELLED, status.INTERNAL]

/** Whether a failed check reached the server, whose own refusals carry the request id. */
function hasArrived({ code, metadata }: StatusObject): boolean {
  return !CUT_OFF.includes(code) || metadata.get(REQUEST_ID_HEADER).length > 0
}

/** The call on whose behalf a check is made. The check has its metadata, so that a proxy sends both to one replica. */
interface Watched extends Pick<CallSettings, 'onCheck'> {
  readonly metadata: Metadata
}

export class GrpcLink {
  readonly channel: Client
  private readonly losing = new AbortController()
  /** Aborts when the link is given up for dead. */
  readonly lost: AbortSignal = this.losing.signal
  private readonly sockets = new Set<Socket>()
  /** Cancels each check that is under way. */
  private readonly checks = new Set<() => void>()
  private calls = 0
  private latest!: Watched
  private stopClock?: () => void
  private quietTicks = 0
  private bytesRead = 0
  /** The requests written since the last check. */
  private unchecked = { bytes: 0, confirmations: [] as (() => void)[] }
  private bytesUnconfirmed = 0
  private carried: { at: number; bytes: number }[] = []

  constructor(
    private readonly address: string,
    tls: TlsOptions | undefined,
  ) {
    allowManyListeners(this.lost)
    this.channel = openChannel(address, tls, (socket) => {
      this.sockets.add(socket.once('close', () => this.sockets.delete(socket)))
    })
  }

  /**
   * Monitors the link for a call. Call the returned function when the call ends; monitoring stops once the link has
   * been heard from after that.
   */
  watch(call: Watched): () => void {
    this.latest = call
    this.calls++
    this.stopClock ??= every(TICK_MS, () => this.tick())
    return () => this.calls--
  }

  /** Records a request that is now in the socket. `confirm` is called when it is known to have arrived. */
  wrote(bytes: number, call: Watched, confirm: () => void): void {
    this.unchecked.bytes += bytes
    this.unchecked.confirmations.push(confirm)
    this.bytesUnconfirmed += bytes
    this.carried = this.carried.filter(({ at }) => at > performance.now() - SPACING_MS)
    const spacing = this.carried.reduce((sum, { bytes }) => sum + bytes, 0)
    if (this.unchecked.bytes >= Math.max(CHUNK_BYTES, spacing)) void this.check(call)
  }

  /**
   * Sends a health check. Gives false only if no answer came: a server that is stopping refuses the check, but is
   * alive.
   */
  async check({ metadata, onCheck }: Watched): Promise<boolean> {
    if (this.lost.aborted) return false
    try {
      onCheck?.()
    } catch (error) {
      this.close(error as Error)
      return false
    }
    const { bytes, confirmations } = this.unchecked
    this.unchecked = { bytes: 0, confirmations: [] }
    const failure = await this.askHealth(metadata)
    this.bytesUnconfirmed -= bytes
    if (failure?.code === status.DEADLINE_EXCEEDED) return false
    this.quietTicks = 0
    if (!failure || hasArrived(failure)) {
      this.carried.push({ at: performance.now(), bytes })
      for (const confirm of confirmations) confirm()
    }
    return true
  }

  close(reason?: Error): void {
    this.losing.abort(reason)
    this.stopClock?.()
    for (const cancel of this.checks) cancel()
    this.channel.close()
  }

  private askHealth(metadata: Metadata): Promise<StatusObject | null> {
    const nothing = () => Buffer.alloc(0)
    const deadline = Date.now() + PROBE_TIMEOUT_MS + Math.ceil(this.bytesUnconfirmed / SLOWEST_BYTES_PER_MS)
    return new Promise((resolve) => {
      const cancel = () => call.cancel()
      const call = this.channel.makeUnaryRequest(
        HEALTH_CHECK_PATH,
        nothing,
        nothing,
        {},
        metadata,
        { deadline },
        (error) => {
          this.checks.delete(cancel)
          resolve(error)
        },
      )
      this.checks.add(cancel)
    })
  }

  private tick(): void {
    const before = this.bytesRead
    this.bytesRead = 0
    for (const { bytesRead } of this.sockets) this.bytesRead += bytesRead
    // Any byte counts, since a slow link can take long over one response.
    if (this.bytesRead !== before) this.quietTicks = 0
    else this.quietTicks++

    if (this.quietTicks === 0 && this.calls === 0) {
      this.stopClock?.()
      this.stopClock = undefined
    } else if (this.quietTicks === QUIET_TICKS) {
      void this.check(this.latest)
    } else if (this.quietTicks >= SILENT_TICKS) {
      // grpc-js would go on using the connection, and wait for its calls before closing it.
      this.close(silent(this.address))
      for (const socket of this.sockets) socket.destroy()
    }
  }
}
