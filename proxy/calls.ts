// What every call goes through on either port, before its body is read: the guards, the limit on calls, and the log.

import type { Logger } from 'pino'
import { VeilError } from '../common/errors.js'
import { BusyError } from '../common/grpc/status.js'
import { abortError } from '../common/waiting.js'
import type { AccessGuard, Peer } from './guards.js'

const RETRY_AFTER_MS = 1000

/** The protocol's operations, under their gRPC names. */
export type Operation =
  | 'ServerLive'
  | 'ServerReady'
  | 'ServerMetadata'
  | 'ModelReady'
  | 'ModelMetadata'
  | 'ModelConfig'
  | 'ModelInfer'

export interface ProxyCall {
  /** Aborts when the caller leaves. */
  readonly signal: AbortSignal
  /** What the log says of a request. It never holds the caller's own text, or anything that depends on a value. */
  readonly facts: { model?: string; version?: string; rows?: number }
}

export interface Arrival extends Peer {
  readonly protocol: 'http' | 'grpc'
  /** Absent for a path that the protocol does not have. */
  readonly operation?: Operation
  readonly signal: AbortSignal
}

export class ProxyCalls {
  private inferences = 0

  constructor(
    private readonly guard: AccessGuard,
    private readonly maxInferences: number,
    private readonly log: Logger,
  ) {}

  /** Checks a call, handles it and logs its outcome. Any error that is not a VeilError becomes INTERNAL. */
  async run<Reply>(arrival: Arrival, handle: (call: ProxyCall) => Promise<Reply>): Promise<Reply> {
    const { protocol, operation, signal } = arrival
    const call: ProxyCall = { signal, facts: {} }
    const started = performance.now()
    const line = (code: string) => ({
      protocol,
      operation,
      ...call.facts,
      code,
      ms: Math.round(performance.now() - started),
    })
    try {
      this.guard.checkSource(arrival)
      // An orchestrator's probe has no token, and learns only that the port is open.
      if (operation !== 'ServerLive') this.guard.checkToken(arrival)
      const isInference = operation === 'ModelInfer'
      const reply = await (isInference ? this.admit(() => handle(call)) : handle(call))
      this.log[isInference ? 'info' : 'debug'](line('OK'), 'call')
      return reply
    } catch (thrown) {
      const error = signal.aborted ? abortError(signal) : thrown
      if (error instanceof VeilError) {
        this.log.warn({ ...line(error.code), requestId: error.requestId }, 'call')
        throw error
      }
      this.log.error({ ...line('INTERNAL'), ...whereThrown(error) }, 'call')
      throw new VeilError('INTERNAL', 'The proxy failed. Its log says where.')
    }
  }

  /** Limits the inferences in progress, since each holds its request and its results in memory. */
  private async admit<Reply>(handle: () => Promise<Reply>): Promise<Reply> {
    if (this.inferences >= this.maxInferences)
      throw new BusyError(
        `The proxy has its limit of ${this.maxInferences} requests in progress.`,
        RETRY_AFTER_MS,
      )
    this.inferences++
    try {
      return await handle()
    } finally {
      this.inferences--
    }
  }
}

/** An error's name and stack for the log. Its message is left out, since a library may quote an input there. */
function whereThrown(error: unknown): { error?: string; stack?: string } {
  if (!(error instanceof Error)) return {}
  const { name, message, stack = '' } = error
  return { error: name, stack: stack.split('\n').slice(message.split('\n').length).join('\n') }
}
