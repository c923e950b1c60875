// The last pass: gives every key switch its key, and numbers the instructions.

import type { KeySpec } from '../../common/ckks/keys.js'
import type { Instruction, Program } from '../../engine/program/program.js'
import type { Circuit } from '../circuits/assembler.js'
import { type Demand, demandsOf, isKeySwitch, routeOf, stepOf } from './routes.js'

export function assignKeys(
  { operations, guard: _guard, ...data }: Circuit,
  keys: readonly KeySpec[],
): Program {
  const demands = demandsOf(operations)
  const instructions: Instruction[] = []
  const positions = new Map<number, number>()
  /** For each value that is switched, the position of its result by step. */
  const switched = new Map<number, Map<number, number>>()

  for (const operation of operations) {
    const operands = operation.operands.map((operand) => positions.get(operand) as number)
    if (operation.op === 'imaginaryPart') throw new Error('The refreshes must be cut first.')
    if (!isKeySwitch(operation)) {
      const { id, ...instruction } = operation
      positions.set(id, instructions.push({ ...instruction, operands }) - 1)
      continue
    }
    const { id, op, primes, scale, stage } = operation
    const [source] = operation.operands
    if (!switched.has(source)) {
      const demand = demands.get(source) as Demand
      const legs = routeOf(demand, keys)
      if (!legs) throw new Error(`No key serves ${op} ${demand.steps.join()} at ${primes} primes.`)
      const results = new Map([[0, operands[0]]])
      // One hop at a time, nearest first, so that those from one value are adjacent.
      const hops = legs.flatMap(({ from, key, times }) =>
        Array.from({ length: times }, (_, hop) => ({ from: from + hop * stepOf(key), key })),
      )
      for (const { from, key } of hops.sort((a, b) => a.from - b.from)) {
        const hop = {
          op,
          key: keys.indexOf(key),
          operands: [results.get(from) as number],
          primes,
          scale,
          stage,
        }
        results.set(from + stepOf(key), instructions.push(hop) - 1)
      }
      switched.set(source, results)
    }
    positions.set(id, switched.get(source)?.get(operation.op === 'rotate' ? operation.step : 0) as number)
  }
  const results = data.results?.map((id) => positions.get(id) as number)
  return { ...data, ...(results && { results }), instructions }
}
