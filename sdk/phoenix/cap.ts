// A limit on the bytes of one call. A client's work is proportional to them, so it bounds that too.

import { VeilError } from '../../common/errors.js'
import { inBulk, type PhoenixDescription } from '../../common/models/description.js'
import { callBytes } from '../../common/models/traffic.js'

/** Every model that the compiler accepts is within this. */
const DEFAULT_MAX_PREDICTION_MB = 1000

export interface Cap {
  /** The most megabytes, both ways together, that one prediction may take. By default 1000. Keys do not count. */
  maxPredictionMb?: number
}

const megabytesOf = (description: PhoenixDescription): number => callBytes(description) / 1e6

/** Throws if a single call is over the cap. If only a bulk call is, gives the description without its bulk form. */
export function withinCap(
  offered: PhoenixDescription,
  { maxPredictionMb: cap = DEFAULT_MAX_PREDICTION_MB }: Cap,
): PhoenixDescription {
  if (!(cap > 0)) throw new VeilError('INVALID_ARGUMENT', `maxPredictionMb is ${cap}; give a number above 0.`)
  const needed = megabytesOf(offered)
  if (needed > cap) {
    throw new VeilError(
      'FAILED_PRECONDITION',
      `Version ${offered.version} of ${offered.name} is refused: a prediction takes ${Math.ceil(100 * needed) / 100} MB, ` +
        `and the limit is ${cap} MB. Set maxPredictionMb (--max-prediction-mb) to accept it.`,
    )
  }
  const bulk = inBulk(offered)
  return bulk && megabytesOf(bulk) > cap ? { ...offered, bulk: undefined } : offered
}
