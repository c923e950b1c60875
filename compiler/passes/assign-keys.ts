// The last pass: gives every key switch its key, and numbers the instructions.

import type { KeySpec } from '../../common/ckks/keys.js'
import { type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import type { Instruction, Program } from '../../engine/program/program.js'
import type { Circuit } from '../circuits/assembler.js'
import { type Demand, demandsOf, isKeySwitch, type Leg, routeOf, stepOf } from './routes.js'

export function assignKeys(
  { operations, guard: _guard, ...data }: Circuit,
  keys: readonly KeySpec[],
  parameters: CkksParameters,
): Program {
  const slots = slotCount(parameters)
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
      const legs = routeOf(demand, keys, slots)
      if (!legs) throw new Error(`No key serves ${op} ${demand.steps.join()} at ${primes} primes.`)
      const results = new Map([[0, operands[0]]])
      for (const { from, to, key } of hopsInOrder(legs, slots)) {
        const hop = {
          op,
          key: keys.indexOf(key),
          operands: [results.get(from) as number],
          primes,
          scale,
          stage,
        }
        results.set(to, instructions.push(hop) - 1)
      }
      switched.set(source, results)
    }
    positions.set(id, switched.get(source)?.get(operation.op === 'rotate' ? operation.step : 0) as number)
  }
  const results = data.results?.map((id) => positions.get(id) as number)
  return { ...data, ...(results && { results }), instructions }
}

interface Hop {
  readonly from: number
  readonly to: number
  readonly key: KeySpec
}

/** A route's single key switches, each after the one that it reads. Those from one value are adjacent, to be hoisted. */
function hopsInOrder(legs: readonly Leg[], slots: number): Hop[] {
  const hops = legs.flatMap(({ from, key, times }) =>
    Array.from({ length: times }, (_, hop): Hop => {
      const start = from + hop * stepOf(key)
      return { from: start, to: (start + stepOf(key)) % slots, key }
    }),
  )
  const ordered: Hop[] = []
  const reached = new Set([0])
  for (let left = hops; left.length > 0; ) {
    const nearest = Math.min(...left.map(({ from }) => from).filter((from) => reached.has(from)))
    const next = left.filter(({ from }) => from === nearest)
    for (const { to } of next) reached.add(to)
    ordered.push(...next)
    left = left.filter(({ from }) => from !== nearest)
  }
  return ordered
}
