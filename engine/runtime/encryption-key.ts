// A caller's public key, which makes the encryptions of zero that a refresh needs.

import { type KeyLevel, keyPrimes } from '../../common/ckks/keys.js'
import { type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import type { EncryptedEvaluator } from '../evaluator.js'
import { type EvaluatorName, openEvaluator } from '../evaluators/select.js'
import { withTemporaries } from '../temporaries.js'
import { Zeros } from './zeros.js'

const LEVEL: KeyLevel = { primes: REFRESH_PRIMES, specialPrimes: 1 }

export interface EncryptionKey {
  /** A fresh encryption of zero, in the bytes that `importCiphertext` takes. */
  encryptZero(): Uint8Array
  release(): void
}

/**
 * A small evaluator for all callers' public keys. Its chain is a key's own primes, so a key loads as a fresh
 * ciphertext.
 */
export class EncryptionKeys {
  private readonly zeros: Zeros

  private constructor(private readonly evaluator: EncryptedEvaluator) {
    this.zeros = new Zeros(evaluator)
  }

  static async open(name: EvaluatorName, parameters: CkksParameters): Promise<EncryptionKeys> {
    const { ringDegree, primes } = parameters
    // It switches no keys, so any other prime will do as its special one.
    const own = { ringDegree, primes: keyPrimes(parameters, LEVEL), specialPrime: primes[REFRESH_PRIMES] }
    return new EncryptionKeys(await openEvaluator(name, own, { threads: 1 }))
  }

  load(digit: Uint8Array): EncryptionKey {
    const { evaluator, zeros } = this
    const primes = evaluator.parameters.primes.length
    const key = evaluator.importFresh(digit, {
      primes,
      seedPrimes: primes,
      period: slotCount(evaluator.parameters),
    })
    return {
      encryptZero: () =>
        withTemporaries(evaluator, (keep) =>
          evaluator.exportCiphertext(keep(zeros.fromSample(key, REFRESH_PRIMES))),
        ),
      release: () => evaluator.release(key),
    }
  }

  close(): void {
    this.evaluator.close()
  }
}
