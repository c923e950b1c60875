// What metrics and traces learn of a call. They get no message, and no header but the trace's own.

import type { Metadata } from '@grpc/grpc-js'
import type { Logger } from 'pino'

/**
 * Facts about a call. They hold only what the server has checked or counted itself, since some become metric labels.
 */
export interface CallFacts {
  caller?: string
  model?: string
  version?: string
  plan?: string
  /** How many inputs were answered, which is what a budget is charged. */
  inputs?: number
  /** The same by NAME@VERSION, for a CSPS stream that named several. */
  inputsByModel?: Record<string, number>
  /** The bytes of the ciphertexts or tensors that were received, and below it of those that were sent. */
  bytesIn?: number
  bytesOut?: number
  frames?: number
  failedFrames?: number
  /** Whether the caller's keys had to be read from the store. */
  loadedKeys?: boolean
  /** The flag of the limit that refused the call. */
  limit?: string
}

/** Times are `performance.now()`. */
export interface TimedStage {
  readonly name: string
  readonly start: number
  readonly end: number
}

export interface CallOutcome {
  readonly code: string
  readonly ms: number
  readonly facts: CallFacts
  readonly stages: readonly TimedStage[]
}

export interface CallObserver {
  /** Called when a call starts. Gives the function to call when it ends. */
  begin(call: {
    method: string
    requestId: string
    metadata: Metadata
    log: Logger
  }): (outcome: CallOutcome) => void
  close(): Promise<void>
}
