// The ciphertexts of one prediction. The description fixes their number, order and sizes before the first byte.

import { slotCount } from '../ckks/parameters.js'
import { ciphertextBytes, type FreshShape, freshBytes, keySetBytes } from '../ckks/sizes.js'
import type { PhoenixDescription } from './description.js'

/** A ciphertext comes down to be refreshed at this many primes: one for its scale, and one of room for the mask. */
export const REFRESH_PRIMES = 2

type Terms = Pick<PhoenixDescription, 'encryption' | 'upload' | 'refreshes' | 'result'>

export interface PlanCost {
  readonly keyBytes: number
  /** Of one prediction's ciphertexts, from the client. Headers and progress add a few hundred bytes. */
  readonly bytesSent: number
  readonly bytesReceived: number
  /** Round trips: 1 with no refresh. */
  readonly rounds: number
}

function seedPrimes({ upload, refreshes }: Terms): number {
  return Math.max(upload.primes, ...refreshes.flat())
}

export function inputShape(terms: Terms): FreshShape {
  return { ...terms.upload, seedPrimes: seedPrimes(terms) }
}

/** The client's answer to each refresh, in the order in which they are asked for. */
export function refreshShapes(terms: Terms): FreshShape[] {
  const whole = { seedPrimes: seedPrimes(terms), period: slotCount(terms.encryption) }
  return terms.refreshes.flat().map((primes) => ({ ...whole, primes }))
}

export function planCost(terms: Terms): PlanCost {
  const { encryption, refreshes, result } = terms
  const answers = refreshShapes(terms)
  return {
    keyBytes: keySetBytes(encryption, encryption.keys),
    bytesSent: [inputShape(terms), ...answers].reduce((sum, shape) => sum + freshBytes(encryption, shape), 0),
    bytesReceived:
      answers.length * ciphertextBytes(encryption, REFRESH_PRIMES) +
      ciphertextBytes(encryption, result.primes),
    rounds: refreshes.length + 1,
  }
}
