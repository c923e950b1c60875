// How a set of keys serves a circuit's key switches: the cheapest key for each, and for a step that has no key of its
// own, a path through those that have.

import type { KeySpec, SwitchingKeySpec } from '../../common/ckks/keys.js'
import { leastBy, sum } from '../../engine/math/vectors.js'
import { switchWork } from '../../engine/program/cost.js'
import { KEY_KINDS } from '../../engine/program/program.js'
import type { Operation } from '../circuits/assembler.js'

/** The key switches that read one value, which are all of one kind. Only rotations have steps, which are rising. */
export interface Demand {
  readonly kind: SwitchingKeySpec['kind']
  readonly primes: number
  readonly steps: readonly number[]
}

export type KeySwitch = Operation & { readonly op: keyof typeof KEY_KINDS }

export function isKeySwitch(operation: Operation): operation is KeySwitch {
  return operation.op in KEY_KINDS
}

/** A path starts with at most this many rotations to the right. */
const MOST_BACK_STEPS = 2

/** Applies a key `times` times over, to the value that is already rotated by `from`, modulo the slots. */
export interface Leg {
  readonly from: number
  readonly key: KeySpec
  readonly times: number
}

/** A circuit's key switches, by the id of the value that they read. */
export function demandsOf(operations: readonly Operation[]): Map<number, Demand> {
  const demands = new Map<number, Demand>()
  for (const operation of operations) {
    if (!isKeySwitch(operation)) continue
    const [source] = operation.operands
    const steps = [
      ...(demands.get(source)?.steps ?? []),
      ...(operation.op === 'rotate' ? [operation.step] : []),
    ]
    demands.set(source, {
      kind: KEY_KINDS[operation.op],
      primes: operation.primes,
      steps: steps.sort((a, b) => a - b),
    })
  }
  return demands
}

export function stepOf(key: KeySpec): number {
  return key.kind === 'rotation' ? key.step : 0
}

/**
 * The cheapest legs that meet a demand, or undefined if the keys fall short. Legs from the same value are adjacent, so
 * that they can be hoisted.
 */
export function routeOf(
  { kind, primes, steps }: Demand,
  keys: readonly KeySpec[],
  slots: number,
): Leg[] | undefined {
  const workOf = (key: KeySpec): number => {
    const { shared, own } = switchWork(primes, key)
    return shared + own
  }
  const serving = keys
    .filter((key) => key.kind === kind && key.primes >= primes && stepOf(key) < slots)
    .sort((a, b) => stepOf(b) - stepOf(a) || workOf(a) - workOf(b))
  if (kind !== 'rotation') return serving.length > 0 ? [{ from: 0, key: serving[0], times: 1 }] : undefined

  const legs: Leg[] = []
  const reached = [0]
  for (const step of steps) {
    const paths = reached.flatMap((from) => pathsOf(from, step, serving, slots))
    if (paths.length === 0) return undefined
    const shortest = leastBy(paths, (path) => sum(path.map(({ times }) => times)))
    legs.push(...shortest)
    reached.push(...shortest.map(({ from, key, times }) => (from + times * stepOf(key)) % slots))
  }
  return legs.sort((a, b) => a.from - b.from)
}

/** A route's work, in transforms. */
export function routeWork({ primes }: Demand, legs: readonly Leg[]): number {
  return sum(
    legs.map(({ from, key, times }, index) => {
      const { shared, own } = switchWork(primes, key)
      const before = legs[index - 1]
      const isHoisted = before?.from === from && before.key.specialPrimes === key.specialPrimes
      return times * (shared + own) - (isHoisted ? shared : 0)
    }),
  )
}

/**
 * The paths from one rotation to another that are worth trying. A key for over half the slots is a short step to the
 * right, and saves going the long way round. The keys' steps are falling.
 */
function pathsOf(start: number, end: number, keys: readonly KeySpec[], slots: number): Leg[][] {
  const [key] = keys
  const most = key && stepOf(key) > slots / 2 ? MOST_BACK_STEPS : 0
  const paths: Leg[][] = []
  const back: Leg[] = []
  for (let from = start; ; from = (from + stepOf(key)) % slots) {
    const forward = greedyPath(from, end, keys)
    if (forward) paths.push([...back, ...forward])
    if (back.length === most) return paths
    back.push({ from, key, times: 1 })
  }
}

/** Takes the longest steps first, and never passes the end. */
function greedyPath(start: number, end: number, keys: readonly KeySpec[]): Leg[] | undefined {
  const legs: Leg[] = []
  let from = start
  for (const key of keys) {
    const times = Math.floor((end - from) / stepOf(key))
    if (times <= 0) continue
    legs.push({ from, key, times })
    from += times * stepOf(key)
  }
  return from === end ? legs : undefined
}
