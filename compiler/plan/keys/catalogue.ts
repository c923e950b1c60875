// The ring and keys of `light`. Every model draws on the same short list, so a client's keys for all of them stay under
// 10 MB. A key's size grows with the square of its level, so rotations happen low, just before a refresh.

import type { KeySpec } from '../../../common/ckks/keys.js'
import { slotCount } from '../../../common/ckks/parameters.js'
import { REFRESH_PRIMES } from '../../../common/models/traffic.js'
import type { RefreshLimits } from '../../passes/config.js'
import { primeChain, withSmallBottom } from '../primes.js'
import { type KeyChooser, Workload } from './choice.js'

const CHAIN_LENGTH = 14

/** The small bottom prime keeps a key's first digit under its special primes' product, which cuts the noise of a switch. */
export const LIGHT_PARAMETERS = withSmallBottom(primeChain(2 ** 14, CHAIN_LENGTH - 1))

/**
 * The steps that have a key at the rotation level. With the trace's step, any power of two takes at most two of these.
 */
const LOW_STEPS = [1, 2, 8, 32, 64, 256, 1024]
/**
 * One more key rotates to the right. A transformer or a convolution often moves a little way in that direction, which
 * would otherwise take a dozen rotations the long way round.
 */
const BACK_STEP = slotCount(LIGHT_PARAMETERS) - 128

/** Ten primes leave eight levels between refreshes: a polynomial of degree 126, and a linear map. */
export const LIGHT_LIMITS: RefreshLimits = {
  mostPrimes: 10,
  rotationPrimes: REFRESH_PRIMES + 1,
  steps: LOW_STEPS,
  periodicTrace: { mostPrimes: 9, leastPeriod: 2048 },
}

const { mostPrimes, rotationPrimes, periodicTrace } = LIGHT_LIMITS
/** A high key has the fewest digits if it takes all that the chain has above it for special primes. */
const high = (primes: number) => ({ primes, specialPrimes: CHAIN_LENGTH - primes })
const ENCRYPTION_KEY: KeySpec = { kind: 'encryption', primes: REFRESH_PRIMES, specialPrimes: 1 }

export const CATALOGUE: readonly KeySpec[] = [
  ...[...LOW_STEPS, BACK_STEP].map(
    (step): KeySpec => ({ kind: 'rotation', step, primes: rotationPrimes, specialPrimes: rotationPrimes }),
  ),
  { kind: 'rotation', step: periodicTrace.leastPeriod, ...high(periodicTrace.mostPrimes) },
  { kind: 'conjugation', ...high(mostPrimes) },
  { kind: 'relinearization', ...high(mostPrimes) },
  ENCRYPTION_KEY,
]

export const catalogueKeys: KeyChooser = (operations, parameters) => {
  const workload = new Workload(operations, parameters)
  const keys = workload.usedOf(CATALOGUE)
  const refreshes = operations.some(({ op }) => op === 'send')
  return { keys: refreshes ? [...keys, ENCRYPTION_KEY] : keys, cost: workload.workWith(keys) }
}
