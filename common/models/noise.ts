// A certificate's noise, and who adds it.

import { gaussians, type RandomSource, uniforms } from '../random.js'
import { type CertificateSettings, forFeature, type Noise } from './description.js'

/** Bounds the memory that draws take before they are read. */
const VALUES_AT_ONCE = 2 ** 19
const DRAWS_AT_ONCE = 128

/** The noise's σ or half-width: one for all features, or one for each. */
export function noiseSizes(noise: Noise): number[] {
  return [noise.guarantee === 'l1' ? noise.halfWidth : noise.sigma].flat()
}

/**
 * Yields `count` noise vectors of `features` values. They are drawn a few at a time, since all at once could take
 * gigabytes.
 */
export function* drawNoise(
  noise: Noise,
  features: number,
  count: number,
  random: RandomSource,
): Generator<Float64Array> {
  const uniform = noise.guarantee === 'l1'
  const stated = noiseSizes(noise)
  const sizes = new Float64Array(features).map((_, feature) => forFeature(stated, feature))
  const atOnce = Math.min(DRAWS_AT_ONCE, Math.ceil(VALUES_AT_ONCE / features))
  for (let left = count; left > 0; left -= atOnce) {
    const run = Math.min(left, atOnce)
    const values = (uniform ? uniforms : gaussians)(random, features * run)
    for (let draw = 0; draw < run; draw++) {
      const vector = values.subarray(draw * features, (draw + 1) * features)
      for (let i = 0; i < features; i++) vector[i] = (uniform ? 2 * vector[i] - 1 : vector[i]) * sizes[i]
      yield vector
    }
  }
}

/** The noise that the server adds to an input. There is none if the client has drawn it. */
export function serverNoiseOf(certificate: CertificateSettings | undefined): Noise | undefined {
  return certificate?.drawnByClient ? undefined : certificate?.noise
}
