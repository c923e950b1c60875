// Products with plaintexts that are only added up, some of them after a multiplication by i, make one sum. An evaluator can
// then multiply each ciphertext once, by a complex weight.

import type { Instruction } from './program.js'

/** A sum of the products at these positions, of which the `imaginary` ones are multiplied by i. */
export interface ProductSum {
  readonly real: readonly number[]
  readonly imaginary: readonly number[]
  /** The positions of its products, and of the instructions that combine them, but for the last. */
  readonly inner: readonly number[]
}

/**
 * The largest such sums, by the position of their result. None spans more than `reach` instructions. `onlyReader` gives the
 * one instruction that reads a value, if there is just one.
 */
export function productSumsOf(
  instructions: readonly Instruction[],
  onlyReader: (position: number) => number | undefined,
  reach: number,
): Map<number, ProductSum> {
  const sums = new Map<number, ProductSum>()
  for (const [position, { op, operands }] of instructions.entries()) {
    if (op === 'multiplyDiagonals' || op === 'multiplyConstant')
      sums.set(position, { real: [position], imaginary: [], inner: [] })
    if (op !== 'add' && op !== 'multiplyI') continue
    const parts = operands.flatMap((operand) => (onlyReader(operand) === position && sums.get(operand)) || [])
    const [real, imaginary] = [parts.flatMap((part) => part.real), parts.flatMap((part) => part.imaginary)]
    const inner = [...parts.flatMap((part) => part.inner), ...operands]
    if (parts.length < operands.length || position - Math.min(...inner) > reach) continue
    if (op === 'multiplyI' && imaginary.length > 0) continue
    for (const operand of operands) sums.delete(operand)
    sums.set(position, op === 'add' ? { real, imaginary, inner } : { real: [], imaginary: real, inner })
  }
  return sums
}
