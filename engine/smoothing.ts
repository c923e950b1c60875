// Step 1's noise, in the input's own units.

import type { CertificateSettings } from '../common/models/description.js'
import { drawNoise } from '../common/models/noise.js'
import { type RandomSource, seededRandom } from './math/random.js'

/** Past this, seeded draws are made again for each reader. */
const MOST_KEPT_VALUES = 2 ** 20

/** A noise vector for each sample. Preselection has draws of its own, so it costs nothing of α. */
export interface Draws {
  readonly preselection: Iterable<Float64Array>
  readonly voting: Iterable<Float64Array>
}

/** They can be read once. */
export function drawSamples(settings: CertificateSettings, features: number, random: RandomSource): Draws {
  return {
    preselection: drawNoise(settings.noise, features, settings.preselectSamples, random),
    voting: drawNoise(settings.noise, features, settings.samples, random),
  }
}

/** The same draws each time that they are read, for comparing back ends. A server never uses them. */
export function seededDraws(settings: CertificateSettings, features: number, seed: string): Draws {
  const drawn = (name: keyof Draws): Iterable<Float64Array> =>
    drawSamples(settings, features, seededRandom(`${seed} ${name}`))[name]
  const areKept = features * (settings.samples + settings.preselectSamples) <= MOST_KEPT_VALUES
  const repeatable = (name: keyof Draws): Iterable<Float64Array> =>
    areKept ? [...drawn(name)] : { [Symbol.iterator]: () => drawn(name)[Symbol.iterator]() }
  return { preselection: repeatable('preselection'), voting: repeatable('voting') }
}
