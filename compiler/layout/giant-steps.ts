// The order in which a sum of rotated terms is taken. Each term is rotated only as far as an earlier one, and added to it.

import { leastBy, sum } from '../../engine/math/vectors.js'

/** When a step is no single rotation from any earlier one, this many of the nearest are tried as its parent. */
const NEAREST_TRIED = 32

/** Splits a step into powers of two, largest first. */
export function hopsOf(step: number): number[] {
  return [...step.toString(2)].flatMap((bit, at, bits) => (bit === '1' ? 2 ** (bits.length - 1 - at) : []))
}

/**
 * The key switches that a step takes. `keyed` has the steps with a key, and any other power of two counts as two
 * switches.
 */
export function hopCount(step: number, keyed: readonly number[]): number {
  return sum(hopsOf(step).map((hop) => (keyed.length === 0 || keyed.includes(hop) ? 1 : 2)))
}

/**
 * For each of these rising steps but 0, the smaller one that it is added to, or 0. Where the keys are still to be chosen,
 * that is the one before, as in Horner's rule, which needs the fewest. With `keyed` steps it is a bushy tree, since a sum
 * that is rotated again costs about twice what a single term does.
 */
export function parentsOf(steps: readonly number[], keyed: readonly number[]): Map<number, number> {
  const parents = new Map<number, number>()
  const [earlier, sums] = [[0], new Set([0])]
  for (const step of steps.filter((each) => each > 0)) {
    const near = keyed.map((key) => step - key).filter((each) => each === 0 || parents.has(each))
    const tried = keyed.length > 0 ? [...earlier.slice(-NEAREST_TRIED).reverse(), 0] : earlier.slice(-1)
    const parent =
      near.find((each) => sums.has(each)) ??
      near.at(-1) ??
      leastBy(tried, (each) => hopCount(step - each, keyed))
    parents.set(step, parent)
    sums.add(parent)
    earlier.push(step)
  }
  return parents
}
