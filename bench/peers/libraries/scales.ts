// A program's scales are exact for Veil's primes. This makes them exact for a peer's.

import type { Instruction } from '../../../engine/program/program.js'
import { isSameScale } from '../../../engine/program/validate.js'

/**
 * Each instruction's scale, where a rescale from n primes divides by `lastPrime(n)`. A product with a number or a
 * plaintext can have any scale, so the scale that a result should have is passed back until it meets one.
 */
export function scalesOn(
  instructions: readonly Instruction[],
  lastPrime: (primes: number) => number,
): number[] {
  const uses = instructions.map(() => 0)
  for (const { operands } of instructions) for (const operand of new Set(operands)) uses[operand]++
  const scales: number[] = []

  /** A value with several uses cannot please them all, and aims at the scale that it has in Veil. */
  const settle = (position: number, wanted?: number): number => {
    const instruction = instructions[position]
    scales[position] ??= nearest(instruction, (uses[position] === 1 && wanted) || instruction.scale)
    return scales[position]
  }
  const nearest = ({ op, operands, primes, scale }: Instruction, wanted: number): number => {
    const [first, second] = operands
    switch (op) {
      case 'input':
        return scale
      case 'rescale':
        // Where a peer skips it, the product before it keeps its own scale, or a plaintext would have no bits.
        if (lastPrime(primes + 1) === 1) return settle(first)
        return settle(first, wanted * lastPrime(primes + 1)) / lastPrime(primes + 1)
      case 'multiply':
        return settle(second) * settle(first, wanted / settle(second))
      case 'add': {
        const left = settle(first, wanted)
        if (!isSameScale(left, settle(second, left))) throw new Error('The scales of a sum differ.')
        return left
      }
      case 'multiplyNumber':
      case 'multiplyConstant':
      case 'multiplyDiagonals':
        // A whole number is a factor that leaves the scale alone.
        if (scale === instructions[first].scale) return settle(first, wanted)
        for (const operand of operands) settle(operand)
        return wanted
      default:
        return settle(first, wanted)
    }
  }
  settle(instructions.length - 1)
  return scales
}
