// How many inputs a bulk plan lays side by side. More share the fixed cost of a call, but each has fewer slots, so a wide
// layer takes more ciphertexts; and one that leaves its range ruins more neighbours.

import { slotCount } from '../../common/ckks/parameters.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { sum } from '../../engine/math/vectors.js'
import { usedSlots } from '../../engine/program/program.js'
import { nodesOf } from '../graph/graph.js'
import type { PassConfig } from '../passes/config.js'
import { ciphertextsOf, layOutAndLevel } from '../passes/index.js'
import type { Level } from '../passes/place-levels.js'
import { baseConfig, Infeasible, LEAST_BULK_ROWS, unlessInfeasible } from './assemble.js'
import type { Profile } from './profiles.js'
import type { ModelSpec } from './spec.js'

const MOST_ROWS = 1024
/** The limit on one call's traffic: some 16 MB, which is seconds on a home link, and what one failure may waste. */
const MOST_CALL_RESIDUES = 2 ** 22
/** Twice the rows must save this share of each one's traffic. */
const WORTHWHILE_SAVING = 0.1
/** How many times less traffic than single calls a bulk plan must take, to be worth a second program and its keys. */
const LEAST_GAIN = 2

/** Specs for the bulk plans that would pay, the best first. `single` is the plan's own config. */
export function bulkSpecs(spec: ModelSpec, profile: Profile, single: PassConfig): ModelSpec[] {
  const precision = { inputScale: 1, comparison: single.smoothing?.comparison }
  const alone = residuesOf(spec, single)
  const specs: ModelSpec[] = []
  let least = alone
  for (let rows = LEAST_BULK_ROWS; rows <= MOST_ROWS; rows *= 2) {
    const candidate = { ...spec, rowSlots: usedSlots(single.parameters, rows) }
    const config = unlessInfeasible(() => baseConfig(candidate, profile, precision))
    if (config instanceof Infeasible) break
    const residues = residuesOf(candidate, config)
    const each = residues / (config.rows ?? 1)
    if (residues > MOST_CALL_RESIDUES || each > (1 - WORTHWHILE_SAVING) * least) break
    least = each
    if (LEAST_GAIN * each <= alone) specs.unshift(candidate)
  }
  return specs
}

/** The residues that one call sends and receives. */
function residuesOf({ network }: ModelSpec, config: PassConfig): number {
  const laidOut = layOutAndLevel(network, config)
  const { certified, levels } = laidOut
  const [input] = nodesOf(certified)
  const sentShare = config.uploadPeriod / slotCount(config.parameters)
  const up = ciphertextsOf(input, laidOut) * (levels.get(input) as Level).primes * sentShare
  const refreshed = Array.from(levels, ([node, { refreshTo }]) =>
    refreshTo ? ciphertextsOf(node, laidOut) * (2 * REFRESH_PRIMES + refreshTo) : 0,
  )
  return config.parameters.ringDegree * (up + sum(refreshed) + 2 * config.resultPrimes)
}
