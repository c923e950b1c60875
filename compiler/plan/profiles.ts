// The two plans, as settings of one compiler: `one-round` is `light` with no refresh, in a ring that holds the circuit.

import type { KeySpec } from '../../common/ckks/keys.js'
import { type CkksParameters, MAX_MODULUS_BITS } from '../../common/ckks/parameters.js'
import type { PlanName } from '../../common/models/description.js'
import type { RefreshLimits } from '../passes/config.js'
import { demandsOf } from '../passes/routes.js'
import { catalogueKeys, LIGHT_LIMITS, LIGHT_PARAMETERS } from './keys/catalogue.js'
import type { KeyChooser } from './keys/choice.js'
import { searchKeys } from './keys/search.js'
import { mostPrimes, primeChain, SMALLEST_RING, secureChain } from './primes.js'

export interface Profile {
  readonly name: PlanName
  /** The most primes that a ciphertext may have. */
  readonly mostPrimes: number
  /** Absent for a plan that may not refresh. */
  readonly refreshes?: RefreshLimits
  /** The least parameters for ciphertexts of this many primes and slots, which are within the limits. */
  parameters(primes: number, slots: number): CkksParameters
  readonly chooseKeys: KeyChooser
  /** Where noise is measured before the depth is known: in the largest ring, with the noisiest keys. */
  readonly trial: { readonly parameters: CkksParameters; readonly chooseKeys: KeyChooser }
}

const RING_DEGREES = [...MAX_MODULUS_BITS.keys()]
const LARGEST_RING = Math.max(...RING_DEGREES)
/** More primes than any circuit spends. */
const TRIAL_PRIMES = 128

/** A key for every rotation, with one special prime, which is the noisiest kind. */
const keyForEachStep: KeyChooser = (operations, { primes: { length: primes } }) => {
  const level = { primes, specialPrimes: 1 }
  // Nothing is hoisted with one special prime, so each baby step starts from the one before.
  const steps = [...demandsOf(operations).values()].flatMap((demand) =>
    demand.steps.map((step, index) => (step === index + 1 ? 1 : step)),
  )
  const rotations = Array.from(new Set(steps), (step): KeySpec => ({ kind: 'rotation', step, ...level }))
  return { keys: [{ kind: 'relinearization', ...level }, ...rotations], cost: 0 }
}

function smallestRing(primes: number, slots: number): number {
  return RING_DEGREES.find((degree) => primes <= mostPrimes(degree) && slots <= degree / 2) as number
}

const oneRound: Profile = {
  name: 'one-round',
  mostPrimes: mostPrimes(LARGEST_RING),
  parameters(primes, slots) {
    const ringDegree = smallestRing(primes, slots)
    // All models of the smallest ring take its whole chain, so that they share a secret and its keys.
    if (ringDegree === SMALLEST_RING) return secureChain(ringDegree, mostPrimes(ringDegree))
    // Past two digits, further special primes cost more than they save.
    return secureChain(ringDegree, Math.min(mostPrimes(ringDegree), primes + Math.ceil(primes / 2) - 1))
  },
  chooseKeys: searchKeys,
  trial: { parameters: primeChain(LARGEST_RING, TRIAL_PRIMES), chooseKeys: keyForEachStep },
}

const light: Profile = {
  name: 'light',
  mostPrimes: LIGHT_LIMITS.mostPrimes,
  refreshes: LIGHT_LIMITS,
  parameters: () => LIGHT_PARAMETERS,
  chooseKeys: catalogueKeys,
  trial: { parameters: LIGHT_PARAMETERS, chooseKeys: catalogueKeys },
}

/** In the order in which clients prefer them. */
export const PROFILES = { light, 'one-round': oneRound }
