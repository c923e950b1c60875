// Reorders a program for simulation. A wide layer has many sums of the same rotated inputs, each with its own weights.
// Taken one at a time, they would spend their time fetching those inputs from memory again.

import { type Program, resultsOf } from '../../program/program.js'

/** The most sums in a batch. More would push their results out of the cache before they are read. */
const MOST_TOGETHER = 24

/** The same program, with each sum of diagonals moved up beside an earlier one of the same operands. */
export function withSumsTogether(program: Program): Program {
  const { instructions } = program
  const runs: number[][] = []
  const open = new Map<string, number[]>()
  for (const [position, { op, operands }] of instructions.entries()) {
    const name = op === 'multiplyDiagonals' ? operands.join() : undefined
    const earlier = name === undefined ? undefined : open.get(name)
    const run = earlier && earlier.length < MOST_TOGETHER ? earlier : []
    if (run.push(position) === 1) runs.push(run)
    if (name !== undefined) open.set(name, run)
  }
  const order = runs.flat()
  const positions = new Int32Array(order.length)
  for (const [now, before] of order.entries()) positions[before] = now
  const moved = (before: number): number => positions[before]
  return {
    ...program,
    instructions: order.map((at) => ({
      ...instructions[at],
      operands: instructions[at].operands.map(moved),
    })),
    results: resultsOf(program).map(moved),
  }
}
