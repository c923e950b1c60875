// The server's half of a refresh. What the client decrypts is m + r modulo Q, for a uniform r, and so tells it nothing.
// It lifts that to more primes, and taking r away again leaves m, unless a coefficient of m + r wrapped.

import { randomFillSync } from 'node:crypto'
import type { RefreshShape } from '../../common/ckks/sizes.js'
import { free } from '../../common/memory.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import type { Ciphertext, EncryptedEvaluator, Plaintext } from '../evaluator.js'
import { exportCut } from './cut.js'
import type { EncryptionKey } from './encryption-key.js'
import { withTemporaries } from './temporaries.js'

/** For one ciphertext. */
export class Mask {
  /** Only the subring's, since no other coefficient of c₀ is sent. */
  private readonly coefficients: BigInt64Array

  constructor(
    private readonly evaluator: EncryptedEvaluator,
    private readonly shape: RefreshShape,
  ) {
    const { primes } = evaluator.parameters
    const modulus = primes.slice(0, REFRESH_PRIMES).reduce((product, prime) => product * BigInt(prime), 1n)
    this.coefficients = uniformAroundZero(2 * shape.maskedPeriod, modulus)
  }

  /** The mask hides c₀. A fresh encryption of zero hides c₁, which the weights went into. */
  hide(ciphertext: Ciphertext, key: EncryptionKey): Uint8Array {
    const { evaluator } = this
    return withTemporaries(evaluator, (keep) => {
      const zero = keep(evaluator.importCiphertext(key.encryptZero(), REFRESH_PRIMES))
      const mask = keep(this.encoded(REFRESH_PRIMES))
      const masked = keep(evaluator.addPlain(keep(evaluator.add(ciphertext, zero)), mask))
      return exportCut(evaluator, masked, this.shape.maskedPeriod)
    })
  }

  /** Uses the mask up. It is halved as the client halved the sum, which leaves an error under 1 in each coefficient. */
  remove(answer: Uint8Array): Ciphertext {
    const { evaluator, coefficients, shape } = this
    const halvings = BigInt(shape.halvings)
    for (let term = 0; term < coefficients.length; term++)
      coefficients[term] = -(coefficients[term] >> halvings)
    return withTemporaries(evaluator, (keep) => {
      const negated = keep(this.encoded(shape.primes))
      free(coefficients)
      return evaluator.addPlain(keep(evaluator.importFresh(answer, shape)), negated)
    })
  }

  private encoded(primes: number): Plaintext {
    const { evaluator, coefficients } = this
    const whole = new BigInt64Array(evaluator.parameters.ringDegree)
    const gap = whole.length / coefficients.length
    for (let term = 0; term < coefficients.length; term++) whole[term * gap] = coefficients[term]
    const plaintext = evaluator.encodeCoefficients(whole, primes)
    free(whole)
    return plaintext
  }
}

/** Exactly uniform in (−modulus/2, modulus/2), by rejection. The modulus is odd, and under 2⁶³. */
function uniformAroundZero(count: number, modulus: bigint): BigInt64Array {
  const lowBits = 2n ** BigInt(modulus.toString(2).length) - 1n
  const half = modulus / 2n
  const values = new BigInt64Array(count)
  for (let filled = 0; filled < count; ) {
    const words = randomFillSync(new BigInt64Array(count - filled))
    for (let index = 0; index < words.length; index++) {
      const word = words[index] & lowBits
      if (word < modulus) values[filled++] = word - half
    }
  }
  return values
}
