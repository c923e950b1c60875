// How many inputs a bulk plan lays side by side. More share the fixed cost of a call, but each has fewer slots, so a wide
// layer takes more ciphertexts; and one that leaves its range ruins more neighbours.

import { slotCount } from '../../common/ckks/parameters.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { sum } from '../../engine/math/vectors.js'
import { usedSlots } from '../../engine/program/program.js'
import { nodesOf } from '../graph/graph.js'
import { ciphertextsOf, place } from '../passes/index.js'
import type { Level } from '../passes/place-levels.js'
import type { Recipe } from '../passes/recipe.js'
import type { Brief } from './brief.js'
import { baseRecipe, LEAST_BULK_ROWS, Misfit, unlessMisfit } from './fit.js'
import type { Target } from './targets.js'

const MOST_ROWS = 1024
/** Some 16 MB, which is seconds on a home link, and what one failure may waste. */
const MOST_CALL_RESIDUES = 2 ** 22
/** Twice the rows must save this share of each one's traffic. */
const WORTHWHILE_SAVING = 0.1
/** Against single calls, to be worth a second program and its keys. */
const LEAST_GAIN = 2

/** Briefs for the bulk plans that would pay, the best first. `single` is the plan's own recipe. */
export function bulkBriefs(brief: Brief, target: Target, single: Recipe): Brief[] {
  const choices = { inputBoost: 1, comparison: single.smoothing?.comparison }
  const alone = residuesOf(brief, single)
  const briefs: Brief[] = []
  let least = alone
  for (let rows = LEAST_BULK_ROWS; rows <= MOST_ROWS; rows *= 2) {
    const candidate = { ...brief, rowSlots: usedSlots(single.parameters, rows) }
    const recipe = unlessMisfit(() => baseRecipe(candidate, target, choices))
    if (recipe instanceof Misfit) break
    const residues = residuesOf(candidate, recipe)
    const each = residues / (recipe.rows ?? 1)
    if (residues > MOST_CALL_RESIDUES || each > (1 - WORTHWHILE_SAVING) * least) break
    least = each
    if (LEAST_GAIN * each <= alone) briefs.unshift(candidate)
  }
  return briefs
}

/** Those that one call sends and receives. */
function residuesOf({ network }: Brief, recipe: Recipe): number {
  const placement = place(network, recipe)
  const { certified, levels } = placement
  const [input] = nodesOf(certified)
  const sentShare = recipe.uploadPeriod / slotCount(recipe.parameters)
  const up = ciphertextsOf(input, placement) * (levels.get(input) as Level).primes * sentShare
  const refreshed = Array.from(levels, ([node, { refreshTo }]) =>
    refreshTo ? ciphertextsOf(node, placement) * (2 * REFRESH_PRIMES + refreshTo) : 0,
  )
  return recipe.parameters.ringDegree * (up + sum(refreshed) + 2 * recipe.resultPrimes)
}
