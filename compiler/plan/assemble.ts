// Builds a plan at a chosen precision: the ring, the baby steps, the keys and the description.

import type { KeySpec } from '../../common/ckks/keys.js'
import {
  MAX_INPUT_CIPHERTEXTS,
  MAX_REFRESHES,
  type PhoenixDescription,
} from '../../common/models/description.js'
import { formatFor } from '../../common/models/format.js'
import { leastBy, sum } from '../../engine/math/vectors.js'
import type { Plan } from '../../engine/model/model.js'
import { refreshCutsOf, refreshRounds, resultsOf, usedSlots } from '../../engine/program/program.js'
import { periodOfConstant, periodOfValues } from '../../engine/program/slots.js'
import type { Circuit } from '../circuits/assembler.js'
import { MOST_GUARD_TERMS } from '../circuits/guard.js'
import { classSlots } from '../circuits/phoenix.js'
import { activationsOf, nodesOf } from '../graph/graph.js'
import { classCount, compositesOf, multipliesOf } from '../graph/network.js'
import { tokensOf } from '../graph/tokens.js'
import { voteSlots } from '../layout/cells.js'
import { isFramed } from '../layout/frame.js'
import { assignKeys } from '../passes/assign-keys.js'
import type { Comparison, PassConfig } from '../passes/config.js'
import { ciphertextCounts, ciphertextsOf, type LoweredGraph, layOutAndLevel, lower } from '../passes/index.js'
import { highestLevel, placeLevels } from '../passes/place-levels.js'
import { configFor, graphOf, type Precision, packingFor, resultPrimes, slotsNeeded } from './configure.js'
import { familyFor } from './families.js'
import type { Profile } from './profiles.js'
import type { ModelSpec } from './spec.js'

/** Past this, no worker's cache holds a model, and its predictions go to encoding weights again. */
const MAX_ENCODED_WEIGHT_BYTES = 4e9
/** A lower limit for a bulk plan, which is a convenience, and whose diagonals do not repeat. */
const MAX_BULK_WEIGHT_BYTES = 5e8
export const LEAST_BULK_ROWS = 4
/**
 * The most ciphertexts that go through a polynomial. Each comes with hundreds of diagonals, so past this a program has
 * millions of instructions. The guard takes no more.
 */
const MAX_POLYNOMIALS = MOST_GUARD_TERMS
/** Preselection still compares all pairs, whose weights grow with the square of the classes. */
const MAX_CERTIFIED_CLASSES = 128

/** Why a plan does not fit: the end of a sentence that starts "The network is". */
export class Infeasible extends Error {}

export interface AssembledPlan {
  readonly plan: Plan
  readonly config: PassConfig
  readonly lowered: LoweredGraph
}

/** The levels that the whole circuit spends, whatever is refreshed. */
export function depthWith(spec: ModelSpec, comparison: Comparison | undefined): number {
  return highestLevel(placeLevels(graphOf(spec, comparison), 0))
}

/** The most primes that a ciphertext has. It may pass what the profile allows. */
export function primesWith(spec: ModelSpec, profile: Profile, comparison: Comparison | undefined): number {
  return highestLevel(placeLevels(graphOf(spec, comparison), resultPrimes(spec), profile.refreshes))
}

/**
 * The passes' settings in the smallest ring that serves. Throws `Infeasible` if the network is too wide or too deep.
 */
