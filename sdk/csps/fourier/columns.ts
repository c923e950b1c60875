// The Fourier transform of every column of a grid of complex numbers, in place.
//
// It is the Good–Thomas algorithm: a length with coprime factors, as in 84 = 4 · 3 · 7, splits into short transforms
// with no twiddle factors. Each takes the same rows in every column, so its inner loop runs along those rows.

import { type Butterfly, butterflyOf } from './butterflies.js'
import type { Allocate } from './line.js'

export class ColumnTransform {
  private readonly steps: { butterfly: Butterfly; from: Int32Array; to: Int32Array }[] = []

  /** A row is `rowLength` numbers: real part, imaginary part, and so on. */
  constructor(
    rows: number,
    private readonly rowLength: number,
    allocate: Allocate,
  ) {
    for (const factor of primePowers(rows)) {
      const butterfly = butterflyOf(factor, allocate)
      for (let first = 0; first < rows; first += factor) {
        const group = Int32Array.from({ length: factor }, (_, j) => (first + (j * rows) / factor) % rows)
        // Result k goes to the row that is k modulo the factor, which leaves the last step's results in order.
        const results = group.toSorted((a, b) => (a % factor) - (b % factor))
        const [from, to] = [group, results].map((list) => list.map((row) => row * rowLength))
        this.steps.push({ butterfly, from, to })
      }
    }
  }

  /** Forward, and unnormalised. */
  transform(grid: Float64Array): void {
    for (const { butterfly, from, to } of this.steps) butterfly(grid, from, to, this.rowLength)
  }
}

function* primePowers(length: number): Generator<number> {
  for (let prime = 2, rest = length; rest > 1; prime++) {
    let power = 1
    for (; rest % prime === 0; rest /= prime) power *= prime
    if (power > 1) yield power
  }
}
