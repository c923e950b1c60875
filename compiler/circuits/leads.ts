// How far a class that is known only under encryption leads each of its rivals, in every sample at once.

import { cellSize } from '../layout/cells.js'
import type { Assembler, Value } from './assembler.js'
import { rotateAndSum } from './rotate-and-combine.js'

/**
 * The mask is made this many times as large. The leads get a scale that much finer, so their refresh adds less noise.
 */
export const MASK_GAIN = 2

/**
 * `halves` have the logits z of the even cells and of the odd ones, and the mask has m in the even cells, with 0 in every
 * other slot. A class j gives mⱼ · (zⱼ − zₖ) to each of the c − 1 slots before its own, one for each rival k. So with one
 * class in the mask the samples' runs do not meet, and every other slot is a tie. Gives a product.
 */
export function leadsOver(
  math: Assembler,
  halves: readonly Value[],
  enlarged: Value,
  classes: number,
): Value {
  // A product with the integer 1, which only changes the scale.
  const mask = math.multiplyNumber(enlarged, 1 / MASK_GAIN, enlarged.scale * MASK_GAIN)
  const runs = rotateAndSum(math, mask, classes, 1)
  const inBoth = (ofEven: Value, factors: readonly Value[]): Value =>
    math.relinearize(
      math.add(
        math.tensor(ofEven, factors[0]),
        math.tensor(math.rotate(ofEven, cellSize(classes)), factors[1]),
      ),
    )
  const own = rotateAndSum(math, inBoth(mask, halves), classes, 1)
  // A run may start before its cell, so a copy of the logits goes there.
  const doubled = halves.map((logits) => math.add(logits, math.rotate(logits, classes)))
  const rivals = inBoth(runs, doubled)
  return math.add(own, math.multiplyNumber(rivals, -1, rivals.scale))
}
