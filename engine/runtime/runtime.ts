import type { KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { EncryptedEvaluator } from '../evaluator.js'
import { type EvaluatorName, openEvaluator } from '../evaluators/select.js'
import type { Plan } from '../model/model.js'
import { WeightCache } from '../program/weight-cache.js'
import { EncryptionKeys } from './encryption-key.js'
import { type LoadedKey, Predictor } from './predictor.js'
import { Zeros } from './zeros.js'

export type { LoadedKey, Prediction, Predictor } from './predictor.js'

/** An encrypted evaluator, with the keys and plans that are loaded into it. Plans with equal parameters share one. */
export class Runtime {
  /** Opened only for a plan that refreshes. */
  private encryptionKeys?: Promise<EncryptionKeys>

  private readonly zeros: Zeros

  private constructor(private readonly evaluator: EncryptedEvaluator) {
    this.zeros = new Zeros(evaluator)
  }

  static async open(
    name: EvaluatorName,
    parameters: CkksParameters,
    options?: { threads?: number },
  ): Promise<Runtime> {
    return new Runtime(await openEvaluator(name, parameters, options))
  }

  async loadKey(spec: KeySpec, digits: Iterable<Uint8Array>): Promise<LoadedKey> {
    const { evaluator } = this
    if (spec.kind !== 'encryption') {
      const key = evaluator.importKey(spec, digits)
      return { spec, key, release: () => evaluator.release(key) }
    }
    const [digit] = digits
    this.encryptionKeys ??= EncryptionKeys.open(evaluator.name, evaluator.parameters)
    const key = (await this.encryptionKeys).load(digit)
    return { spec, key, release: key.release }
  }

  /** Readies a plan to run. Plans that are given one `cache`, in any runtimes, share its limit. */
  load(plan: Plan, cache = new WeightCache()): Predictor {
    return new Predictor(this.evaluator, plan, cache, this.zeros)
  }

  /** Gives back the memory that is kept ready for ciphertexts. The next prediction asks for it again. */
  trim(): void {
    this.evaluator.trim?.()
  }

  /** Frees all that was loaded, released or not. */
  close(): void {
    this.evaluator.close()
    // A failure to open was reported to whoever loaded a key.
    this.encryptionKeys?.then(
      (keys) => keys.close(),
      () => {},
    )
  }
}
