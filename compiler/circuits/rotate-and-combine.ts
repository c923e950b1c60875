// Sums and products over a run of slots, by doubling. Values go in and come out at a product's scale.

import type { Constant } from '../../engine/program/program.js'
import type { Assembler, Value } from './assembler.js'

type Combine = (left: Value, right: Value) => Value

/** Slot t becomes the sum of `count` slots from t, `step` apart. Spends no level. */
export function rotateAndSum(math: Assembler, value: Value, count: number, step: number): Value {
  const add: Combine = (left, right) => math.add(left, right)
  return joinRuns(math, doubledRuns(math, value, count, step, add), count, step, add)
}

/**
 * Slot t becomes the product of `count` slots from t, for ⌈log₂ count⌉ levels. A selector multiplies the shortest run,
 * so it costs a level only when `count` is a power of two. It is read `selectorOffset(count)` slots after t.
 */
export function rotateAndMultiply(math: Assembler, value: Value, count: number, selector?: Constant): Value {
  const multiply: Combine = (left, right) => math.multiply(math.rescale(left), math.rescale(right))
  const runs = doubledRuns(math, value, count, 1, multiply)
  if (selector) runs[0] = math.multiplyConstant(math.rescale(runs[0]), selector)
  return joinRuns(math, runs, count, 1, multiply)
}

export function selectorOffset(count: number): number {
  return count - runWidths(count)[0]
}

/** The powers of two that add up to `count`, rising. */
function runWidths(count: number): number[] {
  return [...count.toString(2)].reverse().flatMap((bit, power) => (bit === '1' ? [2 ** power] : []))
}

/** The sum or product over a run of each of `runWidths(count)`. */
function doubledRuns(math: Assembler, value: Value, count: number, step: number, combine: Combine): Value[] {
  let run = value
  let width = 1
  return runWidths(count).map((wanted) => {
    for (; width < wanted; width *= 2) run = combine(run, math.rotate(run, width * step))
    return run
  })
}

/** Lays the runs end to end, the shortest last. Each rotation waits for the lowest level that serves. */
function joinRuns(math: Assembler, runs: Value[], count: number, step: number, combine: Combine): Value {
  const widths = runWidths(count)
  return runs.reduce((tail, run, index) =>
    combine(run, math.rotate(math.atMost(tail, run.primes), widths[index] * step)),
  )
}
