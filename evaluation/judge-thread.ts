// What each thread of an evaluation runs. Ending the thread frees all that its judge holds.

import { runLengths } from '../engine/math/vectors.js'
import { serve } from '../sdk/threads/serve.js'
import { type Example, type Finding, Judge } from './judge.js'

export type JudgeOperations = typeof operations

let judge: Judge
let rows: number

const operations = {
  async open(...[networks, plan, ...how]: Parameters<typeof Judge.open>): Promise<void> {
    judge = await Judge.open(networks, plan, ...how)
    rows = plan.description.upload.rows
  },
  findings: async (examples: readonly Example[], first: number): Promise<Finding[]> =>
    runLengths(examples.length, rows).flatMap((length, call) =>
      judge.findings(examples.slice(call * rows, call * rows + length), first + call * rows),
    ),
}

serve(operations)
