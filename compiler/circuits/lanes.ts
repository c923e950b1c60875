// Constants and rotations within the blocks of a transformer's tokens.

import { tabulate } from '../../engine/math/vectors.js'
import type { Constant } from '../../engine/program/program.js'
import { TOKEN_SLOTS } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'

/** Slots that repeat every `period`. */
export function repeating(period: number, at: (slot: number) => number): Constant {
  const pattern = { units: period, cycle: period, stride: period, reach: period }
  return { kind: 'vector', values: tabulate(period, at), pattern, padding: 0 }
}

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
