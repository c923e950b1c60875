import type { CkksParameters } from '../ckks/parameters.js'
import { VeilError } from '../errors.js'
import type { Level } from './format.js'
import type { Context, SealInstance } from './instance.js'

/**
 * A SEAL context over the first `primeCount` primes and the special one. A level's id depends only on its own primes,
 * so ciphertexts pass freely between contexts of different sizes. Building one takes about 80 ms for each prime of each
 * level at ring degree 2¹⁵, so the client builds only the `top` level.
 */
export class SealContext {
  readonly handle: Context
  /** The primes of a key's rows. */
  readonly keyPrimes: readonly number[]
  readonly keyLevel: Level

  constructor(
    private readonly seal: SealInstance,
    private readonly parameters: CkksParameters,
    primeCount: number,
    levels: 'top' | 'all',
  ) {
    if (!Number.isInteger(primeCount) || primeCount < 0 || primeCount > parameters.primes.length) {
      const limit = parameters.primes.length
      throw new VeilError(
        'INVALID_ARGUMENT',
        `${primeCount} primes are asked for, of the ${limit} there are.`,
      )
    }
    this.keyPrimes = [...parameters.primes.slice(0, primeCount), parameters.specialPrime]
    this.keyLevel = this.levelOf(this.keyPrimes)
    // `assertSecure` is the check of security, and is stricter than SEAL's.
    this.handle = this.withParameters(this.keyPrimes, (sealParameters) =>
      seal.own(seal.library.Context(sealParameters, levels === 'all', seal.library.SecurityLevel.none)),
    )
  }

  /** A context whose keys have exactly these primes. Its ciphertexts lack the last, unless it is the only one. */
  static over(seal: SealInstance, ringDegree: number, keyPrimes: readonly number[]): SealContext {
    const primes = keyPrimes.slice(0, -1)
    const specialPrime = keyPrimes[primes.length]
    return new SealContext(seal, { ringDegree, primes, specialPrime }, primes.length, 'top')
  }

  level(primeCount: number): Level {
    return this.levelOf(this.parameters.primes.slice(0, primeCount))
  }

  /** Lends a level's id in the form that node-seal's evaluator takes. */
  withLevelId<Result>(primeCount: number, use: (id: Context['firstParmsId']) => Result): Result {
    return this.withId(this.parameters.primes.slice(0, primeCount), use)
  }

  private levelOf(primes: readonly number[]): Level {
    return {
      id: this.withId(primes, (id) => id.values),
      ringDegree: this.parameters.ringDegree,
      rows: primes.length,
    }
  }

  private withId<Result>(primes: readonly number[], use: (id: Context['firstParmsId']) => Result): Result {
    return this.withParameters(primes, ({ parmsId }) => this.seal.borrow(parmsId, use))
  }

  private withParameters<Result>(
    primes: readonly number[],
    use: (parameters: SealParameters) => Result,
  ): Result {
    const { seal } = this
    const { EncryptionParameters, Modulus, SchemeType, Vector } = seal.library
    return seal.run(() =>
      seal.borrow(EncryptionParameters(SchemeType.ckks), (sealParameters) => {
        sealParameters.setPolyModulusDegree(this.parameters.ringDegree)
        seal.borrow(Vector(), (moduli) => {
          moduli.from(new BigUint64Array(0), 'Modulus')
          for (const prime of primes) {
            seal.borrow(Modulus(BigInt(prime)), (modulus) => moduli.instance.push_back(modulus.instance))
          }
          sealParameters.setCoeffModulus(moduli)
        })
        return use(sealParameters)
      }),
    )
  }
}

type SealParameters = ReturnType<SealInstance['library']['EncryptionParameters']>
