// The Evaluator on node-seal, for keys with one special prime: an oracle that shares no arithmetic with the others.

import type { SwitchingKeySpec } from '../../../common/ckks/keys.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { packRows } from '../../../common/ckks/residues.js'
import type { FreshShape } from '../../../common/ckks/sizes.js'
import { readCiphertext, UNIT_SCALE, writeCiphertext } from '../../../common/seal/format.js'
import type { CipherText, Pool, SealEvaluator, SealInstance } from '../../../common/seal/instance.js'
import { type Ciphertext, coefficientsOfI, type EncryptedEvaluator } from '../../../engine/evaluator.js'
import { checkKeys } from '../../../engine/evaluators/checks.js'
import { readComputed, readFresh, rowPrimes } from '../../../engine/evaluators/reference/wire.js'
import { type Chain, type WasmKey, WasmKeyStore } from './keys.js'
import { PlaintextStore, type WasmPlaintext } from './plaintexts.js'

interface WasmCiphertext extends Ciphertext {
  readonly handle: CipherText
}

export class WasmEvaluator implements Omit<EncryptedEvaluator, 'name'> {
  private readonly keys: WasmKeyStore
  private readonly plaintexts: PlaintextStore
  private readonly context: Chain['context']
  private readonly evaluator: SealEvaluator

  constructor(
    private readonly seal: SealInstance,
    readonly parameters: CkksParameters,
  ) {
    this.keys = new WasmKeyStore(seal, parameters)
    const chain = this.keys.chain(parameters.primes.length)
    this.context = chain.context
    this.evaluator = chain.evaluator
    this.plaintexts = new PlaintextStore(seal, parameters, chain)
  }

  importKey(spec: SwitchingKeySpec, digits: Iterable<Uint8Array>): WasmKey {
    return this.keys.add(spec, digits)
  }

  importFresh(bytes: Uint8Array, shape: FreshShape): WasmCiphertext {
    const { residues, seed } = readFresh(this.parameters, bytes, shape)
    // SEAL expands a seed over as many rows as c₀ has.
    const padded = new Uint32Array(shape.seedPrimes * this.parameters.ringDegree)
    padded.set(residues)
    const whole = this.load(shape.seedPrimes, padded, seed)
    try {
      return this.dropTo(whole, shape.primes)
    } finally {
      this.release(whole)
    }
  }

  importCiphertext(bytes: Uint8Array, primes: number): WasmCiphertext {
    return this.load(primes, readComputed(this.parameters, bytes, primes))
  }

  exportCiphertext({ handle, primes, size }: WasmCiphertext): Uint8Array {
    const { parameters } = this
    return packRows(
      this.seal.save(handle, readCiphertext),
      parameters.ringDegree,
      rowPrimes(parameters, primes, size),
    )
  }

  encodeCoefficients(coefficients: BigInt64Array, primes: number): WasmPlaintext {
    return this.plaintexts.encodeCoefficients(coefficients, primes)
  }

  encodeI(primes: number): WasmPlaintext {
    return this.encodeCoefficients(coefficientsOfI(this.parameters), primes)
  }

  encode(values: Float64Array, scale: number, primes: number): WasmPlaintext {
    return this.plaintexts.encode(values, scale, primes)
  }

  add(left: WasmCiphertext, right: WasmCiphertext): WasmCiphertext {
    return this.compute((target) => this.evaluator.add(left.handle, right.handle, target))
  }

  addPlain({ handle }: WasmCiphertext, plaintext: WasmPlaintext): WasmCiphertext {
    return this.compute((target, pool) =>
      this.plaintexts.use(plaintext, (term) => this.evaluator.addPlain(handle, term, target, pool)),
    )
  }

  addInteger(ciphertext: WasmCiphertext, integer: bigint): WasmCiphertext {
    return this.addPlain(ciphertext, this.plaintexts.constant(integer, ciphertext.primes))
  }

  multiplyInteger(ciphertext: WasmCiphertext, integer: bigint): WasmCiphertext {
    return this.multiplyPlainSum([ciphertext], [this.plaintexts.constant(integer, ciphertext.primes)])
  }

  multiplyPlainSum(
    ciphertexts: readonly WasmCiphertext[],
    plaintexts: readonly WasmPlaintext[],
  ): WasmCiphertext {
    const { seal, evaluator } = this
    return this.compute((sum, pool) =>
      seal.borrow(seal.library.CipherText({ pool }), (product) => {
        for (const [index, { handle }] of ciphertexts.entries()) {
          const target = index === 0 ? sum : product
          this.plaintexts.use(plaintexts[index], (factor) =>
            evaluator.multiplyPlain(handle, factor, target, pool),
          )
          if (index > 0) evaluator.add(sum, product, sum)
        }
      }),
    )
  }

  multiply(left: WasmCiphertext, right: WasmCiphertext): WasmCiphertext {
    return this.compute((target, pool) =>
      left === right
        ? this.evaluator.square(left.handle, target, pool)
        : this.evaluator.multiply(left.handle, right.handle, target, pool),
    )
  }

  relinearize(ciphertext: WasmCiphertext, key: WasmKey): WasmCiphertext {
    checkKeys(ciphertext, 'relinearization', [key])
    return this.compute((target, pool) => key.apply(ciphertext.handle, target, pool))
  }

  rotate(ciphertext: WasmCiphertext, keys: readonly WasmKey[]): WasmCiphertext[] {
    checkKeys(ciphertext, 'rotation', keys)
    return keys.map((key) => this.compute((target, pool) => key.apply(ciphertext.handle, target, pool)))
  }

  rescale({ handle }: WasmCiphertext): WasmCiphertext {
    return this.compute((target, pool) => {
      this.evaluator.rescaleToNext(handle, target, pool)
      target.setScale(UNIT_SCALE)
    })
  }

  dropTo({ handle }: WasmCiphertext, primes: number): WasmCiphertext {
    return this.compute((target, pool) =>
      this.context.withLevelId(primes, (id) => this.evaluator.cipherModSwitchTo(handle, id, target, pool)),
    )
  }

  release(value: WasmCiphertext | WasmPlaintext | WasmKey): void {
    if ('spec' in value) this.keys.release(value)
    else if ('handle' in value) this.seal.free(value.handle)
  }

  close(): void {
    this.seal.close()
  }

  private load(primes: number, residues: Uint32Array, seed?: Uint8Array): WasmCiphertext {
    const rebuilt = writeCiphertext(this.context.level(primes), residues, seed)
    return this.compute((target) => target.loadArray(this.context.handle, rebuilt))
  }

  /** Runs an operation into a new ciphertext. The result and the temporaries have a pool each, freed with them. */
  private compute(operation: (target: CipherText, scratch: Pool) => unknown): WasmCiphertext {
    const { seal } = this
    const handle = seal.withPool((pool) => seal.own(seal.library.CipherText({ pool })))
    try {
      return seal.withPool((scratch) => {
        operation(handle, scratch)
        return { handle, primes: handle.coeffModulusSize, size: handle.size as Ciphertext['size'] }
      })
    } catch (error) {
      seal.free(handle)
      throw error
    }
  }
}
