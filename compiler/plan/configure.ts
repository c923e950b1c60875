// The passes' settings that follow from a model and a ring, with no search.

import { type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import { encodedBounds } from '../../common/models/columns.js'
import { isRegression, type Packing } from '../../common/models/description.js'
import { largest, nextPowerOfTwo } from '../../engine/math/vectors.js'
import { baseScale, type Program, usedSlots } from '../../engine/program/program.js'
import { slotFeaturesOf } from '../../engine/program/slots.js'
import { isChain } from '../graph/chain.js'
import { activationsOf, type Graph } from '../graph/graph.js'
import { inputWidth } from '../graph/network.js'
import { tokensOf } from '../graph/tokens.js'
import { TokenGeometry } from '../layout/tokens.js'
import { condition } from '../passes/condition.js'
import type { Comparison, Conditioning, PassConfig } from '../passes/config.js'
import { answerGraphOf } from '../passes/index.js'
import { conditioningFor } from './conditioning.js'
import { familyFor } from './families.js'
import type { Profile } from './profiles.js'
import { type ModelSpec, rangeMargin } from './spec.js'

/** Halving the upload costs one more rotation at the top level, and under some 200 KB it saves too little. */
const LEAST_UPLOAD_PERIOD = 1024
/** Past this many votes, the result outgrows one 28-bit prime. */
const MOST_VOTES_IN_ONE_PRIME = 1024

/** Past this, a result's scale nears its modulus. */
const MOST_SCORE_GAIN = 1e10
/** Larger values are scaled down, since encryption's noise would show in their third decimal. */
const LARGEST_VALUE = 1e4
/** How far scores may pass calibration's. An exact network stays right far beyond them, and a fitted one does not. */
const SCORE_HEADROOM = { fitted: 4, exact: 64 }

/** What a search settles, before the ring is known. */
export interface Precision {
  /** The input is packed this much finer than the base scale, and the first weights this much coarser. */
  readonly inputScale: number
  readonly comparison?: Comparison
}

export function configFor(
  spec: ModelSpec,
  profile: Profile,
  precision: Precision,
  parameters: CkksParameters,
): PassConfig {
  const { certificate, argmax } = spec
  const { inputScale, comparison } = precision
  const family = familyFor(spec, profile)
  const graph = graphOf(spec, comparison)
  const slots = spec.rowSlots ?? usedSlots(parameters)
  const stride = family.strideOf(spec, graph, slots)
  const firstPeriod = family.firstPeriod(spec, graph, stride)
  const packing = packingOf(
    spec,
    baseScale(parameters) * inputScale,
    slots,
    family.inputPositions?.(graph, slots),
  )
  const sharedPeriod = nextPowerOfTwo(Math.max(packing.slotFeatures.length, firstPeriod, LEAST_UPLOAD_PERIOD))
  return {
    parameters,
    rows: usedSlots(parameters) / slots,
    packing,
    uploadPeriod: Math.min(
      slotCount(parameters),
      spec.rowSlots || certificate?.drawnByClient ? Number.POSITIVE_INFINITY : sharedPeriod,
    ),
    hidden: conditioningOf(spec),
    smoothing: certificate && comparison && { certificate, comparison },
    argmax,
    scoreLimit: scoreLimit(spec),
    resultGain: certificate || argmax ? 1 : scoreGain(spec),
    family,
    stride,
    babySteps: 8,
    refresh: profile.refreshes,
    resultPrimes: resultPrimes(spec),
  }
}

/** The whole graph, whose shape does not depend on the ring. */
export function graphOf(spec: ModelSpec, comparison: Comparison | undefined): Graph {
  const graph = condition(spec.network, { packing: packingOf(spec, 1, 1), hidden: conditioningOf(spec) })
  const { certificate, argmax } = spec
  return answerGraphOf(graph, { smoothing: certificate && comparison && { certificate, comparison }, argmax })
}

/** A comparison with the right range and preselection, and the identity in place of a sign. */
export function placeholderComparison(
  spec: ModelSpec,
  range = spec.calibration.spread * rangeMargin(spec.calibration),
): Comparison {
  const [first, second] = activationsOf(spec.network, 'powers')
  const meanIsQuadratic =
    !first || (!second && first.function.coefficients.length === 3 && conditioningOf(spec)[0].monic)
  // A virtual sample is made of the draws, which the server must know.
  const preselection =
    isChain(spec.network) && meanIsQuadratic && !spec.certificate?.drawnByClient ? 'virtual' : 'drawn'
  const [gain, stages] = [1 / range, [[0, 1]]]
  const threshold = { offset: 0, gain: 1, folds: [], series: stages[0] }
  const rivalry = { pairGain: gain, pairShift: 0, pairStages: stages, mask: threshold, vote: threshold }
  return {
    range,
    gain,
    shift: 0,
    stages,
    preselection,
    squareMask: false,
    maskGain: 1,
    ...(spec.facesRivals && { rivalry }),
  }
}

/** The slots that one sample and the input need. */
export function slotsNeeded(spec: ModelSpec, profile: Profile): number {
  const graph = (): Graph => graphOf(spec, spec.certificate && placeholderComparison(spec))
  return familyFor(spec, profile).slotsNeeded(spec, graph, usedSlots(profile.trial.parameters))
}

/**
 * The primes of the result. A verdict is one small number among zeros, so its coefficients fit one prime. Scores, bulk
 * rows and a guard fill the slots, and need two.
 */
export function resultPrimes({ network, certificate, rowSlots, facesRivals, argmax }: ModelSpec): number {
  const isGuarded = activationsOf(network, 'chebyshev').some((each) => each.function.isGuarded)
  // Votes against rivals are scaled to fit. In bulk that would leave no room for the noise that spoils unused rows.
  if ((facesRivals || argmax) && !isGuarded && !rowSlots) return 1
  return certificate && !rowSlots && !isGuarded && certificate.samples <= MOST_VOTES_IN_ONE_PRIME ? 1 : 2
}

/**
 * The size past which a client refuses a score, as the sign of an overflow or of a polynomial out of its range. A verdict
 * needs none, since its comparisons blow up.
 */
export function scoreLimit(spec: ModelSpec): number | undefined {
  if (spec.certificate || spec.argmax) return undefined
  const isFitted = activationsOf(spec.network, 'chebyshev').length > 0
  const headroom = SCORE_HEADROOM[isFitted ? 'fitted' : 'exact']
  return 2 ** Math.ceil(Math.log2(headroom * rangeMargin(spec.calibration) * largestScore(spec)))
}

/** A power of ten that scales small scores up, so that they keep their digits, and a regression's large values down. */
function scoreGain(spec: ModelSpec): number {
  const size = largestScore(spec)
  if (isRegression(spec.about) && size > LARGEST_VALUE)
    return 10 ** Math.floor(Math.log10(LARGEST_VALUE / size))
  return Math.min(MOST_SCORE_GAIN, 10 ** Math.max(0, Math.ceil(-Math.log10(size))))
}

function largestScore({ calibration }: ModelSpec): number {
  return largest(calibration.logitRange.map(Math.abs)) || 1
}

function conditioningOf({ network, calibration }: ModelSpec): Conditioning[] {
  return activationsOf(network, 'powers').map((activation, layer) =>
    conditioningFor(activation.function.coefficients, calibration.magnitudes[layer]),
  )
}

/** The config's packing, with the slots of the client's noisy copies, which are known only once the circuit is. */
export function packingFor(
  { packing, parameters, smoothing }: PassConfig,
  { copies }: Pick<Program, 'copies'>,
): Packing {
  if (!copies || !smoothing) return packing
  return {
    ...packing,
    slotFeatures: slotFeaturesOf(copies, smoothing.certificate.samples, usedSlots(parameters)),
  }
}

/** Packs each feature into [0, 1]. The features repeat with a power-of-two period, or take several ciphertexts. */
function packingOf(
  { network, about }: ModelSpec,
  scale: number,
  slots: number,
  positions?: Int32Array,
): Packing {
  // A transformer's embeddings are of a fair size as they are, and its circuits take the mask's values as they are.
  if (tokensOf(network))
    return {
      version: 1,
      slotFeatures: new TokenGeometry(network).slotFeatures(),
      offset: [0],
      gain: [1],
      scale,
    }
  const inputs = inputWidth(network)
  const { min, max } = encodedBounds(about.input)
  const period = positions ? slots : Math.min(nextPowerOfTwo(inputs), slots)
  const extent = positions ? largest(positions) + 1 : inputs
  const slotFeatures = new Array<number>(period * Math.ceil(extent / period)).fill(-1)
  for (let feature = 0; feature < inputs; feature++) slotFeatures[positions?.[feature] ?? feature] = feature
  return {
    version: 1,
    slotFeatures,
    offset: min,
    gain: min.map((low, feature) => 1 / (max[feature] - low || 1)),
    scale,
  }
}
