// The inner loops of a plain network. Each keeps four sums, so that an addition need not wait for the one before.

/** Writes to `totals` the dot products of a vector with four rows that lie end to end. */
export function fourDots(totals: Float64Array, rows: Float64Array, vector: Float64Array): void {
  const { length } = vector
  let a = 0
  let b = 0
  let c = 0
  let d = 0
  for (let k = 0; k < length; k++) {
    const value = vector[k]
    a += rows[k] * value
    b += rows[k + length] * value
    c += rows[k + 2 * length] * value
    d += rows[k + 3 * length] * value
  }
  totals[0] = a
  totals[1] = b
  totals[2] = c
  totals[3] = d
}

export type FourDots = typeof fourDots

/** Σ weights[w + k] · x[first + offsets[o + k]], for k under `length`. */
export function gatheredDot(
  weights: Float64Array,
  w: number,
  length: number,
  x: Float64Array,
  first: number,
  offsets: Int32Array,
  o: number,
): number {
  let a = 0
  let b = 0
  let c = 0
  let d = 0
  let k = 0
  for (; k + 4 <= length; k += 4) {
    a += weights[w + k] * x[first + offsets[o + k]]
    b += weights[w + k + 1] * x[first + offsets[o + k + 1]]
    c += weights[w + k + 2] * x[first + offsets[o + k + 2]]
    d += weights[w + k + 3] * x[first + offsets[o + k + 3]]
  }
  for (; k < length; k++) a += weights[w + k] * x[first + offsets[o + k]]
  return a + b + c + d
}
