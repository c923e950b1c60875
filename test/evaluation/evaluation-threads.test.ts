import { expect, test } from 'vitest'
import { threadsThatFit } from '../../evaluation/phoenix.js'
import { planOfDiagonals } from '../support/large-plan.js'

test('an evaluation takes a thread for each core only if their weights fit in memory', () => {
  const plan = planOfDiagonals(100_000)
  expect([64e9, 8e9, 1e9].map((memoryBytes) => threadsThatFit(plan, 16, memoryBytes))).toEqual([16, 4, 1])
})
