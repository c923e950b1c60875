// Two thirds of a rotation's work is the division by its key's special primes. A value that is only added to or
// rotated again can do without it, so that a whole sum of rotations is divided once.

import type { KeySpec } from '../../common/ckks/keys.js'
import { type Program, resultsOf } from './program.js'

/** The positions of the values that are left undivided. `readers` is as `readersOf` gives it. */
export function undividedValues(
  program: Pick<Program, 'instructions' | 'results'>,
  keys: readonly KeySpec[],
  readers: readonly (readonly number[])[],
): Set<number> {
  const { instructions } = program
  const results = new Set(resultsOf(program))
  const products = unrelinearized(program)
  /** For each undivided value, its number of special primes. */
  const undivided = new Map<number, number>()

  const accepts = (reader: number, specialPrimes: number): boolean => {
    const instruction = instructions[reader]
    if ('key' in instruction) return keys[instruction.key].specialPrimes === specialPrimes
    return (
      instruction.op === 'add' &&
      !products.has(reader) &&
      instruction.operands.every((operand) => (undivided.get(operand) ?? specialPrimes) === specialPrimes)
    )
  }
  for (const [position, instruction] of instructions.entries()) {
    const specialPrimes =
      'key' in instruction
        ? keys[instruction.key].specialPrimes
        : Math.max(0, ...instruction.operands.map((operand) => undivided.get(operand) ?? 0))
    // A value is divided at once if it has one special prime, where a key switch must be SEAL's bit for bit, or if it
    // goes into two sums, which would each have to be divided.
    if (specialPrimes <= 1 || results.has(position)) continue
    const sums = readers[position].filter((reader) => instructions[reader].op === 'add')
    if (sums.length <= 1 && readers[position].every((reader) => accepts(reader, specialPrimes)))
      undivided.set(position, specialPrimes)
  }
  return new Set(undivided.keys())
}

/** The positions of the values that have three polynomials. */
function unrelinearized({ instructions }: Pick<Program, 'instructions'>): Set<number> {
  const found = new Set<number>()
  for (const [position, { op, operands }] of instructions.entries()) {
    if (op === 'multiply' || (op !== 'relinearize' && operands.some((operand) => found.has(operand))))
      found.add(position)
  }
  return found
}
