// The choices that follow from a brief and a ring, with no search.

import { type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import { encodedBounds } from '../../common/models/columns.js'
import { isRegression, type Packing } from '../../common/models/description.js'
import { largest, nextPowerOfTwo } from '../../engine/math/vectors.js'
import { baseScale, usedSlots } from '../../engine/program/program.js'
import { isChain } from '../graph/chain.js'
import { activationsOf, type Graph } from '../graph/graph.js'
import { firstLayerOf, inputWidth } from '../graph/network.js'
import { certify } from '../passes/certify.js'
import { condition } from '../passes/condition.js'
import type { Comparison, Conditioning, Recipe } from '../passes/recipe.js'
import { positionsOf } from '../passes/tiles.js'
import { leastStride } from '../passes/windows.js'
import { isTiled, leastTiledSlots, loweredWidths, tileStride, windowStride } from './arrangement.js'
import { type Brief, rangeMargin } from './brief.js'
import { conditioningFor } from './conditioning.js'
import type { Target } from './targets.js'

/** Halving the upload costs one more rotation at the top level, and under some 200 KB it saves too little. */
const LEAST_UPLOAD_PERIOD = 1024
/** Past this many votes, the result outgrows one 28-bit prime. */
const MOST_VOTES_IN_ONE_PRIME = 1024

/** Past this, a result's scale nears its modulus. */
const MOST_SCORE_GAIN = 1e10
/** Past this, encryption's noise shows in a value's third decimal. */
const LARGEST_VALUE = 1e4
const SCORE_HEADROOM = 4

/** What a search settles, before the ring is known. */
export interface Choices {
  /** The input is packed this much finer than the base scale, and the first weights this much coarser. */
  readonly inputBoost: number
  readonly comparison?: Comparison
}

export function recipeFor(
  brief: Brief,
  target: Target,
  choices: Choices,
  parameters: CkksParameters,
): Recipe {
  const { certificate } = brief
  const { inputBoost, comparison } = choices
  const tiled = isTiled(brief, target)
  const graph = graphOf(brief, comparison)
  const slots = brief.rowSlots ?? usedSlots(parameters)
  const stride = (tiled ? tileStride : windowStride)(brief, graph, slots)
  const firstReach = tiled ? largest(positionsOf(firstLayerOf(graph))) + 1 : loweredWidths(brief)[0]
  const firstPeriod = tiled && certificate ? stride : firstReach
  const sharedPeriod = nextPowerOfTwo(Math.max(inputWidth(graph), firstPeriod, LEAST_UPLOAD_PERIOD))
  return {
    parameters,
    rows: usedSlots(parameters) / slots,
    packing: packingOf(brief, baseScale(parameters) * inputBoost),
    uploadPeriod: Math.min(
      slotCount(parameters),
      target.sendsSubring && !brief.rowSlots ? sharedPeriod : Number.POSITIVE_INFINITY,
    ),
    hidden: conditioningOf(brief),
    smoothing: certificate && comparison && { certificate, comparison },
    resultGain: certificate ? 1 : scoreGain(brief),
    tiled,
    stride,
    babySteps: 8,
    mostPrimes: target.refreshes ? target.mostPrimes : Number.POSITIVE_INFINITY,
    resultPrimes: resultPrimes(brief),
  }
}

/** The whole graph, whose shape does not depend on the ring. */
export function graphOf(brief: Brief, comparison: Comparison | undefined): Graph {
  const graph = condition(brief.network, { packing: packingOf(brief, 1), hidden: conditioningOf(brief) })
  return brief.certificate && comparison ? certify(graph, brief.certificate, comparison) : graph
}

/** What every comparison of this brief shares, whichever its sign. Its one stage is a stand-in. */
export function bareComparison(
  brief: Brief,
  range = brief.calibration.spread * rangeMargin(brief.calibration),
): Comparison {
  const [first, second] = activationsOf(brief.network, 'powers')
  const meanIsQuadratic =
    !first || (!second && first.function.coefficients.length === 3 && conditioningOf(brief)[0].monic)
  const preselection = isChain(brief.network) && meanIsQuadratic ? 'virtual' : 'drawn'
  return { range, gain: 1 / range, shift: 0, stages: [[0, 1]], preselection, squareMask: false, maskGain: 1 }
}

/** The slots that one sample and the input need. */
export function slotsNeeded(brief: Brief, target: Target): number {
  // Pairs of classes are counted before they are made, since there may be very many.
  const least = leastTiledSlots(brief)
  if (isTiled(brief, target) || least > usedSlots(target.trial.parameters)) return least
  const graph = graphOf(brief, brief.certificate && bareComparison(brief))
  return Math.max(leastStride(graph), nextPowerOfTwo(inputWidth(graph)))
}

/** A verdict is one small number among zeros, so its coefficients are tiny. Scores repeat, as rows do. */
export function resultPrimes({ certificate, rowSlots }: Brief): number {
  return certificate && !rowSlots && certificate.samples <= MOST_VOTES_IN_ONE_PRIME ? 1 : 2
}

/**
 * Outside its range a series is huge. Scores that repeat have few coefficients, so one that wraps the modulus may still
 * look small beside it, though not beside this. A verdict needs none, since its comparisons blow up.
 */
export function scoreLimit(brief: Brief): number | undefined {
  if (brief.certificate || activationsOf(brief.network, 'chebyshev').length === 0) return undefined
  return 2 ** Math.ceil(Math.log2(SCORE_HEADROOM * rangeMargin(brief.calibration) * largestScore(brief)))
}

/** The power of ten that makes the largest score at least 1, so that small ones keep their digits, or a value small enough. */
function scoreGain(brief: Brief): number {
  const size = largestScore(brief)
  if (isRegression(brief.about) && size > LARGEST_VALUE)
    return 10 ** Math.floor(Math.log10(LARGEST_VALUE / size))
  return Math.min(MOST_SCORE_GAIN, 10 ** Math.max(0, Math.ceil(-Math.log10(size))))
}

function largestScore({ calibration }: Brief): number {
  return largest(calibration.logitRange.map(Math.abs)) || 1
}

function conditioningOf({ network, calibration }: Brief): Conditioning[] {
  return activationsOf(network, 'powers').map((activation, layer) =>
    conditioningFor(activation.function.coefficients, calibration.magnitudes[layer]),
  )
}

/** Each feature goes to [0, 1], and the features repeat with a power-of-two period, or take several ciphertexts. */
function packingOf({ network, about, rowSlots = Number.POSITIVE_INFINITY }: Brief, scale: number): Packing {
  const inputs = inputWidth(network)
  const { min, max } = encodedBounds(about.input)
  const period = Math.min(nextPowerOfTwo(inputs), rowSlots)
  return {
    version: 1,
    slotFeatures: Array.from({ length: period * Math.ceil(inputs / period) }, (_, slot) =>
      slot < inputs ? slot : -1,
    ),
    offset: min,
    gain: min.map((low, feature) => 1 / (max[feature] - low || 1)),
    scale,
  }
}
