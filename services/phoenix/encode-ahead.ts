// Which plans a worker gets ready before any caller asks. Encoding a large model's weights takes about as long as a
// prediction, and its first caller would otherwise wait for both.

import { sum } from '../../engine/math/vectors.js'
import type { Plan } from '../../engine/model/model.js'
import { weightBytes } from '../../engine/program/weights.js'
import { programBytes } from './prediction.js'
import { PROGRAMS_SHARE } from './worker-process.js'

/** Fewer weights are encoded in under a second, and need take no memory until they are asked for. */
const LEAST_BYTES = 100e6

/** The large ones. If a worker cannot keep them all, there are none, since only callers can show which are wanted. */
export function plansToEncodeAhead<Each extends Plan>(
  plans: readonly Each[],
  weightCacheBytes: number,
): Each[] {
  const bytes = plans.map(({ program, description }) => weightBytes(program, description.encryption).compact)
  const fit =
    sum(bytes) <= weightCacheBytes && sum(plans.map(programBytes)) <= PROGRAMS_SHARE * weightCacheBytes
  return plans.filter((_, at) => fit && bytes[at] >= LEAST_BYTES)
}
