// An error in a regression's scores, in the units of its values.

import type { Primitive } from '../../common/formula.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { applyEnding } from '../../common/models/ending.js'
import { largest, spaced } from '../../engine/math/vectors.js'
import type { Trial } from '../calibrate/trials.js'
import { figure } from './numbers.js'

const MOST_TRIALS = 256
const MOST_LISTED_TARGETS = 6
const MAY_JUMP: readonly Primitive[] = ['floor', 'sign', 'less', 'equal']

/** For each target, the most that it moves on these inputs when each score is off by `error`. */
function valueErrors(
  { ending, result }: PhoenixDescription,
  trials: readonly Trial[],
  error: number,
): number[] {
  if (!ending) return [error]
  const moves = spaced(trials, MOST_TRIALS).flatMap(({ logits }) => {
    const scores = logits.slice(-result.slots.length)
    const exact = applyEnding(ending, scores)
    // The errors go all one way, or alternate in sign, which is what moves a softmax.
    return [1, -1].flatMap((sign) =>
      [1, -1].map((turn) =>
        applyEnding(
          ending,
          scores.map((score, at) => score + sign * turn ** at * error),
        ).map((value, target) => Math.abs(value - exact[target]) || 0),
      ),
    )
  })
  const errors = Array.from(moves[0], (_, target) => largest(moves.map((each) => each[target])))
  return errors.length > MOST_LISTED_TARGETS ? [largest(errors)] : errors
}

export function describeValueError(
  description: PhoenixDescription,
  trials: readonly Trial[],
  error: number,
): string {
  const { ending } = description
  // Even a tiny error can cross a jump, on an input that the trials may lack.
  if (ending?.formula.some(({ primitive }) => MAY_JUMP.includes(primitive)))
    return `${figure(error * largest(ending.gain.map(Math.abs)))} before the client's last steps`
  const errors = valueErrors(description, trials, error)
  const listed = errors.map((each) => figure(each)).join(', ')
  return errors.length > 1 ? `${listed}, target by target` : listed
}
