import type { CompiledModel } from '../../compiler/store/model.js'
import type { Contender } from './contender.js'

/** What is measured for one model. */
export interface Subject {
  readonly model: CompiledModel
  readonly contenders: readonly Contender[]
  readonly inputs: readonly Float32Array[]
  /** The inputs for scoring in bulk. */
  readonly rows: readonly Float32Array[]
  /** How many times to time a start with no keys. */
  readonly starts: number
  readonly callers: readonly string[]
}

/** Gives rows by their headings, with a cell for each contender. It may leave its processes running. */
export type Part = (subject: Subject) => Promise<Record<string, string[]>>
