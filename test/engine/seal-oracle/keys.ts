import { galoisElementOf } from '../../../common/ckks/galois.js'
import type { SwitchingKeySpec } from '../../../common/ckks/keys.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { SealContext } from '../../../common/seal/context.js'
import { writeSwitchingKey } from '../../../common/seal/format.js'
import type {
  CipherText,
  GaloisKeys,
  Pool,
  RelinKeys,
  SealEvaluator,
  SealInstance,
} from '../../../common/seal/instance.js'
import type { EvaluationKey } from '../../../engine/evaluator.js'
import { check } from '../../../engine/evaluators/checks.js'
import { checkKeySpec, readDigits } from '../../../engine/evaluators/reference/wire.js'

/** SEAL takes a key only at its context's full size, so each size of key has a context. */
export interface Chain {
  readonly context: SealContext
  readonly evaluator: SealEvaluator
}

export interface WasmKey extends EvaluationKey {
  readonly handle: RelinKeys | GaloisKeys
  /** Relinearises or rotates, as the key's kind says. */
  apply(source: CipherText, target: CipherText, pool: Pool): void
}

/** The evaluation keys in one node-seal heap. */
export class WasmKeyStore {
  private readonly chains = new Map<number, Chain>()

  constructor(
    private readonly seal: SealInstance,
    private readonly parameters: CkksParameters,
  ) {}

  chain(primeCount: number): Chain {
    const { seal } = this
    let chain = this.chains.get(primeCount)
    if (!chain) {
      const context = new SealContext(seal, this.parameters, primeCount, 'all')
      chain = { context, evaluator: seal.own(seal.library.Evaluator(context.handle)) }
      this.chains.set(primeCount, chain)
    }
    return chain
  }

  add(spec: SwitchingKeySpec, digits: Iterable<Uint8Array>): WasmKey {
    const { seal } = this
    check(spec.specialPrimes === 1, `node-seal has no keys with ${spec.specialPrimes} special primes.`)
    checkKeySpec(this.parameters, spec)
    const { context, evaluator } = this.chain(spec.primes)
    const load = <Handle extends WasmKey['handle']>(create: () => Handle, index: number): Handle => {
      const bytes = writeSwitchingKey(context.keyLevel, index, readDigits(this.parameters, spec, digits))
      return seal.run(() => {
        const handle = seal.own(create())
        handle.loadArray(context.handle, bytes)
        return handle
      })
    }
    let key: WasmKey
    if (spec.kind === 'relinearization') {
      const handle = load(seal.library.RelinKeys, 0)
      key = {
        spec,
        handle,
        apply: (source, target, pool) => evaluator.relinearize(source, handle, target, pool),
      }
    } else {
      const element = galoisElementOf(this.parameters.ringDegree, spec)
      const handle = load(seal.library.GaloisKeys, (element - 1) / 2)
      key = {
        spec,
        handle,
        apply: (source, target, pool) => evaluator.applyGalois(source, element, handle, target, pool),
      }
    }
    return key
  }

  release(key: WasmKey): void {
    this.seal.free(key.handle)
  }
}
