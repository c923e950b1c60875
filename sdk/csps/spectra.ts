// What the HRR does to a channel's spectrum, bin by bin and in place.

/** Rounding leaves about 10⁻¹⁶ of the largest bin in one that should be empty, as in a flat image. */
const EMPTY_BIN_RATIO = 1e-13

function power(spectrum: Float64Array, at: number): number {
  return spectrum[at] * spectrum[at] + spectrum[at + 1] * spectrum[at + 1]
}

/** A bin with no more power than this is empty. */
function emptyPower(spectrum: Float64Array): number {
  let largest = 0
  for (let at = 0; at < spectrum.length; at += 2) largest = Math.max(largest, power(spectrum, at))
  return largest * EMPTY_BIN_RATIO ** 2
}

/** Gives every bin magnitude 1. An empty bin has no phase, and becomes 1. */
export function keepPhases(spectrum: Float64Array): void {
  const empty = emptyPower(spectrum)
  for (let at = 0; at < spectrum.length; at += 2) {
    const binPower = power(spectrum, at)
    const scale = binPower > empty ? 1 / Math.sqrt(binPower) : 0
    spectrum[at] = scale ? scale * spectrum[at] : 1
    spectrum[at + 1] *= scale
  }
}

/** Replaces each bin by its reciprocal. Returns false, with the spectrum partly changed, if a bin is empty. */
export function reciprocate(spectrum: Float64Array): boolean {
  const empty = emptyPower(spectrum)
  for (let at = 0; at < spectrum.length; at += 2) {
    const binPower = power(spectrum, at)
    if (binPower <= empty) return false
    spectrum[at] /= binPower
    spectrum[at + 1] /= -binPower
  }
  return true
}

/** Conjugates each bin, which for magnitude 1 is its reciprocal. */
export function conjugate(spectrum: Float64Array): void {
  for (let at = 1; at < spectrum.length; at += 2) spectrum[at] = -spectrum[at]
}

/** Channel `index` of a tensor, or of a list of spectra. */
export function channelOf<T extends Float32Array | Float64Array>(
  tensor: T,
  index: number,
  length: number,
): T {
  return tensor.subarray(index * length, (index + 1) * length) as T
}
