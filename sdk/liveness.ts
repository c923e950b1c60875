// Finds a server that vanished or froze in the middle of a call, by asking for its health when the call is quiet.
//
// gRPC's keepalive pings cannot do this. On a slow link a ping waits behind the data before it, and times out. And
// once a server has said that it is stopping, Node fails every ping, so grpc-js drops the calls that were to finish.

import { type Client, type Metadata, status } from '@grpc/grpc-js'

const QUIET_MS = 30_000
const PROBE_TIMEOUT_MS = 20_000
export const SILENCE_SECONDS = (QUIET_MS + PROBE_TIMEOUT_MS) / 1000
/** 16 KB/s, the least that a server accepts. */
const SLOWEST_BYTES_PER_MS = 16

/** Only silence counts against a server. One that is stopping refuses the probe, and still finishes its calls. */
export function ignoresProbe(channel: Client, metadata: Metadata): Promise<boolean> {
  const nothing = () => Buffer.alloc(0)
  const limit = { deadline: Date.now() + PROBE_TIMEOUT_MS }
  return new Promise((resolve) => {
    channel.makeUnaryRequest('/grpc.health.v1.Health/Check', nothing, nothing, {}, metadata, limit, (error) =>
      resolve(error?.code === status.DEADLINE_EXCEEDED),
    )
  })
}

/** Watches one call. */
export class Watchdog {
  private readonly timer = setTimeout(() => this.check(), QUIET_MS).unref()
  private deliveredBy = 0
  private responses = 0
  private isStopped = false

  constructor(
    private readonly isServerSilent: () => Promise<boolean>,
    private readonly onLost: () => void,
  ) {}

  /** How long the slowest link would still need for what the call has sent since its last response. */
  get backlogMs(): number {
    return Math.max(0, this.deliveredBy - performance.now())
  }

  sent(bytes: number): void {
    this.deliveredBy = performance.now() + this.backlogMs + bytes / SLOWEST_BYTES_PER_MS
  }

  heard(): void {
    this.deliveredBy = 0
    this.responses++
    this.timer.refresh()
  }

  stop(): void {
    this.isStopped = true
    clearTimeout(this.timer)
  }

  private async check(): Promise<void> {
    const before = this.responses
    const isSilent = await this.isServerSilent()
    if (this.isStopped) return
    if (isSilent && this.responses === before) this.onLost()
    else this.timer.refresh()
  }
}
