// What the server's main process hands to a worker for one prediction.

import { keyName } from '../../common/ckks/keys.js'
import { keyMemoryBytes } from '../../engine/evaluators/key-memory.js'
import type { EvaluatorName } from '../../engine/evaluators/select.js'
import { sum } from '../../engine/math/vectors.js'
import type { Plan } from '../../engine/model/model.js'
import type { Program } from '../../engine/program/program.js'
import type { StoredKey } from '../key-exchange/stored-keys.js'
import { fullName } from '../models/registry.js'
import type { NamedKey, PlacedPlan, Progress } from './worker/protocol.js'

export interface PredictionKey extends StoredKey, NamedKey {
  readonly loadedBytes: number
}

/** What a running prediction asks of its call. */
export interface PredictionClient {
  /** Reads the digits of the keys that the worker lacks. */
  readDigits(keys: readonly StoredKey[]): AsyncIterator<Uint8Array, void>
  /** Sends a masked ciphertext to the client, and gives the client's fresh encryption of it. */
  refresh(index: number, masked: Uint8Array): Promise<Uint8Array>
  report(progress: Progress): void
}

/** Some of a plan's keys, to be loaded before a prediction asks for them. */
export interface Preload {
  readonly caller: string
  readonly plan: PlacedPlan
  readonly keys: readonly PredictionKey[]
  readonly client: Pick<PredictionClient, 'readDigits'> & Partial<PredictionClient>
}

export interface Prediction extends Preload {
  readonly input: Uint8Array
  /** How many of its rows are to be answered. */
  readonly inputs: number
  readonly client: PredictionClient
}

export function placePlan({ bulk, ...plan }: Plan, evaluator: EvaluatorName): PlacedPlan {
  const { keys, ...parameters } = plan.description.encryption
  const name = `${fullName(plan)} ${plan.description.plan} ${plan.description.upload.rows}`
  return { ...plan, name, evaluator, runtime: JSON.stringify([evaluator, parameters]) }
}

/** About what an instruction takes as an object, with what the executor derives from it. */
const INSTRUCTION_BYTES = 500
const programSizes = new WeakMap<Program, number>()

/** The memory that a plan takes in a worker before any weight is encoded. */
export function programBytes({ program }: Pick<Plan, 'program'>): number {
  if (!programSizes.has(program)) {
    const arrays = new Set(arraysIn([program.constants, program.noise, program.smoothing]))
    const bytes = sum(Array.from(arrays, ({ byteLength }) => byteLength))
    programSizes.set(program, bytes + INSTRUCTION_BYTES * program.instructions.length)
  }
  return programSizes.get(program) as number
}

function arraysIn(data: unknown): ArrayBufferView[] {
  if (ArrayBuffer.isView(data)) return [data]
  return typeof data === 'object' && data !== null ? Object.values(data).flatMap(arraysIn) : []
}

/** Names keys for the workers' cache. A name has no model in it, so a caller's models share each loaded key. */
export function nameKeys(
  { evaluator, description }: PlacedPlan,
  keys: readonly StoredKey[],
): PredictionKey[] {
  return keys.map((key) => ({
    ...key,
    name: `${evaluator} ${key.keySet.id} ${keyName(key.spec)} ${key.keySet.caller}`,
    loadedBytes: keyMemoryBytes(description.encryption, key.spec),
  }))
}

export function loadedBytesOf(keys: Iterable<{ loadedBytes: number }>): number {
  return sum(Array.from(keys, ({ loadedBytes }) => loadedBytes))
}
