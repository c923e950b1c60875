// Wraps a network in the five steps of Phoenix (Jovanović, Fischer, Steffen and Vechev, CCS 2022).

import type { CertificateSettings } from '../../common/models/description.js'
import { mapColumns } from '../../engine/math/matrix.js'
import { tabulate } from '../../engine/math/vectors.js'
import { classLogits } from '../graph/exact.js'
import {
  elementwise,
  type Graph,
  linear,
  type Node,
  type NodeOf,
  node,
  replaced,
  type Samples,
} from '../graph/graph.js'
import { classCount, firstLayerOf } from '../graph/network.js'
import { type Series, scaleSeries } from '../math/chebyshev.js'
import type { Comparison } from '../passes/config.js'

/**
 * The verdict in which every sample compares all pairs of classes. The result is mask × (votes − k + 1), with one value
 * for each class.
 */
export function certify(network: Graph, certificate: CertificateSettings, comparison: Comparison): Graph {
  const { votesNeeded } = certificate
  const width = classCount(network)
  const differences = pairDifferences(network, comparison)
  const afterMean = comparison.preselection === 'virtual'

  // 1. Smooth, and 3. take each sample's argmax.
  const voters = compare(
    smooth(differences, { ...samplesOf(certificate, 'voting'), afterMean }),
    comparison,
    width,
  )
  const votes = node({ kind: 'winner', shape: [width] }, voters)

  // 2. Preselect by the mean logits of draws of its own, which a virtual sample before the voters may stand for.
  const drawn = smooth(differences, samplesOf(certificate, 'preselection'))
  const preselected = afterMean ? voters : compare(node({ kind: 'mean' }, drawn), comparison, width)
  const mask = node({ kind: 'mask', gain: comparison.maskGain, shape: [width] }, preselected)

  // 4. Count, and 5. test.
  const excess = shifted(node({ kind: 'count' }, votes), 1 - votesNeeded)
  return node({ kind: 'product' }, ...(comparison.squareMask ? [mask, mask] : [mask]), excess)
}

/**
 * Replaces the last layer by one that gives each class in turn against each of the others, as the comparison's first
 * stage takes them.
 */
export function pairDifferences(
  network: Graph,
  { gain, shift }: Pick<Comparison, 'gain' | 'shift'>,
): NodeOf<'linear'> {
  const { map, operands } = network as NodeOf<'linear'>
  const paired = (logits: Float64Array): Float64Array => {
    const values = classLogits(logits)
    const rivals = values.length - 1
    return tabulate(values.length * rivals, (pair) => {
      const candidate = Math.floor(pair / rivals)
      return (values[candidate] - values[(candidate + 1 + (pair % rivals)) % values.length]) * gain
    })
  }
  const matrices = map.matrices.map((matrix) => mapColumns(matrix, paired))
  // Slots that hold no pair get the value of a tie, on which a comparison is 0.
  return linear(
    operands,
    { matrices, bias: paired(map.bias).map((value) => value - shift) },
    { padding: -shift },
  )
}

export function samplesOf(certificate: CertificateSettings, draws: Samples['draws']): Samples {
  const { samples, preselectSamples, drawnByClient } = certificate
  return { draws, count: draws === 'voting' ? samples : preselectSamples, afterMean: false, drawnByClient }
}

/**
 * Adds each sample's noise to a network. The first layer is affine, so W(x + ε) = Wx + Wε, and all samples share Wx. A
 * virtual sample is exact up to one monic quadratic layer, where mean act(h + e) = act(h + mean e) + var e.
 */
export function smooth(network: Graph, samples: Samples): Graph {
  const first = firstLayerOf(network)
  if (samples.drawnByClient) {
    const [input] = first.operands
    return replaced(network, input, node({ kind: 'input', shape: input.shape, samples }))
  }
  const noise = node({ kind: 'noise', through: first.map.matrices[0], shape: first.shape, samples })
  const smoothed = replaced(network, first, node({ kind: 'add' }, first, noise))
  if (!samples.afterMean || network === first) return smoothed
  const { map, shape } = network as NodeOf<'linear'>
  return node({ kind: 'add' }, smoothed, node({ kind: 'variance', through: map.matrices[0], shape, samples }))
}

/** Gives values whose product, for each class, is 1 if it wins and otherwise 0. */
function compare(differences: Node, { stages, scoreStages }: Comparison, classes: number): Node {
  if (!scoreStages) return step(differences, stages)
  // The paper's Algorithm 2: the winner's signs add up to c − 1, and any other class's to at most c − 3.
  const gain = 1 / (2 * (classes - 1))
  const scores = node({ kind: 'score', shape: [classes] }, sign(differences, stages, gain))
  return step(shifted(scores, -(classes - 2) * gain), scoreStages)
}

/** (1 + sign) / 2. */
function step(x: Node, stages: readonly Series[]): Node {
  return shifted(sign(x, stages, 0.5), 0.5)
}

export function sign(x: Node, stages: readonly Series[], gain: number): Node {
  return stages
    .with(-1, scaleSeries(stages[stages.length - 1], gain))
    .reduce((value, series) => elementwise(value, { kind: 'chebyshev', series, compares: true }), x)
}

export function shifted(x: Node, by: number): Node {
  return elementwise(x, { kind: 'shift', by })
}

/** The slot of each class within a block: the first of its differences. */
export function classSlots(classes: number): number[] {
  return Array.from({ length: classes }, (_, index) => index * (classes - 1))
}
