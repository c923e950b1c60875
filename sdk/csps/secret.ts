// A secret is the projection of Gaussian noise. The spectrum of such noise has independent, uniform phases but for
// a real channel's symmetry, and projection keeps nothing else. So the phases are drawn directly, with no transform.

import type { PlaneTransform } from './fourier/plane.js'

/** Enough for a 28 × 28 channel in one request, with the pairs that are rejected. */
const words = new Int32Array(1152)

/** Fills `spectrum` with that of a fresh secret, from the platform's cryptographic generator. */
export function drawSecret({ height, width }: PlaneTransform, spectrum: Float64Array): void {
  // A uniform point of the disc has a uniform angle, and so has its square, whose length needs no root.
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

  // These columns are their own mirror images. A bin that is its own is real, and keeps only a sign.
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
