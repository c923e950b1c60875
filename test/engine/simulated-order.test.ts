import fc from 'fast-check'
import { expect, test } from 'vitest'
import { withSumsTogether } from '../../engine/evaluators/simulated/order.js'
import { resultsOf } from '../../engine/program/program.js'

/** Few operands, so that many sums share theirs. */
const programs = fc
  .array(fc.tuple(fc.constantFrom('multiplyDiagonals', 'add'), fc.nat(2), fc.nat(99)), { maxLength: 80 })
  .map((steps) => ({
    instructions: [
      { op: 'input', operands: [], name: 0 },
      ...steps.map(([op, near, far], at) => ({
        op,
        operands: [near % (at + 1), op === 'add' ? far % (at + 1) : 0],
        name: at + 1,
      })),
    ],
  }))

test('moving sums together keeps what each instruction reads, and the result', () => {
  fc.assert(
    fc.property(programs, (program) => {
      const moved = withSumsTogether(program)
      const nameAt = (position) => moved.instructions[position].name
      const restored = moved.instructions.map((each) => ({ ...each, operands: each.operands.map(nameAt) }))
      expect(restored.toSorted((a, b) => a.name - b.name)).toEqual(program.instructions)
      expect(moved.instructions.every(({ operands }, at) => operands.every((from) => from < at))).toBe(true)
      expect(resultsOf(moved).map(nameAt)).toEqual(resultsOf(program))
    }),
  )
})

test('a sum moves up beside the first of its operands', () => {
  const sum = { op: 'multiplyDiagonals', operands: [0] }
  const instructions = [{ op: 'input', operands: [] }, sum, { op: 'rotate', operands: [1] }, sum]
  expect(withSumsTogether({ instructions }).instructions.map(({ op }) => op)).toEqual([
    'input',
    'multiplyDiagonals',
    'multiplyDiagonals',
    'rotate',
  ])
})
