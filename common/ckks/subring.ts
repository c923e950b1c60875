// Slots that repeat with period p lie in a subring, where a row in NTT form is 2p runs of equal residues. So replacing
// each run by its mean projects any row on that subring.

import { addMod, inverseMod, multiplyMod } from './modular.js'
import type { NttResidues } from './residues.js'

/** Cuts the row of each prime into `runs` runs, and gives the mean of each. */
export function runMeans(
  rows: NttResidues,
  ringDegree: number,
  primes: readonly number[],
  runs: number,
): NttResidues {
  const means = new Uint32Array(primes.length * runs)
  const length = ringDegree / runs
  for (const [index, prime] of primes.entries()) {
    const overLength = inverseMod(length, prime)
    for (let run = index * runs; run < (index + 1) * runs; run++) {
      let sum = 0
      for (let place = run * length; place < (run + 1) * length; place++)
        sum = addMod(sum, rows[place], prime)
      means[run] = multiplyMod(sum, overLength, prime)
    }
  }
  return means
}

/** Expands the means into whole rows, which it writes to `rows`. */
export function spreadRuns(means: NttResidues, rows: NttResidues): void {
  const length = rows.length / means.length
  for (let place = 0; place < rows.length; place++) rows[place] = means[Math.floor(place / length)]
}
