// Draws HRR secrets. A secret is the projection of Gaussian noise, whose spectrum has independent, uniform phases,
// apart from a real channel's symmetry. Projection keeps only the phases, so they are drawn directly, with no
// transform.

import type { PlaneTransform } from './fourier/plane.js'

/** Enough for a 28 × 28 channel in one request, with the pairs that are rejected. */
const words = new Int32Array(1152)

/** Fills `spectrum` with that of a fresh secret, from the platform's cryptographic generator. */
export function drawSecret({ height, width }: PlaneTransform, spectrum: Float64Array): void {
  // Rejection sampling: a uniform point of the disc has a uniform angle. So has its square, which can be normalised
  // without a root.
  for (let at = 0, used = words.length; at < spectrum.length; used += 2) {
    if (used === words.length) {
      crypto.getRandomValues(words)
      used = 0
    }
    const u = words[used] + 0.5
    const v = words[used + 1] + 0.5
    const square = u * u + v * v
    if (square >= 2 ** 62) continue
    spectrum[at++] = (u * u - v * v) / square
    spectrum[at++] = (2 * u * v) / square
  }
  words.fill(0)

  // In these columns each bin must be the conjugate of its mirror row's. A bin that is its own mirror is real, and
  // keeps only a sign.
  const rowLength = spectrum.length / height
  for (const column of width % 2 === 0 ? [0, width] : [0]) {
    for (let row = 0; 2 * row <= height; row++) {
      const at = row * rowLength + column
      const mirror = ((height - row) % height) * rowLength + column
      spectrum[mirror] = at === mirror ? (spectrum[at] < 0 ? -1 : 1) : spectrum[at]
      spectrum[mirror + 1] = at === mirror ? 0 : -spectrum[at + 1]
    }
  }
}