export function baseConfig(spec: ModelSpec, profile: Profile, precision: Precision): PassConfig {
  if (tokensOf(spec.network) && !profile.refreshes)
    throw new Infeasible('a transformer, which is too deep for one round. Use the light plan')
  if (spec.facesRivals && spec.network.width > MAX_CERTIFIED_CLASSES) {
    throw new Infeasible(
      `too wide to certify: it has ${spec.network.width} classes, and the limit is ${MAX_CERTIFIED_CLASSES}. Use fewer classes or --reveal scores`,
    )
  }
  // Only a refresh can mask a frame, and a frame has no room for noisy samples.
  if (isFramed(spec.network) && (spec.certificate || !profile.refreshes)) {
    throw new Infeasible(
      `too large: ${multipliesOf(spec.network).toLocaleString('en')} multiplies fit only the light plan, with no ` +
        'certificate. Use that, or a smaller network',
    )
  }
  const [slots, limit] = [slotsNeeded(spec, profile), spec.rowSlots ?? usedSlots(profile.trial.parameters)]
  if (slots > limit) {
    const remedy = spec.certificate ? 'a smaller input, fewer classes or --reveal scores' : 'a smaller input'
    throw new Infeasible(
      `too wide: one input needs room for ${slots} encrypted values at once, and the limit is ${limit}. Use ${remedy}`,
    )
  }
  const primes = primesWith(spec, profile, precision.comparison)
  if (primes > profile.mostPrimes) throw tooDeep(spec, profile, primes)
  return configFor(
    spec,
    profile,
    precision,
    profile.parameters(primes, spec.rowSlots ? LEAST_BULK_ROWS * limit : slots),
  )
}

/** Runs the passes. Throws `Infeasible` if the result would cost a client or a server too much. */
export function lowerWithinLimits(
  { network, certificate, rowSlots }: ModelSpec,
  config: PassConfig,
): LoweredGraph {
  const laidOut = layOutAndLevel(network, config)
  const { refreshes, polynomials } = ciphertextCounts(laidOut)
  const remedy = certificate ? 'fewer --samples, --reveal scores or a smaller network' : 'a smaller network'
  const inputs = nodesOf(laidOut.certified).filter(({ kind, samples }) => kind === 'input' && samples)
  const sent = sum(inputs.map((input) => ciphertextsOf(input, laidOut)))
  if (sent > MAX_INPUT_CIPHERTEXTS) {
    throw new Infeasible(
      `too wide: its noisy copies would go up as ${sent} ciphertexts, and the limit is ${MAX_INPUT_CIPHERTEXTS}. Use ${remedy}`,
    )
  }
  const assertRefreshes = (count: number): void => {
    if (count <= MAX_REFRESHES) return
    throw new Infeasible(
      `too much work for a client: ${count} refreshes or more in each prediction, where the limit is ${MAX_REFRESHES}. Use ${remedy}`,
    )
  }
  // At best, every two ciphertexts travel as one.
  assertRefreshes(Math.ceil(refreshes / 2))
  if (polynomials > MAX_POLYNOMIALS) {
    throw new Infeasible(
      `too much work for a server: its activations fill ${polynomials} ciphertexts, where the limit is ` +
        `${MAX_POLYNOMIALS}. Use ${remedy}`,
    )
  }
  const lowered = lower(network, config, laidOut)
  assertRefreshes(lowered.circuit.operations.filter(({ op }) => op === 'send').length)
  const bytes = encodedBytes(lowered.circuit, usedSlots(config.parameters, config.rows))
  const limit = rowSlots ? MAX_BULK_WEIGHT_BYTES : MAX_ENCODED_WEIGHT_BYTES
  if (bytes > limit) {
    throw new Infeasible(
      `too wide: its weights take ${(bytes / 1e9).toFixed(1)} GB of a server's memory, and the limit is ` +
        `${limit / 1e9} GB. Use fewer channels or narrower layers`,
    )
  }
  return lowered
}

export function unlessInfeasible<Made>(make: () => Made): Made | Infeasible {
  try {
    return make()
  } catch (error) {
    if (error instanceof Infeasible) return error
    throw error
  }
}

export function bestPlanWith(spec: ModelSpec, profile: Profile, precision: Precision): AssembledPlan {
  const base = baseConfig(spec, profile, precision)
  const options = familyFor(spec, profile)
    .babyStepCounts(spec)
    .map((babySteps) => {
      const config = { ...base, babySteps }
      const lowered = lowerWithinLimits(spec, config)
      return {
        config,
        lowered,
        ...profile.chooseKeys(lowered.circuit.operations, config.parameters, config.rows),
      }
    })
  const { config, lowered, keys } = leastBy(options, ({ cost }) => cost)
  return { config, lowered, plan: assemblePlan(spec, profile, config, lowered, keys) }
}

