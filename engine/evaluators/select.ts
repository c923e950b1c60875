import type { CkksParameters } from '../../common/ckks/parameters.js'
import { messageOf } from '../../common/errors.js'
import type { EncryptedEvaluator } from '../evaluator.js'
import { type InstructionSet, loadAddon } from './native/addon.js'
import { openNativeEvaluator } from './native/index.js'
import { nativeLoops } from './native/loops.js'
import { ReferenceEvaluator } from './reference/index.js'
import { type Loops, plainLoops } from './simulated/slots.js'

export type EvaluatorName = EncryptedEvaluator['name']

export interface ResolvedEvaluator {
  readonly name: EvaluatorName
  readonly instructions?: InstructionSet
  /** One line on why `auto` did not give `native`. */
  readonly fallbackReason?: string
}

/** Builds the add-on if it is needed and missing. Where that fails, `auto` gives `reference` and `native` throws. */
export async function resolveEvaluator(choice: EvaluatorName | 'auto'): Promise<ResolvedEvaluator> {
  if (choice === 'reference') return { name: choice }
  try {
    return { name: 'native', instructions: (await loadAddon()).instructionSets[0] }
  } catch (error) {
    if (choice === 'native') throw error
    return { name: 'reference', fallbackReason: messageOf(error).split('\n')[0] }
  }
}

/** `threads` is for `native`: `reference` runs on the calling thread alone. */
export async function openEvaluator(
  name: EvaluatorName,
  parameters: CkksParameters,
  options?: { threads?: number },
): Promise<EncryptedEvaluator> {
  return name === 'native' ? openNativeEvaluator(parameters, options) : new ReferenceEvaluator(parameters)
}

/** The inner loops for `simulated`: the add-on's for `native`, and otherwise those in TypeScript. */
export async function loopsOf(name: EvaluatorName): Promise<Loops> {
  return name === 'native' ? nativeLoops() : plainLoops
}
