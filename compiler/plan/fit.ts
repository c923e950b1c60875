// From settled choices to a plan: the ring, the baby steps and the keys, and the description that tells of them.

import type { KeySpec } from '../../common/ckks/keys.js'
import { slotCount } from '../../common/ckks/parameters.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { MAX_REFRESHES } from '../../common/models/description.js'
import { leastBy, nextPowerOfTwo, sum } from '../../engine/math/vectors.js'
import { descriptionFormatOf } from '../../engine/model/format-2.js'
import type { Plan } from '../../engine/model/model.js'
import { workOf } from '../../engine/program/cost.js'
import { refreshRounds, usedSlots } from '../../engine/program/program.js'
import { periodOfValues } from '../../engine/program/slots.js'
import type { Draft } from '../circuits/assembler.js'
import { activationsOf } from '../graph/graph.js'
import { classCount, layersOf } from '../graph/network.js'
import { assignKeys } from '../passes/assign-keys.js'
import { ciphertextCounts, type Lowering, lower, place } from '../passes/index.js'
import { classSlots } from '../passes/lay-out.js'
import { highestLevel, placeLevels } from '../passes/place-levels.js'
import type { Comparison, Recipe } from '../passes/recipe.js'
import type { Brief } from './brief.js'
import { type Choices, graphOf, recipeFor, resultPrimes, scoreLimit, slotsNeeded } from './recipes.js'
import type { Target } from './targets.js'

const BABY_STEPS = [4, 8, 16, 32]
/** Work is an estimate, so a plan must beat its baseline by a margin. */
const WORTHWHILE_WORK_SHARE = 0.95
/** The server holds every diagonal encoded. */
const MAX_ENCODED_WEIGHT_BYTES = 4e9
/** A bulk plan is a convenience, and its diagonals do not repeat. */
const MAX_BULK_WEIGHT_BYTES = 5e8
export const LEAST_BULK_ROWS = 4
/** Each comes with hundreds of diagonals, so past this a program has millions of instructions. */
const MAX_TILED_POLYNOMIALS = 2048

/** Why a plan does not fit: the end of a sentence that starts "The network is". */
export class Misfit extends Error {}

export interface Fitted {
  readonly plan: Plan
  readonly recipe: Recipe
  readonly lowering: Lowering
}

/** The levels that the whole circuit spends, whatever is refreshed. */
export function depthWith(brief: Brief, comparison: Comparison | undefined): number {
  return highestLevel(placeLevels(graphOf(brief, comparison), 0, Number.POSITIVE_INFINITY))
}

/** The most primes that a ciphertext has. It may pass what the target allows. */
export function primesWith(brief: Brief, target: Target, comparison: Comparison | undefined): number {
  const most = target.refreshes ? target.mostPrimes : Number.POSITIVE_INFINITY
  return highestLevel(placeLevels(graphOf(brief, comparison), resultPrimes(brief), most))
}

/** The plan's parameters with those choices, unless the network is too wide or too deep for them. */
export function baseRecipe(brief: Brief, target: Target, choices: Choices): Recipe {
  const [slots, limit] = [slotsNeeded(brief, target), brief.rowSlots ?? usedSlots(target.trial.parameters)]
  if (slots > limit) {
    const remedy = brief.certificate ? 'a smaller input, fewer classes or --reveal scores' : 'a smaller input'
    throw new Misfit(
      `too wide: one sample needs ${slots} slots, and a ciphertext has ${limit}. Use ${remedy}`,
    )
  }
  const primes = primesWith(brief, target, choices.comparison)
  if (primes > target.mostPrimes) throw tooDeep(brief, target, primes)
  return recipeFor(
    brief,
    target,
    choices,
    target.parameters(primes, brief.rowSlots ? LEAST_BULK_ROWS * limit : slots),
  )
}

/** Through the passes, unless it would cost a client or a server too much. */
export function lowerWithinLimits({ network, certificate, rowSlots }: Brief, recipe: Recipe): Lowering {
  const placement = place(network, recipe)
  const { refreshes, polynomials } = ciphertextCounts(placement)
  const remedy = certificate ? 'fewer --samples, --reveal scores or a smaller network' : 'a smaller network'
  if (refreshes > MAX_REFRESHES) {
    throw new Misfit(
      `too much work for a client: ${refreshes} refreshes or more, where the limit is ${MAX_REFRESHES}. Use ${remedy}`,
    )
  }
  if (recipe.tiled && polynomials > MAX_TILED_POLYNOMIALS) {
    throw new Misfit(
      `too much work for a server: ${polynomials} ciphertexts go through polynomials, where the limit is ` +
        `${MAX_TILED_POLYNOMIALS}. Use ${remedy}`,
    )
  }
  const lowering = lower(network, recipe, placement)
  const bytes = encodedBytes(lowering.draft, usedSlots(recipe.parameters, recipe.rows))
  const limit = rowSlots ? MAX_BULK_WEIGHT_BYTES : MAX_ENCODED_WEIGHT_BYTES
  if (bytes > limit) {
    throw new Misfit(
      `too wide: its weights take ${(bytes / 1e9).toFixed(1)} GB once encoded, and the limit is ` +
        `${limit / 1e9} GB. Use fewer channels or narrower layers`,
    )
  }
  return lowering
}

