// One setting of one library takes turns with Veil.

import { inTurn, takeTurns } from '../../phoenix/turns.js'
import { median } from '../../report.js'
import type { Contender } from './contender.js'
import { VERDICT } from './tasks.js'

/** A kernel is too short for one run to be steady. */
const KERNEL_RUNS = 5

/** Each side's seconds in each turn. */
export interface Duel {
  readonly veil: readonly number[]
  readonly peer: readonly number[]
}

/** Compares the counts that a client would read. */
export function checkVotes(who: string, votes: readonly number[], expected: readonly number[]): void {
  const [got, wanted] = [votes, expected].map((all) => all.map((each) => Math.round(each) + 0).join(' '))
  if (got !== wanted) throw new Error(`${who} counted ${got}, and the simulator ${wanted}.`)
}

/** Races a peer on the verdict, and returns a duel for each form of Veil. */
export async function raceVerdict(
  peer: Contender,
  veils: readonly Contender[],
  turns: number,
): Promise<Duel[]> {
  const [theirs, ...ours] = await takeTurns([peer, ...veils], turns, (each) => each.run(VERDICT))
  return ours.map((veil) => ({ veil, peer: theirs }))
}

export async function raceKernels(
  peer: Contender,
  veil: Contender,
  kernels: readonly string[],
  turns: number,
): Promise<Map<string, Duel>> {
  const duel = async (time: (contender: Contender) => Promise<number>): Promise<Duel> => {
    const [theirs, ours] = await takeTurns([peer, veil], turns, time)
    return { veil: ours, peer: theirs }
  }
  const duels = new Map<string, Duel>()
  if (peer.transform) duels.set('NTT', await duel(async (each) => (await each.transform?.()) as number))
  for (const kernel of kernels) {
    const runs = Array<string>(KERNEL_RUNS).fill(kernel)
    duels.set(kernel, await duel(async (each) => median(await inTurn(runs, (task) => each.run(task)))))
  }
  return duels
}
