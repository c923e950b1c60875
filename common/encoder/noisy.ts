// The noisy copies of a certificate over an encoder's input. Noise goes on the prepared values, which for a photograph
// are its resized and cropped pixels from 0 to 1, so the radius is in those units. Nothing is clipped or rounded to
// bytes afterwards: the mean and deviation, like the graph, are part of the classifier that is smoothed.

import type { Noise } from '../models/description.js'
import { drawNoise } from '../models/noise.js'
import type { RandomSource } from '../random.js'
import type { Encoder } from './encoder.js'
import type { Prepared } from './feeds.js'

/** How to make the noisy copies of a dataset's inputs. `countFor` gives the number for the input at a position. */
export interface Copying {
  readonly noise: Noise
  readonly random: RandomSource
  countFor(position: number): number
}

export async function encodeNoisy(
  encoder: Encoder,
  { values }: Prepared,
  noise: Noise,
  count: number,
  random: RandomSource,
): Promise<Float32Array[]> {
  const encodings: Float32Array[] = []
  const copy = new Float32Array(values.length)
  for (const draw of drawNoise(noise, values.length, count, random)) {
    for (let at = 0; at < copy.length; at++) copy[at] = values[at] + draw[at]
    encodings.push(...(await encoder.run([{ values: copy }])))
  }
  return encodings
}
