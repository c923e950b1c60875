// Key switching with several primes to a digit (Han and Ki, CT-RSA 2020). `common/ckks/keys.ts` says what a key is.
// With one special prime this is SEAL's key switch, whose digits are not centred.

import { digitsOf } from '../../../common/ckks/keys.js'
import { convert, divide, multiplyBy } from './conversion.js'
import { type Basis, type Polynomial, permute, sum, sumOfProducts } from './polynomial.js'

/** A key's two polynomials for each digit, indexed as `[polynomial][digit]`. */
export type SwitchingKey = readonly (readonly Polynomial[])[]

export interface RotationKey {
  readonly key: SwitchingKey
  /** The rotation's permutation of NTT residues, from `galoisPermutation`. */
  readonly sources: Uint32Array
}

/**
 * Switches keys for a ciphertext at the primes `own`, with keys whose special primes are `special`. No result is
 * divided yet.
 */
export class KeySwitch {
  private readonly extended: Basis
  private readonly centred: boolean

  constructor(
    private readonly own: Basis,
    private readonly special: Basis,
  ) {
    this.extended = [...own, ...special]
    this.centred = special.length > 1
  }

  relinearize([c0, c1, c2]: readonly Polynomial[], key: SwitchingKey): Polynomial[] {
    return this.add(this.applyKey(this.decompose(c2), key), [c0, c1])
  }

  rotate([c0, undivided]: readonly Polynomial[], keys: readonly RotationKey[]): Polynomial[][] {
    const c1 = this.isDivided(undivided) ? undivided : divide(undivided, this.own, this.special)
    // Centred digits commute with rotation, so one decomposition serves every key.
    const shared = this.centred ? this.decompose(c1) : undefined
    return keys.map(({ key, sources }) => {
      const digits = shared?.map((digit) => permute(digit, sources)) ?? this.decompose(permute(c1, sources))
      return this.add(this.applyKey(digits, key), [permute(c0, sources)])
    })
  }

  /** Adds `addends[i]`, which may be divided or not, to polynomial i. Later polynomials are left as they are. */
  add(undivided: readonly Polynomial[], addends: readonly Polynomial[]): Polynomial[] {
    return undivided.map((polynomial, index) => {
      const addend = addends.at(index)
      if (!addend) return polynomial
      return sum(
        this.extended,
        polynomial,
        this.isDivided(addend) ? multiplyBy(addend, this.own, this.special) : addend,
      )
    })
  }

  divide(undivided: readonly Polynomial[]): Polynomial[] {
    return undivided.map((polynomial) => divide(polynomial, this.own, this.special))
  }

  private isDivided(polynomial: Polynomial): boolean {
    return polynomial.length === this.own.length
  }

  private decompose(polynomial: Polynomial): Polynomial[] {
    return digitsOf({ primes: this.own.length, specialPrimes: this.special.length }).map(({ start, end }) =>
      convert(polynomial.slice(start, end), this.own.slice(start, end), this.extended, this.centred),
    )
  }

  private applyKey(digits: readonly Polynomial[], key: SwitchingKey): Polynomial[] {
    const { own, special, extended } = this
    const atThisLevel = (rows: Polynomial) => [...rows.slice(0, own.length), ...rows.slice(-special.length)]
    return key.map((half) => sumOfProducts(extended, digits, half.map(atThisLevel)))
  }
}