export function unlessMisfit<Made>(make: () => Made): Made | Misfit {
  try {
    return make()
  } catch (error) {
    if (error instanceof Misfit) return error
    throw error
  }
}

export function fitPlan(brief: Brief, target: Target, choices: Choices): Fitted {
  const base = baseRecipe(brief, target, choices)
  const baseline =
    !brief.rowSlots &&
    target.baseline &&
    unlessMisfit(() => fitPlan(brief, target.baseline as Target, choices))
  if (!baseline || baseline instanceof Misfit) return withBestSteps(brief, target, base)

  // A shorter upload takes a longer trace, at the top level, where a deep circuit's keys are slowest.
  const { encryption } = baseline.plan.description
  const budgetBytes = keySetBytes(encryption, encryption.keys)
  for (let { uploadPeriod } = base; uploadPeriod <= slotCount(base.parameters); uploadPeriod *= 2) {
    const fitted = withBestSteps(brief, target, { ...base, uploadPeriod }, budgetBytes)
    if (workOf(fitted.plan) <= WORTHWHILE_WORK_SHARE * workOf(baseline.plan)) return fitted
  }
  return {
    ...baseline,
    plan: assemblePlan(brief, target, baseline.recipe, baseline.lowering, encryption.keys),
  }
}

function withBestSteps(brief: Brief, target: Target, base: Recipe, budgetBytes?: number): Fitted {
  // More baby steps than a layer has diagonals all give the same program, and tiles choose their own.
  const widest = Math.max(...layersOf(brief.network).map(({ operands }) => operands[0].width))
  const most = base.tiled ? 0 : nextPowerOfTwo(widest)
  const options = BABY_STEPS.filter((steps, index) => index === 0 || steps <= most).map((babySteps) => {
    const recipe = { ...base, babySteps }
    const lowering = lowerWithinLimits(brief, recipe)
    return {
      recipe,
      lowering,
      ...target.chooseKeys(lowering.draft.operations, recipe.parameters, budgetBytes),
    }
  })
  const { recipe, lowering, keys } = leastBy(options, ({ cost }) => cost)
  return { recipe, lowering, plan: assemblePlan(brief, target, recipe, lowering, keys) }
}

/** Its version, and the names of its fellow plans, come when the model is put together. */
export function assemblePlan(
  brief: Brief,
  { name }: Target,
  recipe: Recipe,
  { draft }: Lowering,
  keys: KeySpec[],
): Plan {
  const { network, about, certificate } = brief
  const { parameters, packing, uploadPeriod, smoothing, rows = 1 } = recipe
  const program = assignKeys(draft, keys)
  const { instructions } = program
  const { primes, scale } = instructions[instructions.length - 1]
  const ciphertexts = instructions.filter(({ op }) => op === 'input').length
  const limit = scoreLimit(brief)
  const rowSlots = usedSlots(parameters, rows)
  const period = periodOfValues(program, rowSlots)
  const isCut = name !== 'classic' && period < rowSlots
  const slots = certificate
    ? classSlots(classCount(network))
    : Array.from({ length: network.width }, (_, slot) => slot)
  return {
    program,
    ...(smoothing && { range: smoothing.comparison.range }),
    description: {
      formatVersion: descriptionFormatOf(name),
      scheme: 'phoenix',
      version: '',
      ...about,
      plan: name,
      plans: [name],
      encryption: { ...parameters, primes: [...parameters.primes], keys },
      upload: { primes: instructions[0].primes, period: uploadPeriod, rows, ciphertexts },
      refreshes: refreshRounds(instructions),
      packing,
      result: {
        version: 1,
        primes,
        scale,
        slots,
        ...(isCut && { period: period * rows }),
        ...(limit && { limit }),
      },
      ...(certificate && { certificate }),
    },
  }
}

export function tooDeep(brief: Brief, { refreshes, mostPrimes }: Target, primes: number): Misfit {
  if (refreshes) {
    return new Misfit(
      `too deep between refreshes: one step needs ${primes} primes, and the limit is ${mostPrimes}`,
    )
  }
  const spare = resultPrimes(brief)
  const hidden = (['powers', 'chebyshev'] as const).flatMap((kind) =>
    activationsOf(brief.network, kind),
  ).length
  const remedy = brief.certificate
    ? 'the light plan, fewer layers, a lower degree or --reveal scores'
    : 'the light plan or fewer layers'
  return new Misfit(
    `too deep: with ${hidden} hidden layers its circuit has depth ${primes - spare}, and the ` +
      `limit at 128-bit security is ${mostPrimes - spare}. Use ${remedy}`,
  )
}

/** What a server holds of a draft's diagonals. Each has two 4-byte residues for each slot of its period, at each prime. */
function encodedBytes({ operations, constants, rows = 1 }: Draft, slots: number): number {
  const groups = new Map<string, number>()
  for (const operation of operations) {
    if (operation.op !== 'multiplyDiagonals') continue
    const { constant, first, offsets, primes } = operation
    const diagonals = constants[constant]
    if (diagonals.kind !== 'diagonals') continue
    const periods = [diagonals.rows, diagonals.columns].map(({ stride }) =>
      slots % stride === 0 ? stride : slots,
    )
    groups.set([constant, first, primes].join(), 8 * offsets.length * Math.max(...periods) * rows * primes)
  }
  return sum(groups.values())
}
