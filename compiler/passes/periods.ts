// After how many slots each value of a circuit repeats, whatever the input and the noise.

import { type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import { usedSlots } from '../../engine/program/program.js'
import { periodOfConstant, periodOfNoise } from '../../engine/program/slots.js'
import type { Circuit, Operation } from '../circuits/assembler.js'

/** A value that is the sum of another's rotations by every multiple of `step` under `span`. */
interface RotationSum {
  readonly step: number
  readonly span: number
}

/** Each value's period, by id. It is a power of two, and counts the slots of all rows. */
export function periodsOf(circuit: Circuit, parameters: CkksParameters): Map<number, number> {
  const { operations, constants, noise, copies, rows = 1 } = circuit
  const rowSlots = usedSlots(parameters, rows)
  const byId = new Map(operations.map((operation) => [operation.id, operation]))
  const periods = new Map<number, number>()
  const sums = new Map<number, RotationSum>()

  const ownPeriod = (operation: Operation): number => {
    // Inputs are written first, so an id is also a place among them.
    if (operation.op === 'input') return copies?.[operation.id].period ?? operation.period
    if ('constant' in operation) return rows * periodOfConstant(constants[operation.constant], rowSlots)
    return 'noise' in operation ? rows * periodOfNoise(noise[operation.noise], rowSlots) : 1
  }
  const sumOf = ({ op, operands: [left, right] }: Operation): RotationSum | undefined => {
    const rotated = byId.get(right)
    if (op !== 'add' || rotated?.op !== 'rotate' || rotated.operands[0] !== left) return undefined
    const before = sums.get(left)
    return { step: before?.span === rotated.step ? before.step : rotated.step, span: 2 * rotated.step }
  }

  for (const operation of operations) {
    const period = Math.max(
      ownPeriod(operation),
      ...operation.operands.map((id) => periods.get(id) as number),
    )
    const sum = sumOf(operation)
    if (sum) sums.set(operation.id, sum)
    // A sum that goes all the way round is the same wherever it starts.
    const isFolded = sum && sum.span % period === 0 && slotCount(parameters) % sum.step === 0
    periods.set(operation.id, isFolded ? Math.min(period, sum.step) : period)
  }
  return periods
}
