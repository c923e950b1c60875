import { Ntt } from '../../../common/ckks/ntt.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import type { SeededCiphertext } from '../../../common/ckks/residues.js'
import { SealContext } from '../../../common/seal/context.js'
import { readSeeded, writePlaintext } from '../../../common/seal/format.js'
import { type KeyGenerator, SealInstance, type SecretKey } from '../../../common/seal/instance.js'
import { parseSecretKey } from './secret-key.js'

export function cached<Key, Value>(cache: Map<Key, Value>, key: Key, make: () => Value): Value {
  const value = cache.get(key) ?? make()
  cache.set(key, value)
  return value
}

/** A stored key, opened in a node-seal instance of its own. Tables are slow to build, so each waits until needed. */
export class Secret {
  private readonly transforms = new Map<number, Ntt>()
  private readonly rows = new Map<number, Uint32Array>()
  private readonly generators = new Map<string, KeyGenerator>()

  private constructor(
    readonly seal: SealInstance,
    readonly parameters: CkksParameters,
    private readonly coefficients: Int8Array,
  ) {}

  static async open(parameters: CkksParameters, stored: Uint8Array): Promise<Secret> {
    const coefficients = parseSecretKey(parameters, stored)
    try {
      return new Secret(await SealInstance.load(), parameters, coefficients)
    } catch (error) {
      coefficients.fill(0)
      throw error
    }
  }

  transform(prime: number): Ntt {
    return cached(this.transforms, prime, () => new Ntt(this.parameters.ringDegree, prime))
  }

  /** The key's residues, in NTT form. */
  row(prime: number): Uint32Array {
    return cached(this.rows, prime, () => {
      const { coefficients } = this
      const row = new Uint32Array(coefficients.length)
      for (let term = 0; term < row.length; term++) {
        row[term] = coefficients[term] + ((coefficients[term] >> 31) & prime)
      }
      this.transform(prime).forward(row)
      return row
    })
  }

  /** A fresh encryption of zero with a row for each of these primes. A seeded public key is just that. */
  encryptZero(primes: readonly number[]): SeededCiphertext {
    const { seal } = this
    return seal.run(() => {
      const generator = cached(this.generators, primes.join(), () =>
        this.withKey(primes, ({ handle }, key) => seal.own(seal.library.KeyGenerator(handle, key))),
      )
      return seal.borrow(generator.createPublicKeySerializable(), (zero) => seal.save(zero, readSeeded))
    })
  }

  /** Builds a context whose keys have these primes, and lends the key in that form. */
  withKey<Result>(primes: readonly number[], use: (context: SealContext, key: SecretKey) => Result): Result {
    const { seal } = this
    const { ringDegree } = this.parameters
    const context = SealContext.over(seal, ringDegree, primes)
    const residues = new Uint32Array(primes.length * ringDegree)
    for (const [index, prime] of primes.entries()) residues.set(this.row(prime), index * ringDegree)
    const bytes = writePlaintext(context.keyLevel, residues)
    try {
      return seal.borrow(seal.library.SecretKey(), (key) => {
        key.loadArray(context.handle, bytes)
        return use(context, key)
      })
    } finally {
      residues.fill(0)
      bytes.fill(0)
    }
  }

  wipe(): void {
    for (const copy of [this.coefficients, ...this.rows.values()]) copy.fill(0)
    this.seal.wipe()
  }
}
