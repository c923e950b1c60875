import type { Contender } from './contender.js'
import type { Timings } from './report.js'
import type { Workload } from './workload.js'

export interface Heat {
  readonly timings: Timings
  /** Each contender's prediction, decrypted. */
  readonly results: ReadonlyMap<string, ArrayLike<number>>
}

export interface Rounds {
  readonly rounds: number
  /** For a contender whose prediction is too slow to time in every round. */
  readonly predictOnce?: boolean
}

/** Times every task on each contender in turn, round after round. */
export async function runHeat(
  { programs }: Workload,
  contenders: Readonly<Record<string, Contender>>,
  { rounds, predictOnce }: Rounds,
): Promise<Heat> {
  const timings: Timings = new Map()
  const results = new Map<string, ArrayLike<number>>()
  // Round 0 is not counted: it fills each library's memory pools, and has Veil's executor encode the weights.
  for (let round = 0; round <= rounds; round++) {
    console.error(
      `${Object.keys(contenders).join(', ')}: ${round === 0 ? 'warming up' : `round ${round} of ${rounds}`}`,
    )
    const note = (task: string, name: string, seconds: number): void => {
      const times = timings.get(task) ?? new Map<string, number[]>()
      if (round > 0) timings.set(task, times.set(name, [...(times.get(name) ?? []), seconds]))
    }
    for (const [name, { transform }] of Object.entries(contenders)) {
      if (transform) note('NTT', name, await transform())
    }
    for (const [task, { repeats }] of Object.entries(programs)) {
      if (task === 'prediction' && predictOnce && round > 1) continue
      for (const [name, contender] of Object.entries(contenders)) {
        note(task, name, (await contender.run(task)) / repeats)
        if (task === 'prediction') results.set(name, await contender.decrypt())
      }
    }
  }
  return { timings, results }
}