/**
 * Makes the program and its description. The version, and the names of the model's other plans, are filled in later.
 */
export function assemblePlan(
  spec: Pick<ModelSpec, 'network' | 'about' | 'certificate'>,
  { name }: Pick<Profile, 'name'>,
  config: PassConfig,
  { circuit }: LoweredGraph,
  keys: KeySpec[],
): Plan {
  const { network, about, certificate } = spec
  const { parameters, uploadPeriod, smoothing, rows = 1 } = config
  const program = assignKeys(circuit, keys, parameters)
  const { instructions } = program
  const { primes, scale } = instructions[resultsOf(program)[0]]
  const ciphertexts = instructions.filter(({ op }) => op === 'input').length
  const limit = config.scoreLimit
  const refreshCuts = refreshCutsOf(instructions)
  const rowSlots = usedSlots(parameters, rows)
  const period = periodOfValues(program, rowSlots)
  const isCut = period < rowSlots
  const holdsVotes = smoothing?.comparison.rivalry !== undefined
  const slots = certificate
    ? (holdsVotes ? voteSlots : classSlots)(classCount(network))
    : Array.from({ length: config.argmax ? classCount(network) : network.width }, (_, slot) => slot)
  const description: PhoenixDescription = {
    formatVersion: 2,
    scheme: 'phoenix',
    version: '',
    ...about,
    plan: name,
    plans: [name],
    encryption: { ...parameters, primes: [...parameters.primes], keys },
    upload: { primes: instructions[0].primes, period: uploadPeriod, rows, ciphertexts },
    refreshes: refreshRounds(instructions),
    ...(refreshCuts && { refreshCuts }),
    packing: packingFor(config, program),
    result: {
      version: holdsVotes ? 2 : 1,
      primes,
      scale,
      slots,
      ...(program.results && { ciphertexts: program.results.length }),
      ...(isCut && { period: period * rows }),
      ...(limit && { limit }),
      ...(circuit.guard && { guard: circuit.guard }),
    },
    ...(certificate && { certificate }),
  }
  return {
    program,
    ...(smoothing && { range: smoothing.comparison.range }),
    description: { ...description, formatVersion: formatFor(description) },
  }
}

export function tooDeep(spec: ModelSpec, { refreshes, mostPrimes }: Profile, primes: number): Infeasible {
  if (refreshes) {
    return new Infeasible(
      `too deep in one of its activations: that needs ${primes} levels of multiplication, and the limit is ${mostPrimes}. Use a lower --fidelity`,
    )
  }
  const spare = resultPrimes(spec)
  const isTrees = activationsOf(spec.original, 'step').length > 0
  const layers =
    activationsOf(spec.original, 'powers').length + activationsOf(spec.original, 'formula').length
  const cause = isTrees
    ? "with its trees' splits"
    : `with ${layers} ${layers === 1 ? 'layer' : 'layers'} of activations`
  const isComposed = compositesOf(spec.network).length > 0
  const smaller = isTrees
    ? 'a lower --fidelity'
    : isComposed
      ? '--plans one-round, for shallower activations'
      : 'fewer layers'
  const remedy = `the light plan${spec.certificate ? ', --reveal scores' : ''} or ${smaller}`
  return new Infeasible(
    `too deep for one round: ${cause}${spec.certificate ? ' and the vote' : ''}, it takes ${primes - spare} multiplications in a row, ` +
      `and the limit is ${mostPrimes - spare}. Use ${remedy}`,
  )
}

/**
 * The memory of a circuit's diagonals in NTT form. Each has two 4-byte residues for each slot of its period, at each
 * prime.
 */
function encodedBytes({ operations, constants, rows = 1 }: Circuit, slots: number): number {
  const groups = new Map<string, number>()
  for (const operation of operations) {
    if (operation.op !== 'multiplyDiagonals') continue
    const { constant, first, offsets, primes } = operation
    const diagonals = constants[constant]
    const name = [constant, diagonals.kind === 'table' ? offsets : first, primes].join()
    groups.set(name, 8 * offsets.length * periodOfConstant(diagonals, slots) * rows * primes)
  }
  return sum(groups.values())
}
