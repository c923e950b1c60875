// What each thread of an evaluation runs. Ending the thread frees all that its judge holds.

import { Mutex } from 'async-mutex'
import { inTurn } from '../compiler/calibrate/runner.js'
import { runLengths } from '../engine/math/vectors.js'
import { serve } from '../sdk/threads/serve.js'
import { type Example, type Finding, Judge } from './judge.js'

export type JudgeOperations = typeof operations

let judge: Judge
let rows: number
const turns = new Mutex()

const operations = {
  async open(...[networks, plan, ...how]: Parameters<typeof Judge.open>): Promise<void> {
    judge = await Judge.open(networks, plan, ...how)
    rows = plan.description.upload.rows
  },
  /** Shares are dealt ahead, and each waits for the one before, so that the simulated noise repeats. */
  findings: (examples: readonly Example[], first: number): Promise<Finding[]> =>
    turns.runExclusive(async () => {
      const calls = await inTurn(runLengths(examples.length, rows), (length, call) =>
        judge.findings(examples.slice(call * rows, call * rows + length), first + call * rows),
      )
      return calls.flat()
    }),
}

serve(operations)
