import type { KeySpec } from '../../../common/ckks/keys.js'
import { type CkksParameters, slotCount } from '../../../common/ckks/parameters.js'
import { sum } from '../../../engine/math/vectors.js'
import { arithmeticWork } from '../../../engine/program/cost.js'
import type { Operation } from '../../circuits/assembler.js'
import { type Demand, demandsOf, isKeySwitch, routeOf, routeWork } from '../../passes/routes.js'

export interface KeyChoice {
  readonly keys: KeySpec[]
  /** Lower is better. It compares only with the costs of the same chooser. */
  readonly cost: number
}

/** Chooses the keys for a circuit. `rows` is the number of inputs that a ciphertext holds side by side. */
export type KeyChooser = (
  operations: readonly Operation[],
  parameters: CkksParameters,
  rows?: number,
) => KeyChoice

/** A circuit's work under any set of keys. Equal demands are routed once, since a search tries thousands of sets. */
export class Workload {
  readonly demands: readonly (Demand & { count: number })[]
  private readonly arithmetic: number
  private readonly slots: number

  constructor(operations: readonly Operation[], parameters: CkksParameters) {
    this.slots = slotCount(parameters)
    const counted = new Map<string, Demand & { count: number }>()
    for (const demand of demandsOf(operations).values()) {
      const name = JSON.stringify(demand)
      counted.set(name, { ...demand, count: (counted.get(name)?.count ?? 0) + 1 })
    }
    this.demands = [...counted.values()]
    this.arithmetic = sum(
      operations.map((each) => (isKeySwitch(each) || each.op === 'imaginaryPart' ? 0 : arithmeticWork(each))),
    )
  }

  /** The work with these keys, in transforms. Infinite if they fall short. */
  workWith(keys: readonly KeySpec[]): number {
    const switches = this.demands.map((demand) => {
      const legs = routeOf(demand, keys, this.slots)
      return legs ? demand.count * routeWork(demand, legs) : Number.POSITIVE_INFINITY
    })
    return this.arithmetic + sum(switches)
  }

  usedOf(keys: readonly KeySpec[]): KeySpec[] {
    const used = new Set(
      this.demands.flatMap((demand) => routeOf(demand, keys, this.slots) ?? []).map(({ key }) => key),
    )
    return keys.filter((key) => used.has(key))
  }
}
