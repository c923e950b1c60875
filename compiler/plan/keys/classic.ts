// The keys of `classic`, as release 0.1 chose them, so that a network that is compiled again keeps its clients' keys.
// With one special prime, a key's size and a switch's cost both grow with the square of the primes. So the rotations
// near the top share a few keys, and those near the bottom each get a small one.

import type { KeySpec } from '../../../common/ckks/keys.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { keySetBytes } from '../../../common/ckks/sizes.js'
import { sum } from '../../../engine/math/vectors.js'
import { type Demand, demandsOf, routeOf } from '../../passes/routes.js'
import type { KeyChooser } from './choice.js'

/** With the relinearisation key, five are what node-seal's 4 GB heap holds at the largest ring. */
const MOST_LARGE_ROTATION_KEYS = 4
/** When a key for every rotation takes no more than this, there is nothing to save. */
const NEGLIGIBLE_KEY_BYTES = 32e6
/** One more large key must cut the key switching to this share, or it is not worth its bytes. */
const WORTHWHILE_COST_SHARE = 0.9
/** A key at this share of the primes, or less, is small. */
const SMALL_KEY_SHARE = 0.25
/** A low rotation that the large keys reach in this many steps gets no key of its own. */
const LONGEST_DETOUR = 2

export interface Rotation {
  readonly step: number
  readonly primes: number
}

export const classicKeys: KeyChooser = (operations, parameters) => {
  const top = parameters.primes.length
  const demands = [...demandsOf(operations).values()]
  const relinearizations = demands.filter(({ steps }) => steps.length === 0)
  const rotations = demands.flatMap(unhoisted)
  const low = rotations.filter(({ primes }) => primes <= top * SMALL_KEY_SHARE)
  const high = rotations.filter((rotation) => !low.includes(rotation))

  const large = chooseLargeSteps(parameters, high)
  const ownKey = low.filter(({ step }) => hopsTo(step, large) > LONGEST_DETOUR)
  const keys: KeySpec[] = [
    // node-seal needs a context for each key size, so this one is not cut for the sake of a prime or two.
    ...(relinearizations.length ? [{ kind: 'relinearization', primes: top, specialPrimes: 1 } as const] : []),
    ...rotationKeys(large, top),
    ...rotationKeys(distinctSteps(ownKey), Math.max(...ownKey.map(({ primes }) => primes))),
  ]
  return { keys, cost: costWith(large, high) + sum([...relinearizations, ...low].map(switchCost)) }
}

/** Nothing is shared with one special prime, so each baby step starts from the one before. */
export function unhoisted({ primes, steps }: Demand): Rotation[] {
  return steps.map((step, index) => ({ step: step === index + 1 ? 1 : step, primes }))
}

export function distinctSteps(rotations: readonly Rotation[]): number[] {
  return [...new Set(rotations.map(({ step }) => step))].sort((a, b) => a - b)
}

export function rotationKeys(steps: readonly number[], primes: number): KeySpec[] {
  return steps.map((step) => ({ kind: 'rotation', step, primes, specialPrimes: 1 }))
}

function chooseLargeSteps(parameters: CkksParameters, rotations: readonly Rotation[]): number[] {
  const steps = distinctSteps(rotations)
  if (keySetBytes(parameters, rotationKeys(steps, parameters.primes.length)) <= NEGLIGIBLE_KEY_BYTES)
    return steps
  let best = { steps, cost: Number.POSITIVE_INFINITY }
  for (let count = 1; count <= MOST_LARGE_ROTATION_KEYS; count++) {
    let threshold = best.cost * WORTHWHILE_COST_SHARE
    for (const subset of subsets(steps, count)) {
      const cost = costWith(subset, rotations)
      if (cost < threshold) {
        best = { steps: subset, cost }
        threshold = cost
      }
    }
  }
  return best.steps
}

function costWith(steps: readonly number[], rotations: readonly Rotation[]): number {
  const hops = new Map(distinctSteps(rotations).map((step) => [step, hopsTo(step, steps)]))
  return sum(rotations.map((rotation) => (hops.get(rotation.step) as number) * switchCost(rotation)))
}

function hopsTo(step: number, steps: readonly number[]): number {
  const legs = routeOf({ primes: 1, steps: [step] }, rotationKeys(steps, 1))
  return legs ? sum(legs.map(({ times }) => times)) : Number.POSITIVE_INFINITY
}

/** In transforms: each prime's digit is carried to every prime and the special one. */
function switchCost({ primes }: { primes: number }): number {
  return (primes + 1) * (primes + 2)
}

function* subsets(items: readonly number[], size: number): Generator<number[]> {
  if (size === 0) yield []
  else {
    for (const [index, first] of items.entries()) {
      for (const rest of subsets(items.slice(index + 1), size - 1)) yield [first, ...rest]
    }
  }
}
