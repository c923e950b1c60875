// Key switching with several primes to a digit (Han and Ki, CT-RSA 2020). `common/ckks/keys.ts` says what a key is.
// With one special prime this is SEAL's key switch, whose digits are not centred.

import { digitsOf } from '../../../common/ckks/keys.js'
import { convert, divide } from './conversion.js'
import { type Basis, type Polynomial, permute, sum, sumOfProducts } from './polynomial.js'

/** For each of its two polynomials, that of each digit. */
export type SwitchingKey = readonly (readonly Polynomial[])[]

export interface RotationKey {
  readonly key: SwitchingKey
  /** As `galoisPermutation` gives them. */
  readonly sources: Uint32Array
}

/** At the ciphertext's primes, `own`, with keys that have the special primes `special`. */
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
    const [k0, k1] = this.applyKey(this.decompose(c2), key)
    return [sum(this.own, c0, k0), sum(this.own, c1, k1)]
  }

  rotate([c0, c1]: readonly Polynomial[], keys: readonly RotationKey[]): Polynomial[][] {
    // Centred digits commute with rotation, so one decomposition serves every key.
    const shared = this.centred ? this.decompose(c1) : undefined
    return keys.map(({ key, sources }) => {
      const digits = shared?.map((digit) => permute(digit, sources)) ?? this.decompose(permute(c1, sources))
      const [k0, k1] = this.applyKey(digits, key)
      return [sum(this.own, permute(c0, sources), k0), k1]
    })
  }

  private decompose(polynomial: Polynomial): Polynomial[] {
    return digitsOf({ primes: this.own.length, specialPrimes: this.special.length }).map(({ start, end }) =>
      convert(polynomial.slice(start, end), this.own.slice(start, end), this.extended, this.centred),
    )
  }

  private applyKey(digits: readonly Polynomial[], key: SwitchingKey): Polynomial[] {
    const { own, special, extended } = this
    const atThisLevel = (rows: Polynomial) => [...rows.slice(0, own.length), ...rows.slice(-special.length)]
    return key.map((half) => divide(sumOfProducts(extended, digits, half.map(atThisLevel)), own, special))
  }
}
