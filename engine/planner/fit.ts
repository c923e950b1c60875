// From settled choices to a plan: the ring, the baby steps and the keys, and the description that tells of them.

import type { KeySpec } from '../../common/ckks/keys.js'
import { slotCount } from '../../common/ckks/parameters.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { MAX_REFRESHES } from '../../common/models/description.js'
import { classCount, layersOf } from '../graph/network.js'
import { leastBy, nextPowerOfTwo, sum } from '../math/vectors.js'
import { descriptionFormatOf } from '../model/format-2.js'
import type { Plan } from '../model/model.js'
import { assignKeys } from '../passes/assign-keys.js'
import { type Lowering, lower } from '../passes/index.js'
import { classSlots } from '../passes/lay-out.js'
import { highestLevel, placeLevels } from '../passes/place-levels.js'
import type { Comparison, Recipe } from '../passes/recipe.js'
import { workOf } from '../program/cost.js'
import { refreshRounds, usedSlots } from '../program/program.js'
import type { Brief } from './brief.js'
import { type Choices, graphOf, loweredWidths, recipeFor, resultPrimes, slotsNeeded } from './recipes.js'
import type { Target } from './targets.js'

const BABY_STEPS = [4, 8, 16, 32]
/** Work is an estimate, so a plan must beat its baseline by a margin. */
const WORTHWHILE_WORK_SHARE = 0.95
/** The server holds every diagonal encoded. */
const MAX_ENCODED_WEIGHT_BYTES = 4e9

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

export function assertNarrowEnough(brief: Brief, target: Target): void {
  const limit = usedSlots(target.trial.parameters)
  // Pairs of classes are counted before they are made, since there may be very many.
  const widest = Math.max(...loweredWidths(brief))
  const slots = widest > 2 * limit ? widest : slotsNeeded(brief)
  if (slots > limit)
    throw new Misfit(`too wide: one sample needs ${slots} slots, and a ciphertext has ${limit}`)
}

export function fitPlan(brief: Brief, target: Target, choices: Choices): Fitted {
  const primes = primesWith(brief, target, choices.comparison)
  if (primes > target.mostPrimes) throw tooDeep(brief, target, primes)
  const base = recipeFor(brief, target, choices, target.parameters(primes, slotsNeeded(brief)))
  assertWeightsFit(brief, base, primes)
  if (!target.baseline) return withBestSteps(brief, target, base)

  // A shorter upload takes a longer trace, at the top level, where a deep circuit's keys are slowest.
  const baseline = fitPlan(brief, target.baseline, choices)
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
  // More baby steps than a layer has diagonals all give the same program.
  const diagonals = nextPowerOfTwo(Math.max(...layersOf(brief.network).map(({ inputs }) => inputs)))
  const options = BABY_STEPS.filter((steps, index) => index === 0 || steps <= diagonals).map((babySteps) => {
    const recipe = { ...base, babySteps }
    const lowering = lower(brief.network, recipe)
    const { operations } = lowering.draft
    const refreshes = operations.filter(({ op }) => op === 'send').length
    if (refreshes > MAX_REFRESHES) {
      throw new Misfit(
        `too much work for a client: ${refreshes} refreshes, where the limit is ${MAX_REFRESHES}`,
      )
    }
    return { recipe, lowering, ...target.chooseKeys(operations, recipe.parameters, budgetBytes) }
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
  const { parameters, packing, uploadPeriod, smoothing } = recipe
  const program = assignKeys(draft, keys)
  const { instructions } = program
  const { primes, scale } = instructions[instructions.length - 1]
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
      upload: { primes: instructions[0].primes, period: uploadPeriod },
      refreshes: refreshRounds(instructions),
      packing,
      result: { version: 1, primes, scale, slots },
      ...(certificate && { certificate }),
    },
  }
}

function assertWeightsFit(brief: Brief, { parameters, stride }: Recipe, primes: number): void {
  const hidden = loweredWidths(brief).slice(0, -1)
  const slots = usedSlots(parameters)
  const diagonals = sum(hidden.map((width, layer) => (layer === 0 ? nextPowerOfTwo(width) : width)))
  // A plaintext has two 4-byte residues for each slot of its period, at each prime.
  const bytes = diagonals * 8 * (slots % stride === 0 ? stride : slots) * primes
  if (bytes > MAX_ENCODED_WEIGHT_BYTES) {
    throw new Misfit(
      `too wide: layers of ${hidden.join(' and ')} units take ${(bytes / 1e9).toFixed(1)} GB once encoded, and the ` +
        `limit is ${MAX_ENCODED_WEIGHT_BYTES / 1e9} GB`,
    )
  }
}

export function tooDeep(brief: Brief, { refreshes, mostPrimes }: Target, primes: number): Misfit {
  if (refreshes) {
    return new Misfit(
      `too deep between refreshes: one step needs ${primes} primes, and the limit is ${mostPrimes}`,
    )
  }
  const spare = resultPrimes(brief)
  const remedy = brief.certificate
    ? 'the light plan, fewer layers, a lower degree or --reveal scores'
    : 'the light plan or fewer layers'
  return new Misfit(
    `too deep: with ${loweredWidths(brief).length - 1} hidden layers its circuit has depth ${primes - spare}, and the ` +
      `limit at 128-bit security is ${mostPrimes - spare}. Use ${remedy}`,
  )
}
