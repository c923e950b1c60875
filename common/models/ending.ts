// The last steps of the owner's model, which the client applies to the decrypted scores. In the clear they are exact
// and free, whereas under encryption an exponential or a quotient would need a costly approximation.

import { formulaValues } from '../formula.js'
import { type Ending, forFeature } from './description.js'

/** The most operations for one result. It bounds the time and memory that a server can make a client spend. */
export const MAX_ENDING_OPERATIONS = 2 ** 20

/** How many numbers the model gives for this many scores. */
export function outputCount(ending: Ending | undefined, scores: number): number {
  return ending ? (scores / ending.arity) * ending.outputs.length : scores
}

/** The model's outputs. Without an ending they are its scores. */
export function applyEnding(ending: Ending | undefined, scores: ArrayLike<number>): Float64Array {
  if (!ending) return Float64Array.from(scores)
  const { gain, offset, arity, formula, outputs } = ending
  const groups = scores.length / arity
  const argumentAt = (position: number): Float64Array =>
    new Float64Array(groups).map((_, group) => {
      const at = group * arity + position
      return forFeature(offset, at) + forFeature(gain, at) * scores[at]
    })
  const values = formulaValues(
    formula,
    Array.from({ length: arity }, (_, position) => argumentAt(position)),
  )
  return new Float64Array(groups * outputs.length).map(
    (_, at) => values[outputs[at % outputs.length]][Math.floor(at / outputs.length)],
  )
}

/** Yields each reason why the ending cannot be applied to this many scores. */
export function* endingFaults(ending: Ending, scores: number): Generator<string> {
  const { gain, offset, arity, formula, outputs } = ending
  if (scores % arity || [gain, offset].some(({ length }) => length !== 1 && length !== scores))
    yield `its ending does not fit its ${scores} scores`
  const readsAhead = formula.some(({ operands }, at) =>
    operands.some((operand) => typeof operand !== 'number' && operand.of >= arity + at),
  )
  if (readsAhead || outputs.some((output) => output >= arity + formula.length))
    yield 'its ending reads a value that it has not computed'
  const operations = (scores / arity) * (formula.length + outputs.length)
  if (operations > MAX_ENDING_OPERATIONS)
    yield `its ending takes ${operations} operations, and the limit is ${MAX_ENDING_OPERATIONS}`
}
