// The keys of `one-round`, by a local search that weighs work against bytes.
//
// A large key takes for special primes all that the chain has above its level, so the lower it is, the fewer its
// digits. That way every large key has the whole chain's rows, and the client needs one node-seal context for them all.

import { type KeyLevel, type KeySpec, keyName } from '../../../common/ckks/keys.js'
import { chainOf } from '../../../common/ckks/parameters.js'
import { keySetBytes } from '../../../common/ckks/sizes.js'
import { MAX_KEYS } from '../../../common/models/description.js'
import { leastBy, sum } from '../../../engine/math/vectors.js'
import type { Demand } from '../../passes/routes.js'
import { SMALLEST_RING } from '../primes.js'
import { type KeyChooser, Workload } from './choice.js'

/** Keys that take the whole budget of bytes make a plan's cost this share higher than its work alone. */
const PRICE_OF_BUDGET = 0.7
/** Rotations at up to this many primes may have small keys, of one digit. */
const MOST_LOW_PRIMES = 5
/** The budget, in keys of the largest size. The 25 primes of a verdict with one hidden layer then have under 200 MB. */
const MOST_LARGE_KEYS = 8
/** A limit on that budget, since the longest chains have keys of 100 MB each. */
const MOST_BYTES = 5e8

/** The keys pass the budget only if the smallest set that serves does. */
export const searchKeys: KeyChooser = (operations, parameters, rows = 1) => {
  const workload = new Workload(operations, parameters)
  // Scores in bulk go under a secret of their own, so their keys could not be shared.
  const isShared = parameters.ringDegree === SMALLEST_RING && rows === 1
  const candidates = candidatesFor(workload.demands, chainOf(parameters).length, isShared)
  const sizes = new Map(candidates.map((key) => [key, keySetBytes(parameters, [key])]))
  const bytesOf = (keys: readonly KeySpec[]): number => sum(keys.map((key) => sizes.get(key) as number))
  const budgetBytes = Math.min(MOST_BYTES, MOST_LARGE_KEYS * Math.max(...sizes.values()))
  const costOf = (keys: readonly KeySpec[]): number =>
    workload.workWith(keys) * (1 + (PRICE_OF_BUDGET * bytesOf(keys)) / budgetBytes)
  const isAffordable = (keys: readonly KeySpec[]): boolean =>
    keys.length <= MAX_KEYS && bytesOf(keys) <= budgetBytes

  // Candidates fall by level and rise by step, so the first of each kind serve everything between them.
  let keys = ['relinearization', 'rotation'].flatMap(
    (kind) => candidates.find((key) => key.kind === kind) ?? [],
  )
  while (true) {
    const best = leastBy([keys, ...neighboursOf(keys, candidates).filter(isAffordable)], costOf)
    if (best === keys) return { keys: candidates.filter((key) => keys.includes(key)), cost: costOf(keys) }
    keys = best
  }
}

function candidatesFor(demands: readonly Demand[], chainLength: number, isShared: boolean): KeySpec[] {
  const levels = [...new Set(demands.map(({ primes }) => primes))].sort((a, b) => b - a)
  const low = levels.find((primes) => primes <= MOST_LOW_PRIMES && 2 * primes <= chainLength) ?? 0
  const levelFor = (primes: number): KeyLevel =>
    primes <= low ? { primes: low, specialPrimes: low } : { primes, specialPrimes: chainLength - primes }

  const candidates = levels.flatMap((primes) => {
    const own = demands.filter((demand) => demand.primes === primes)
    const steps = own.flatMap((demand) => (isShared ? demand.steps.map(sharedStep) : demand.steps))
    const rising = [...new Set(steps.length > 0 ? [1, ...steps] : [])].sort((a, b) => a - b)
    const relinearizes = own.some((demand) => demand.kind === 'relinearization')
    return [
      ...(relinearizes ? [{ kind: 'relinearization', ...levelFor(primes) } as const] : []),
      ...rising.map((step): KeySpec => ({ kind: 'rotation', step, ...levelFor(primes) })),
    ]
  })
  return [...new Map(candidates.map((key) => [keyName(key), key])).values()]
}

/** In the smallest ring a rotation is cheap, so its models draw on one short list of steps: the powers of four. */
function sharedStep(step: number): number {
  return 4 ** Math.floor(Math.log2(step) / 2)
}

/** The sets with one key added, one taken away, or one in the place of another. */
function neighboursOf(keys: readonly KeySpec[], candidates: readonly KeySpec[]): KeySpec[][] {
  const absent = candidates.filter((key) => !keys.includes(key))
  const fewer = keys.map((_, index) => keys.toSpliced(index, 1))
  return [...fewer, ...[keys, ...fewer].flatMap((base) => absent.map((key) => [...base, key]))]
}
