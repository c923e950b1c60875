// The ciphertexts of one prediction. The description fixes their number, order and sizes before the first byte.

import { type CkksParameters, slotCount } from '../ckks/parameters.js'
import {
  ciphertextBytes,
  type FreshShape,
  freshBytes,
  keySetBytes,
  type RefreshShape,
} from '../ckks/sizes.js'
import type { Protocol } from './description.js'

/** A ciphertext is sent to be refreshed at this many primes: one for its scale, and one of room for the mask. */
export const REFRESH_PRIMES = 2

type Terms = Omit<Protocol, 'packing'>

export interface PlanCost {
  readonly keyBytes: number
  /** The bytes of ciphertext that the client sends in one call. Headers and progress add a few hundred. */
  readonly bytesSent: number
  readonly bytesReceived: number
  /** Round trips: 1 with no refresh. */
  readonly rounds: number
}

function seedPrimes({ upload, refreshes }: Terms): number {
  return Math.max(upload.primes, ...refreshes.flat())
}

/** The shape of each of the input's ciphertexts. */
export function inputShape(terms: Terms): FreshShape {
  const { primes, period } = terms.upload
  return { primes, period, seedPrimes: seedPrimes(terms) }
}

/** The size of all the input's ciphertexts, which travel end to end. */
export function inputBytes(terms: Terms): number {
  return terms.upload.ciphertexts * freshBytes(terms.encryption, inputShape(terms))
}

/** The shape of each refresh, in the order in which the server asks for them. */
export function refreshShapes(terms: Terms): RefreshShape[] {
  const slots = slotCount(terms.encryption)
  const whole = { seedPrimes: seedPrimes(terms), maskedPeriod: slots, period: slots, halvings: 0 }
  return terms.refreshes.flat().map((primes, index) => ({ ...whole, ...terms.refreshCuts?.[index], primes }))
}

/** The size of the masked ciphertext that the server sends to be refreshed. */
export function maskedBytes(parameters: CkksParameters, { maskedPeriod }: RefreshShape): number {
  return ciphertextBytes(parameters, REFRESH_PRIMES, maskedPeriod)
}

/** The size of all the result's ciphertexts, which travel end to end. */
export function resultBytes({ encryption, result }: Pick<Protocol, 'encryption' | 'result'>): number {
  return (result.ciphertexts ?? 1) * ciphertextBytes(encryption, result.primes, result.period)
}

export function planCost(terms: Terms): PlanCost {
  const { encryption, refreshes } = terms
  const answers = refreshShapes(terms)
  return {
    keyBytes: keySetBytes(encryption, encryption.keys),
    bytesSent: answers.reduce((sum, shape) => sum + freshBytes(encryption, shape), inputBytes(terms)),
    bytesReceived: answers.reduce((sum, shape) => sum + maskedBytes(encryption, shape), resultBytes(terms)),
    rounds: refreshes.length + 1,
  }
}

/** The bytes of ciphertext in one call, both ways together. */
export function callBytes(terms: Terms): number {
  const { bytesSent, bytesReceived } = planCost(terms)
  return bytesSent + bytesReceived
}
