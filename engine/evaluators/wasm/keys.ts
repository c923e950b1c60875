import { galoisElement } from '../../../common/ckks/galois.js'
import type { SwitchingKeySpec } from '../../../common/ckks/keys.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { VeilError } from '../../../common/errors.js'
import { SealContext } from '../../../common/seal/context.js'
import { writeSwitchingKey } from '../../../common/seal/format.js'
import {
  type CipherText,
  type GaloisKeys,
  HEAP_BYTES,
  type Pool,
  type RelinKeys,
  type SealEvaluator,
  type SealInstance,
} from '../../../common/seal/instance.js'
import type { EvaluationKey } from '../../evaluator.js'
import { loadedKeyBytes } from '../key-memory.js'
import { check } from '../reference/checks.js'
import { checkKeySpec, readDigits } from '../reference/wire.js'

/** What the tables, the loading of a key and a circuit's ciphertexts leave of the heap: one caller's keys, at full size. */
const MAX_KEY_BYTES = HEAP_BYTES * 0.55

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
  private readonly keys = new Set<WasmKey>()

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
    this.assertRoom(spec)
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
      const element = galoisElement(this.parameters.ringDegree, spec.step)
      const handle = load(seal.library.GaloisKeys, (element - 1) / 2)
      key = {
        spec,
        handle,
        apply: (source, target, pool) => evaluator.applyGalois(source, element, handle, target, pool),
      }
    }
    this.keys.add(key)
    return key
  }

  release(key: WasmKey): void {
    this.keys.delete(key)
    this.seal.free(key.handle)
  }

  /** node-seal does not recover from a full heap, so a key that would fill it is refused beforehand. */
  private assertRoom(spec: SwitchingKeySpec): void {
    const heapBytes = (key: SwitchingKeySpec): number => loadedKeyBytes('wasm', this.parameters, key)
    const needed = [...this.keys].reduce((bytes, key) => bytes + heapBytes(key.spec), heapBytes(spec))
    if (needed > MAX_KEY_BYTES) {
      const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`
      throw new VeilError(
        'RESOURCE_EXHAUSTED',
        `The keys would take ${megabytes(needed)} of node-seal's heap, where the limit is ${megabytes(MAX_KEY_BYTES)}. ` +
          'The native evaluator has no such limit.',
      )
    }
  }
}
