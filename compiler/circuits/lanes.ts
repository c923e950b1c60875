// Rotations and sums within the blocks of a transformer's tokens.

import { TOKEN_SLOTS } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'

/** Keys rotate only to the left, so a negative step goes the long way round. */
export function rotateBy(math: Assembler, value: Value, step: number): Value {
  return math.rotate(value, step & (TOKEN_SLOTS - 1))
}

/** The ciphertexts in groups of `depth`. */
export function inGroups(parts: readonly Value[], depth: number): Value[][] {
  return Array.from({ length: parts.length / depth }, (_, group) =>
    parts.slice(group * depth, (group + 1) * depth),
  )
}

export function addAll(math: Assembler, terms: readonly Value[]): Value {
  return terms.reduce((total, term) => math.add(total, term))
}
