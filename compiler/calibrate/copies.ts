// The noisy copies that calibration asks of an encoder, where the client will draw the noise.

import type { Copying } from '../../common/encoder/noisy.js'
import type { Noise } from '../../common/models/description.js'
import { seededRandom } from '../../engine/math/random.js'

/** An input with this many noisy copies shows how it would vote. */
export const GROUP_COPIES = 64
const FIRST_GROUPS = 64

/**
 * Some inputs get a group of copies, and the others one. Groups grow rarer but never stop, since the data may be sorted
 * by class and its length is unknown.
 */
export function calibrationCopying(noise: Noise): Copying {
  return {
    noise,
    random: seededRandom('calibration copies'),
    countFor: (position) => (position % Math.ceil((position + 1) / FIRST_GROUPS) === 0 ? GROUP_COPIES : 1),
  }
}
