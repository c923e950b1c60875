// Run-length forms of a description's long lists. Written out, one list for a 3 × 224 × 224 image would fill a message.

import { VeilError } from '../errors.js'

/** Run r is `counts[r]` copies of `values[r]`. */
export interface ValueRuns {
  counts: number[]
  values: number[]
}

/** Run r is `counts[r]` whole numbers that start at `firsts[r]` and go up by `steps[r]`. */
export interface IndexRuns {
  counts: number[]
  firsts: number[]
  steps: number[]
  /**
   * If n is over 1, the runs hold the list in this order: entries 0, n, 2n and so on, then entries 1, n + 1, 2n + 1,
   * and so on.
   */
  interleave?: number
}

/**
 * With more runs than this, interleavings are tried. An image whose channels lie side by side would have a run for each
 * pixel.
 */
const MOST_PLAIN_RUNS = 1024
const INTERLEAVES = Array.from({ length: 10 }, (_, bits) => 2 ** (bits + 1))

export function toValueRuns(list: readonly number[]): ValueRuns {
  const runs: ValueRuns = { counts: [], values: [] }
  for (const [index, value] of list.entries()) {
    if (value === list[index - 1]) runs.counts[runs.counts.length - 1]++
    else {
      runs.counts.push(1)
      runs.values.push(value)
    }
  }
  return runs
}

export function toIndexRuns(list: readonly number[]): IndexRuns {
  let best = indexRunsOf(list)
  for (const interleave of INTERLEAVES) {
    if (best.counts.length <= MOST_PLAIN_RUNS || list.length % interleave) break
    const runs = indexRunsOf(transposed(list, interleave))
    if (runs.counts.length < best.counts.length) best = { ...runs, interleave }
  }
  return best
}

/** Reads the list as a row-major table of this many columns, and gives it column by column. */
function transposed(list: readonly number[], columns: number): number[] {
  const rows = list.length / columns
  return list.map((_, at) => list[(at % rows) * columns + Math.floor(at / rows)])
}

function indexRunsOf(list: readonly number[]): IndexRuns {
  const runs: IndexRuns = { counts: [], firsts: [], steps: [] }
  for (let start = 0, end = 1; start < list.length; start = end++) {
    const step = end < list.length ? list[end] - list[start] : 0
    while (end < list.length && list[end] - list[end - 1] === step) end++
    runs.counts.push(end - start)
    runs.firsts.push(list[start])
    runs.steps.push(step)
  }
  return runs
}

/** Expands runs into their list. Throws, before it allocates, if they come to more than `limit` entries. */
export function fromRuns(runs: ValueRuns | IndexRuns, limit: number): number[] {
  const length = runs.counts.reduce((sum, count) => sum + count, 0)
  if (length > limit) {
    throw new VeilError('INVALID_ARGUMENT', `A list has ${length} entries, and the limit is ${limit}.`)
  }
  const interleave = ('interleave' in runs && runs.interleave) || 1
  if (length % interleave)
    throw new VeilError('INVALID_ARGUMENT', `A list of ${length} entries cannot interleave ${interleave}.`)
  const list = runs.counts.flatMap((count, run) =>
    Array.from({ length: count }, (_, index) =>
      'values' in runs ? runs.values[run] : runs.firsts[run] + index * runs.steps[run],
    ),
  )
  return interleave > 1 ? transposed(list, length / interleave) : list
}
