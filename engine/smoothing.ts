// The noise of randomised smoothing, in the input's own units.

import type { CertificateSettings } from '../common/models/description.js'
import { drawNoise } from '../common/models/noise.js'
import { type RandomSource, seededRandom } from './math/random.js'

/** Seeded draws with more values than this are not kept, but made again each time that they are read. */
const MOST_KEPT_VALUES = 2 ** 20

/** A noise vector for each sample. Preselection has draws of its own, so it spends none of the error probability α. */
export interface Draws {
  readonly preselection: Iterable<Float64Array>
  readonly voting: Iterable<Float64Array>
}

/** Fresh draws for one call. They can be iterated only once. */
export function drawSamples(settings: CertificateSettings, features: number, random: RandomSource): Draws {
  return {
    preselection: drawNoise(settings.noise, features, settings.preselectSamples, random),
    voting: drawNoise(settings.noise, features, settings.samples, random),
  }
}

/** Draws that are the same each time that they are read, for comparing back ends. A server never uses them. */
export function seededDraws(settings: CertificateSettings, features: number, seed: string): Draws {
  const drawn = (name: keyof Draws): Iterable<Float64Array> =>
    drawSamples(settings, features, seededRandom(`${seed} ${name}`))[name]
  const areKept = features * (settings.samples + settings.preselectSamples) <= MOST_KEPT_VALUES
  const repeatable = (name: keyof Draws): Iterable<Float64Array> =>
    areKept ? [...drawn(name)] : { [Symbol.iterator]: () => drawn(name)[Symbol.iterator]() }
  return { preselection: repeatable('preselection'), voting: repeatable('voting') }
}
