import type { KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import { messageOf } from '../../common/errors.js'
import type { EncryptedEvaluator } from '../evaluator.js'
import { type InstructionSet, loadAddon } from './native/addon.js'
import { openNativeEvaluator } from './native/index.js'
import { nativeLoops } from './native/loops.js'
import { ReferenceEvaluator } from './reference/index.js'
import { type Loops, plainLoops } from './simulated/slots.js'
import { openWasmEvaluator } from './wasm/index.js'

export type EvaluatorName = EncryptedEvaluator['name']

export interface ResolvedEvaluator {
  readonly name: EvaluatorName
  readonly instructions?: InstructionSet
  /** One line on why `auto` did not give `native`. */
  readonly fallbackReason?: string
}

/** Builds the add-on if it is needed and missing. Where that fails, `auto` gives `reference` and `native` throws. */
export async function resolveEvaluator(choice: EvaluatorName | 'auto'): Promise<ResolvedEvaluator> {
  if (choice === 'reference' || choice === 'wasm') return { name: choice }
  try {
    return { name: 'native', instructions: (await loadAddon()).instructionSets[0] }
  } catch (error) {
    if (choice === 'native') throw error
    return { name: 'reference', fallbackReason: messageOf(error).split('\n')[0] }
  }
}

/** The evaluator to run a program with these keys on. node-seal knows only keys with one special prime. */
export function evaluatorFor(name: EvaluatorName, keys: readonly KeySpec[]): EvaluatorName {
  return name === 'wasm' && keys.some(({ specialPrimes }) => specialPrimes > 1) ? 'reference' : name
}

/** All but `native` run on the calling thread alone. */
export async function openEvaluator(
  name: EvaluatorName,
  parameters: CkksParameters,
  options?: { threads?: number },
): Promise<EncryptedEvaluator> {
  if (name === 'reference') return new ReferenceEvaluator(parameters)
  return name === 'native' ? openNativeEvaluator(parameters, options) : openWasmEvaluator(parameters)
}

/** What `simulated` runs on where this is the evaluator. */
export async function loopsOf(name: EvaluatorName): Promise<Loops> {
  return name === 'native' ? nativeLoops() : plainLoops
}
