// Rotations and sums within the blocks of a transformer's tokens.

import { TOKEN_SLOTS } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'
import { sumRotated } from './linear.js'

/** Rotates to the left, or to the right by a negative step. */
export function rotateBy(math: Assembler, value: Value, step: number): Value {
  return math.rotate(value, step & (TOKEN_SLOTS - 1))
}

/** Cuts a list into groups of `size`. The last may be short. */
export function inGroups<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, group) =>
    items.slice(group * size, (group + 1) * size),
  )
}

export function addAll(math: Assembler, terms: readonly Value[]): Value {
  return terms.reduce((total, term) => math.add(total, term))
}

/** Σ termAt(step) rotated by that step, over rising steps that may be negative. */
export function sumOfRotations(
  math: Assembler,
  steps: readonly number[],
  termAt: (step: number) => Value,
): Value {
  const terms = steps.map((step) => ({ first: step - steps[0], write: () => termAt(step) }))
  const total = sumRotated(math, terms, (value, step) => math.rotate(value, step))
  return rotateBy(math, total, steps[0])
}
