// The keys of `light`. Every model draws on the same short list, so a client's keys for all of them stay under 40 MB.

import type { KeyLevel, KeySpec } from '../../../common/ckks/keys.js'
import { type CkksParameters, slotCount } from '../../../common/ckks/parameters.js'
import { REFRESH_PRIMES } from '../../../common/models/traffic.js'
import { type KeyChooser, Workload } from './choice.js'

/** Ten primes leave eight levels between refreshes, which is two stages of the step. */
export const LIGHT_LEVEL: KeyLevel = { primes: 10, specialPrimes: 4 }

const ENCRYPTION_KEY: KeySpec = { kind: 'encryption', primes: REFRESH_PRIMES, specialPrimes: 1 }

/** Any rotation is a sum of powers of two. */
export function catalogue(parameters: CkksParameters): KeySpec[] {
  const steps = Array.from({ length: Math.log2(slotCount(parameters)) }, (_, power) => 2 ** power)
  return [
    { kind: 'relinearization', ...LIGHT_LEVEL },
    ...steps.map((step): KeySpec => ({ kind: 'rotation', step, ...LIGHT_LEVEL })),
    ENCRYPTION_KEY,
  ]
}

export const catalogueKeys: KeyChooser = (operations, parameters) => {
  const workload = new Workload(operations)
  const keys = workload.usedOf(catalogue(parameters))
  const refreshes = operations.some(({ op }) => op === 'send')
  return { keys: refreshes ? [...keys, ENCRYPTION_KEY] : keys, cost: workload.workWith(keys) }
}
