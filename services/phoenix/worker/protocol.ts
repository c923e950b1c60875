// What the server and a worker ask of each other. Calls arrive in the order in which they were made.

import { type BirpcReturn, createBirpc } from 'birpc'
import type { KeySpec } from '../../../common/ckks/keys.js'
import { type ErrorCode, messageOf, VeilError } from '../../../common/errors.js'
import type { EvaluatorName } from '../../../engine/evaluators/select.js'
import type { Plan } from '../../../engine/model/model.js'

export interface WorkerSettings {
  readonly threads: number
  /** Steps by which it lowers its own priority. */
  readonly nice: number
}

/** A plan, and what this server runs it on. */
export interface PlacedPlan extends Plan {
  readonly name: string
  readonly evaluator: EvaluatorName
  /** Equal for plans that share a runtime, and with it their callers' loaded keys. */
  readonly runtime: string
}

export interface NamedKey {
  readonly name: string
  readonly spec: KeySpec
}

export interface Job {
  /** An older job has a lower one. */
  readonly id: number
  readonly caller: string
  readonly plan: string
  readonly keys: readonly NamedKey[]
  readonly input: Uint8Array
}

export interface Progress {
  readonly stage: string
  readonly fraction: number
}

export interface WorkerCalls {
  add(plan: PlacedPlan): void
  /** No job is using any of them. */
  withdraw(plans: string[], runtimes: string[]): Promise<void>
  dropKey(name: string): void
  prepare(plan: string, keys: string[]): Promise<void>
  predict(job: Job): Promise<Uint8Array>
  cancel(job: number): void
  ping(): void
}

export interface ServerCalls {
  /** Starts reading these of the job's keys, whose digits `nextDigit` then gives in order. */
  openKeys(job: number, names: string[]): Promise<void>
  nextDigit(job: number): Promise<Uint8Array | undefined>
  /** Gives the client's answer. */
  refresh(job: number, index: number, masked: Uint8Array): Promise<Uint8Array>
  report(job: number, progress: Progress): void
}

/** A structured clone would lose the code, without which a failure counts as the server's own. */
interface Failure {
  readonly code?: ErrorCode
  readonly message: string
  readonly stack?: string
}

function toFailure(error: unknown): Failure {
  const message = messageOf(error)
  return error instanceof VeilError
    ? { code: error.code, message }
    : { message, stack: (error as Error).stack }
}

function fromFailure({ code, message, stack }: Failure): Error {
  return code ? new VeilError(code, message) : Object.assign(new Error(message), { stack })
}

export function connect<Remote extends object, Local extends object>(
  local: Local,
  port: { on(event: 'message', listener: (message: unknown) => void): unknown },
  post: (message: object) => unknown,
): BirpcReturn<Remote, Local> {
  return createBirpc<Remote, Local>(local, {
    post,
    on: (listener) => void port.on('message', listener),
    serialize: (message) => (message.e ? { ...message, e: toFailure(message.e) } : message),
    deserialize: (message) => (message.e ? { ...message, e: fromFailure(message.e) } : message),
    // A call lasts as long as its prediction, which has limits of its own.
    timeout: -1,
  })
}
