// CKKS's noise as it appears in the slots, in units of the scale. Slot t is a polynomial's value at ζ^(3ᵗ).

import { digitsOf, type KeyLevel, keyPrimes } from '../../../common/ckks/keys.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { gaussians, type RandomSource, uniforms } from '../../math/random.js'
import { sum, tabulate } from '../../math/vectors.js'
import type { SlotNoise } from './slots.js'

/** SEAL's standard deviation for errors. */
const ERROR_DEVIATION = 3.2
const ROUNDING_DEVIATION = Math.sqrt(1 / 12)
/** Fresh Gaussians for every operation would cost more than the circuit, so each takes a random run of these. */
const POOL_SIZE = 2 ** 19

export function encryptionNoise({ ringDegree }: CkksParameters): number {
  return ERROR_DEVIATION * Math.sqrt(ringDegree / 2)
}

/** Standard deviations of a slot's real part, and equally of its imaginary part. */
export class NoiseModel {
  readonly encryption: number
  /**
   * A rescale's noise in each slot. The rounding error of c₁ is multiplied by the secret, whose size in each slot is
   * drawn once, as a key is.
   */
  readonly rescaling: Float64Array
  /** A key switch's noise for each prime of a centred digit, where the special modulus is as large as the digit. */
  private readonly centredDigit: Float64Array
  /** The same for SEAL's digits. They are not centred, so the few slots whose root is near 1 get far more. */
  private readonly sealDigit: Float64Array
  private readonly pool: Float64Array
  private starts: number[] = []

  constructor(
    private readonly parameters: CkksParameters,
    slots: number,
    private readonly random: RandomSource,
  ) {
    const { ringDegree } = parameters
    const toSlot = Math.sqrt(ringDegree / 2)
    this.encryption = encryptionNoise(parameters)
    this.rescaling = uniforms(random, slots).map(
      (share) => ROUNDING_DEVIATION * toSlot * Math.sqrt(1 - ((2 * ringDegree) / 3) * Math.log(share)),
    )
    const spread = ROUNDING_DEVIATION * Math.sqrt(ringDegree)
    this.centredDigit = new Float64Array(slots).fill(this.encryption * spread)
    let exponent = 1
    this.sealDigit = tabulate(slots, () => {
      const meanDigit = 1 / (2 * Math.sin((Math.PI * exponent) / (2 * ringDegree)))
      exponent = (exponent * 3) % (2 * ringDegree)
      return this.encryption * Math.hypot(meanDigit, spread)
    })
    this.pool = gaussians(random, POOL_SIZE)
  }

  /** The noise of one key switch of a ciphertext at `primes` primes. A short last digit adds next to nothing. */
  keySwitching(primes: number, key: KeyLevel): Omit<SlotNoise, 'draws'> {
    const { specialPrimes } = key
    if (specialPrimes === 1) return { deviations: this.sealDigit, gain: Math.sqrt(primes) }
    const productOf = (factors: readonly number[]): number =>
      factors.reduce((product, prime) => product * prime)
    const special = productOf(keyPrimes(this.parameters, key).slice(key.primes))
    const digits = digitsOf({ primes, specialPrimes }).map(
      ({ start, end }) =>
        (end - start) * (productOf(this.parameters.primes.slice(start, end)) / special) ** 2,
    )
    // Dividing by the special primes rounds once for each, and a ternary secret multiplies that.
    const rounding = (specialPrimes * (2 / 3)) / ERROR_DEVIATION ** 2
    return { deviations: this.centredDigit, gain: Math.sqrt(sum(digits) + rounding) }
  }

  /** The noise of encoding. A plaintext that repeats every `period` slots has only 2 · period coefficients to round. */
  encoding(period: number): number {
    return ROUNDING_DEVIATION * Math.sqrt(period)
  }

  draw(count: number): Float64Array {
    if (this.starts.length === 0) this.starts = [...this.random(1024)]
    const start = (this.starts.pop() ?? 0) % (POOL_SIZE - count)
    return this.pool.subarray(start, start + count)
  }
}
