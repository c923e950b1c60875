// Rotations and sums within the blocks of a transformer's tokens.

import { TOKEN_SLOTS } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'

/** Keys rotate only to the left, so a negative step goes the long way round. */
export function rotateBy(math: Assembler, value: Value, step: number): Value {
  return math.rotate(value, step & (TOKEN_SLOTS - 1))
}

/** In groups of `size`. The last may be short. */
export function inGroups<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, group) =>
    items.slice(group * size, (group + 1) * size),
  )
}

export function addAll(math: Assembler, terms: readonly Value[]): Value {
  return terms.reduce((total, term) => math.add(total, term))
}

const KEYED_STEPS = [1, 2, 8, 32, 64, 256, 512, 1024]

/** Σ termAt(step) rotated by that step, over rising steps. It is a tree with many leaves, since those cost least. */
export function sumOfRotations(
  math: Assembler,
  steps: readonly number[],
  termAt: (step: number) => Value,
): Value {
  const children = new Map<number, number[]>()
  for (const [at, step] of steps.entries()) {
    const parents = KEYED_STEPS.map((hop) => step - hop).filter((each) => children.has(each))
    const parent = parents.find((each) => children.get(each)?.length) ?? parents[0] ?? steps[at - 1]
    children.get(parent)?.push(step)
    children.set(step, [])
  }
  const sumFrom = (step: number): Value => {
    const below = (children.get(step) as number[]).map((child) => math.rotate(sumFrom(child), child - step))
    return addAll(math, [...below, termAt(step)])
  }
  return rotateBy(math, sumFrom(steps[0]), steps[0])
}
