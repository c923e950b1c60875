// The ciphertexts of one prediction. The description fixes their number, order and sizes before the first byte.

import { slotCount } from '../ckks/parameters.js'
import { ciphertextBytes, type FreshShape, freshBytes, keySetBytes } from '../ckks/sizes.js'
import type { Protocol } from './description.js'

/** A ciphertext comes down to be refreshed at this many primes: one for its scale, and one of room for the mask. */
export const REFRESH_PRIMES = 2

type Terms = Omit<Protocol, 'packing'>

export interface PlanCost {
  readonly keyBytes: number
  /** Of one call's ciphertexts, from the client. Headers and progress add a few hundred bytes. */
  readonly bytesSent: number
  readonly bytesReceived: number
  /** Round trips: 1 with no refresh. */
  readonly rounds: number
}

function seedPrimes({ upload, refreshes }: Terms): number {
  return Math.max(upload.primes, ...refreshes.flat())
}

/** Of each of the input's ciphertexts. */
export function inputShape(terms: Terms): FreshShape {
  const { primes, period } = terms.upload
  return { primes, period, seedPrimes: seedPrimes(terms) }
}

/** Its ciphertexts travel end to end. */
export function inputBytes(terms: Terms): number {
  return terms.upload.ciphertexts * freshBytes(terms.encryption, inputShape(terms))
}

/** The client's answer to each refresh, in the order in which they are asked for. */
export function refreshShapes(terms: Terms): FreshShape[] {
  const whole = { seedPrimes: seedPrimes(terms), period: slotCount(terms.encryption) }
  return terms.refreshes.flat().map((primes) => ({ ...whole, primes }))
}

/** Of all the result's ciphertexts, which travel end to end. */
export function resultBytes({ encryption, result }: Pick<Protocol, 'encryption' | 'result'>): number {
  return (result.ciphertexts ?? 1) * ciphertextBytes(encryption, result.primes, result.period)
}

export function planCost(terms: Terms): PlanCost {
  const { encryption, refreshes } = terms
  const answers = refreshShapes(terms)
  return {
    keyBytes: keySetBytes(encryption, encryption.keys),
    bytesSent: answers.reduce((sum, shape) => sum + freshBytes(encryption, shape), inputBytes(terms)),
    bytesReceived: answers.length * ciphertextBytes(encryption, REFRESH_PRIMES) + resultBytes(terms),
    rounds: refreshes.length + 1,
  }
}
