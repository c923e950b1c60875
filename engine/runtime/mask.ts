// The server's half of a refresh. What the client decrypts is m + r modulo Q, for a uniform r, and so tells it nothing.
// It lifts that to more primes, and taking r away again leaves m, unless a coefficient of m + r wrapped.

import { randomFillSync } from 'node:crypto'
import type { RefreshShape } from '../../common/ckks/sizes.js'
import { free } from '../../common/memory.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import type { Ciphertext, EncryptedEvaluator, Plaintext } from '../evaluator.js'
import { withTemporaries } from '../temporaries.js'
import { exportCut } from './cut.js'
import type { EncryptionKey } from './encryption-key.js'

/**
 * The mask of one refresh. The constructor does all that does not depend on the ciphertext, so it can be called early.
 */
export class Mask {
  /** An encryption of the mask. The mask hides c₀, and the fresh encryption hides c₁, which the weights went into. */
  private readonly encrypted: Ciphertext
  /** Minus the mask, halved as the client halves the sum. That leaves an error under 1 in each coefficient. */
  private readonly negated: Plaintext

  constructor(
    private readonly evaluator: EncryptedEvaluator,
    private readonly shape: RefreshShape,
    key: EncryptionKey,
  ) {
    const { primes } = evaluator.parameters
    const modulus = primes.slice(0, REFRESH_PRIMES).reduce((product, prime) => product * BigInt(prime), 1n)
    // Only the subring's coefficients are masked, since no other coefficient of c₀ is sent.
    const coefficients = uniformAroundZero(2 * shape.maskedPeriod, modulus)
    this.encrypted = withTemporaries(evaluator, (keep) =>
      evaluator.addPlain(
        keep(evaluator.importCiphertext(key.encryptZero(), REFRESH_PRIMES)),
        keep(this.encoded(coefficients, REFRESH_PRIMES)),
      ),
    )
    // This is −⌊c ÷ divisor⌋. V8 divides 64-bit integers four times as fast as it shifts them.
    const divisor = 2n ** BigInt(shape.halvings)
    const lowBits = divisor - 1n
    for (let term = 0; term < coefficients.length; term++)
      coefficients[term] = ((coefficients[term] & lowBits) - coefficients[term]) / divisor
    this.negated = this.encoded(coefficients, shape.primes)
    free(coefficients)
  }

  hide(ciphertext: Ciphertext): Uint8Array {
    const { evaluator } = this
    return withTemporaries(evaluator, (keep) =>
      exportCut(evaluator, keep(evaluator.add(ciphertext, this.encrypted)), this.shape.maskedPeriod),
    )
  }

  remove(answer: Uint8Array): Ciphertext {
    const { evaluator } = this
    return withTemporaries(evaluator, (keep) =>
      evaluator.addPlain(keep(evaluator.importFresh(answer, this.shape)), this.negated),
    )
  }

  release(): void {
    this.evaluator.release(this.encrypted)
    this.evaluator.release(this.negated)
  }

  private encoded(coefficients: BigInt64Array, primes: number): Plaintext {
    const whole = new BigInt64Array(this.evaluator.parameters.ringDegree)
    const gap = whole.length / coefficients.length
    for (let term = 0; term < coefficients.length; term++) whole[term * gap] = coefficients[term]
    const plaintext = this.evaluator.encodeCoefficients(whole, primes)
    free(whole)
    return plaintext
  }
}

/** Draws values exactly uniform in (−modulus/2, modulus/2), by rejection. The modulus is odd, and under 2⁶³. */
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
