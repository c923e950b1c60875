// The choices that follow from a brief and a ring, with no search.

import { type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import type { Packing } from '../../common/models/description.js'
import { type Graph, nodesOf } from '../graph/graph.js'
import { classCount, layersOf } from '../graph/network.js'
import { nextPowerOfTwo, sum } from '../math/vectors.js'
import { approximate } from '../passes/approximate.js'
import { certify } from '../passes/certify.js'
import { batchesOf, leastStride } from '../passes/lay-out.js'
import type { Comparison, Conditioning, Recipe } from '../passes/recipe.js'
import { baseScale, usedSlots } from '../program/program.js'
import { type Brief, rangeMargin } from './brief.js'
import { condition } from './conditioning.js'
import type { Target } from './targets.js'

/** Past this width, a layer's encoded weights take gigabytes unless the stride is a power of two. */
const WIDE_LAYER = 256
/** Halving the upload costs one more rotation at the top level, and under some 200 KB it saves too little. */
const LEAST_UPLOAD_PERIOD = 1024
/** Past this many votes, the result outgrows one 28-bit prime. */
const MOST_VOTES_IN_ONE_PRIME = 1024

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
  const [first] = layersOf(brief.network)
  const sharedPeriod = nextPowerOfTwo(Math.max(first.inputs, loweredWidths(brief)[0], LEAST_UPLOAD_PERIOD))
  return {
    parameters,
    packing: packingOf(brief, baseScale(parameters) * inputBoost),
    uploadPeriod: Math.min(
      slotCount(parameters),
      target.sendsSubring ? sharedPeriod : Number.POSITIVE_INFINITY,
    ),
    hidden: conditioningOf(brief),
    smoothing: certificate && comparison && { certificate, comparison },
    stride: chooseStride(brief, graphOf(brief, comparison), usedSlots(parameters)),
    babySteps: 8,
    mostPrimes: target.refreshes ? target.mostPrimes : Number.POSITIVE_INFINITY,
    resultPrimes: resultPrimes(brief),
  }
}

/** The whole graph, whose shape does not depend on the ring. */
export function graphOf(brief: Brief, comparison: Comparison | undefined): Graph {
  const graph = approximate(brief.network, packingOf(brief, 1), conditioningOf(brief))
  return brief.certificate && comparison ? certify(graph, brief.certificate, comparison) : graph
}

/** What every comparison of this brief shares, whichever its sign. Its one stage is a stand-in. */
export function bareComparison(
  brief: Brief,
  range = brief.calibration.spread * rangeMargin(brief.calibration),
): Comparison {
  const [first, ...later] = layersOf(brief.network)
  const meanIsQuadratic =
    later.length === 1 && first.activation?.length === 3 && conditioningOf(brief)[0].monic
  const preselection = later.length === 0 || meanIsQuadratic ? 'virtual' : 'drawn'
  return { range, gain: 1 / range, shift: 0, stages: [[0, 1]], preselection, squareMask: false, maskGain: 1 }
}

/** The outputs of each layer once it is lowered: a certificate compares every ordered pair of classes. */
export function loweredWidths({ network, certificate }: Brief): number[] {
  const widths = layersOf(network).map(({ outputs }) => outputs)
  const classes = classCount(network)
  return certificate ? widths.with(-1, classes * (classes - 1)) : widths
}

/** The slots that one sample and the input need. */
export function slotsNeeded(brief: Brief): number {
  const graph = graphOf(brief, brief.certificate && bareComparison(brief))
  return Math.max(leastStride(graph), nextPowerOfTwo(nodesOf(graph)[0].width))
}

/** A verdict is one small number among zeros, so its coefficients are tiny. Scores repeat, and may be any size. */
export function resultPrimes({ certificate }: Brief): number {
  return certificate && certificate.samples <= MOST_VOTES_IN_ONE_PRIME ? 1 : 2
}

function conditioningOf({ network, calibration }: Brief): Conditioning[] {
  return layersOf(network).flatMap(({ activation }, layer) =>
    activation ? [condition(activation, calibration.magnitudes[layer])] : [],
  )
}

/** A power of two makes the weights' plaintexts small, so it is taken whenever it costs no more ciphertexts. */
function chooseStride(brief: Brief, graph: Graph, slots: number): number {
  const least = leastStride(graph)
  const round = nextPowerOfTwo(least)
  const groups = nodesOf(graph).flatMap(({ kind, samples }) => (kind === 'noise' && samples ? samples : []))
  const ciphertexts = (stride: number): number =>
    sum(groups.map((samples) => batchesOf(samples, { slots, stride }).length))
  return ciphertexts(round) === ciphertexts(least) || Math.max(...loweredWidths(brief)) > WIDE_LAYER
    ? round
    : least
}

/** Each feature goes to [0, 1], and the features repeat with a power-of-two period. */
function packingOf({ network, about }: Brief, scale: number): Packing {
  const [{ inputs }] = layersOf(network)
  const { min, max } = about.input
  return {
    version: 1,
    slotFeatures: Array.from({ length: nextPowerOfTwo(inputs) }, (_, slot) => (slot < inputs ? slot : -1)),
    offset: min,
    gain: min.map((low, feature) => 1 / (max[feature] - low || 1)),
    scale,
  }
}
