// What metrics and traces learn of a call. They get no message, and no header but the trace's own.

import type { Metadata } from '@grpc/grpc-js'
import type { Logger } from 'pino'

/** Only what the server has checked or counted itself, since some of it becomes metric labels. */
export interface CallFacts {
  caller?: string
  model?: string
  version?: string
  plan?: string
  /** Those that were answered, which is what a budget is charged. */
  inputs?: number
  /** The same by NAME@VERSION, for a CSPS stream that named several. */
  inputsByModel?: Record<string, number>
  /** Of the ciphertexts or tensors that were received and sent. */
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
export interface Stage {
  readonly name: string
  readonly start: number
  readonly end: number
}

export interface CallOutcome {
  readonly code: string
  readonly ms: number
  readonly facts: CallFacts
  readonly stages: readonly Stage[]
}

export interface Observer {
  /** Gives the function that hears how the call ended. */
  begin(call: {
    method: string
    requestId: string
    metadata: Metadata
    log: Logger
  }): (outcome: CallOutcome) => void
  close(): Promise<void>
}
