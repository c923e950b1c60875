// The three plans, as settings of one engine: `one-round` is `light` with no refresh, and `classic` is `one-round` with
// one special prime and a whole upload.

import type { KeySpec } from '../../common/ckks/keys.js'
import { type CkksParameters, MAX_MODULUS_BITS } from '../../common/ckks/parameters.js'
import type { PlanName } from '../../common/models/description.js'
import { demandsOf } from '../passes/routes.js'
import { catalogueKeys, LIGHT_LEVEL } from './keys/catalogue.js'
import type { KeyChooser } from './keys/choice.js'
import { classicKeys, distinctSteps, rotationKeys, unhoisted } from './keys/classic.js'
import { searchKeys } from './keys/search.js'
import { mostPrimes, primeChain, secureChain } from './primes.js'

export interface Target {
  readonly name: PlanName
  /** The most primes that a ciphertext may have. */
  readonly mostPrimes: number
  readonly refreshes: boolean
  /** Whether the client sends only the input's subring. */
  readonly sendsSubring: boolean
  /** Whether it has a bulk form, where that pays. */
  readonly packsRows: boolean
  /** The least parameters for ciphertexts of this many primes and slots, which are within the limits. */
  parameters(primes: number, slots: number): CkksParameters
  readonly chooseKeys: KeyChooser
  /** A plan never has larger keys or more work than this other target's would. */
  readonly baseline?: Target
  /** Where noise is measured before the depth is known: in the largest ring, with the noisiest keys. */
  readonly trial: { readonly parameters: CkksParameters; readonly chooseKeys: KeyChooser }
}

const RING_DEGREES = [...MAX_MODULUS_BITS.keys()]
const LARGEST_RING = Math.max(...RING_DEGREES)
const LIGHT_RING = 2 ** 14
/** More than any circuit spends. */
const TRIAL_PRIMES = 128

const LIGHT_PARAMETERS = secureChain(LIGHT_RING, LIGHT_LEVEL.primes + LIGHT_LEVEL.specialPrimes - 1)

/** A key for every rotation, with one special prime, which is the noisiest kind. */
const keyForEachStep: KeyChooser = (operations, { primes: { length: primes } }) => {
  const steps = distinctSteps([...demandsOf(operations).values()].flatMap(unhoisted))
  const relinearization: KeySpec = { kind: 'relinearization', primes, specialPrimes: 1 }
  return { keys: [relinearization, ...rotationKeys(steps, primes)], cost: 0 }
}

function smallestRing(primes: number, slots: number): number {
  return RING_DEGREES.find((degree) => primes <= mostPrimes(degree) && slots <= degree / 2) as number
}

const classic: Target = {
  name: 'classic',
  mostPrimes: mostPrimes(LARGEST_RING),
  refreshes: false,
  sendsSubring: false,
  packsRows: false,
  parameters: (primes, slots) => secureChain(smallestRing(primes, slots), primes),
  chooseKeys: classicKeys,
  trial: {
    parameters: primeChain(LARGEST_RING, TRIAL_PRIMES),
    chooseKeys: keyForEachStep,
  },
}

const oneRound: Target = {
  ...classic,
  name: 'one-round',
  sendsSubring: true,
  packsRows: true,
  parameters(primes, slots) {
    const ringDegree = smallestRing(primes, slots)
    // Past two digits, further special primes cost more than they save.
    return secureChain(ringDegree, Math.min(mostPrimes(ringDegree), primes + Math.ceil(primes / 2) - 1))
  },
  chooseKeys: searchKeys,
  baseline: classic,
}

const light: Target = {
  name: 'light',
  mostPrimes: LIGHT_LEVEL.primes,
  refreshes: true,
  sendsSubring: true,
  packsRows: true,
  parameters: () => LIGHT_PARAMETERS,
  chooseKeys: catalogueKeys,
  trial: { parameters: LIGHT_PARAMETERS, chooseKeys: catalogueKeys },
}

export const TARGETS: Readonly<Record<PlanName, Target>> = { light, 'one-round': oneRound, classic }

/** The paper's ring and precision, at which only `simulated` runs its argmax for many classes. */
export const PAPER_TARGET: Target = {
  ...classic,
  name: 'one-round',
  mostPrimes: TRIAL_PRIMES,
  parameters: (primes) => primeChain(2 ** 17, primes, 50),
}
