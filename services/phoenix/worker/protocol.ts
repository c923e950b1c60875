// What the server and a worker ask of each other. Calls arrive in the order in which they were made.

import type { KeySpec } from '../../../common/ckks/keys.js'
import type { EvaluatorName } from '../../../engine/evaluators/select.js'
import type { Plan } from '../../../engine/model/model.js'

export interface WorkerSettings {
  readonly threads: number
  /** The steps by which the worker lowers its own priority. */
  readonly nice: number
  /** The limit on the encoded weights of all its plans. */
  readonly weightCacheBytes: number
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
  /** An older job has a lower id. */
  readonly id: number
  readonly caller: string
  readonly plan: string
  readonly keys: readonly NamedKey[]
}

export interface Progress {
  readonly stage: string
  readonly fraction: number
}

export interface WorkerCalls {
  add(plan: PlacedPlan): void
  /** Closes these plans and runtimes. The server calls it only once no job is using them. */
  withdraw(plans: string[], runtimes: string[]): Promise<void>
  dropKey(name: string): void
  prepare(plan: string): Promise<void>
  /** Loads the job's keys and encodes its plan's weights, so that a prediction will find both. */
  preload(job: Job): Promise<void>
  /** Runs a prediction. Only the first `inputs` rows of the result can be read. */
  predict(job: Job, input: Uint8Array, inputs: number): Promise<Uint8Array>
  cancel(job: number): void
  ping(): void
}

export interface ServerCalls {
  /** Starts reading these of the job's keys, whose digits `nextDigit` then gives in order. */
  openKeys(job: number, names: string[]): Promise<void>
  nextDigit(job: number): Promise<Uint8Array | undefined>
  /** Sends a masked ciphertext to the client, and resolves with its answer. */
  refresh(job: number, index: number, masked: Uint8Array): Promise<Uint8Array>
  report(job: number, progress: Progress): void
}
