// A matrix times a vector by its diagonals (Halevi and Shoup, CRYPTO 2014), in baby steps and giant steps.
// The baby steps all rotate the operand, so they can be hoisted. The giant steps repeat one rotation, and so one key.

import { runLengths } from '../math/vectors.js'
import type { Constant } from '../program/program.js'
import type { Assembler, Value } from './assembler.js'

/** out[t] = Σ diagonal d at t × in[t + d], over d < count. Gives a product, for one level past the operand's own. */
export function multiplyMatrix(
  math: Assembler,
  operand: Value,
  diagonals: Constant,
  count: number,
  babySteps: number,
): Value {
  const babies = Array.from({ length: Math.min(count, babySteps) }, (_, step) =>
    math.rescale(math.rotate(operand, step)),
  )
  const sizes = runLengths(count, babySteps)
  const group = (index: number): Value =>
    math.multiplyDiagonals(babies.slice(0, sizes[index]), diagonals, index * babySteps)
  let total = group(sizes.length - 1)
  for (let index = sizes.length - 2; index >= 0; index--)
    total = math.add(math.rotate(total, babySteps), group(index))
  return total
}
