// Contenders take turns, so that a machine whose speed drifts slows all alike. A ratio is taken within one turn.

import { setTimeout as sleep } from 'node:timers/promises'
import type { Scores, Verdict } from '../../sdk/index.js'
import { duration, median, spread } from '../report.js'
import type { App } from './contender.js'

const PAUSE_MS = 250

/** Waits while client and server get ready for their next prediction, which must not slow another contender's. */
export const pause = (): Promise<void> => sleep(PAUSE_MS)

/** One after another, never at once. */
export async function inTurn<Side, Result>(
  sides: readonly Side[],
  act: (side: Side, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = []
  for (const [index, side] of sides.entries()) results.push(await act(side, index))
  return results
}

/** Gives each side's results, in the order of the turns. */
export async function takeTurns<Side, Result>(
  sides: readonly Side[],
  turns: number,
  act: (side: Side, turn: number) => Promise<Result>,
): Promise<Result[][]> {
  const results: Result[][] = sides.map(() => [])
  for (let turn = 0; turn < turns; turn++) {
    for (const [index, side] of sides.entries()) results[index].push(await act(side, turn))
  }
  return results
}

/** Each app's answers to the inputs, after one that loads its keys and encodes the weights. */
export async function race(
  apps: readonly App[],
  inputs: readonly Float32Array[],
): Promise<{ cold: (Scores | Verdict)[]; warm: (Scores | Verdict)[][] }> {
  const cold = await inTurn(apps, ({ calls }) => calls.predict(inputs[0]))
  return {
    cold,
    warm: await takeTurns(apps, inputs.length, async ({ calls }, turn) => {
      await pause()
      return calls.predict(inputs[turn])
    }),
  }
}

/** Each side's median time, and how many times as fast it is as the first side. */
export function againstFirst(sides: readonly (readonly { seconds: number }[])[]): string[] {
  return sides.map((turns, side) => {
    const time = duration(median(turns.map(({ seconds }) => seconds)))
    const ratios = turns.map(({ seconds }, turn) => sides[0][turn].seconds / seconds)
    return side === 0 ? time : `${time}, ${spread(ratios)}`
  })
}

export async function timed<Result>(act: () => Promise<Result>): Promise<Result & { seconds: number }> {
  const started = performance.now()
  return { ...(await act()), seconds: (performance.now() - started) / 1000 }
}
