import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { SealInstance } from '../../../common/seal/instance.js'
import { WasmEvaluator } from './evaluator.js'

/** Builds SEAL's tables for every level, which takes half a minute for 25 primes at ring degree 2¹⁵. */
export async function openWasmEvaluator(parameters: CkksParameters): Promise<WasmEvaluator> {
  const seal = await SealInstance.load()
  try {
    return seal.run(() => new WasmEvaluator(seal, parameters))
  } catch (error) {
    seal.close()
    throw error
  }
}
