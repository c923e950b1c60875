// The verdict of `light` among three classes or more. It preselects first, so that each vote takes only the c − 1
// comparisons with the preselected class. Wins are not multiplied: losses are added, and a threshold tests for none.

import type { CertificateSettings } from '../../common/models/description.js'
import { denseMatrix, mapColumns } from '../../engine/math/matrix.js'
import { sum, tabulate } from '../../engine/math/vectors.js'
import { classLogits } from '../graph/exact.js'
import {
  elementwise,
  type Graph,
  linear,
  type Node,
  type NodeOf,
  node,
  type Samples,
} from '../graph/graph.js'
import { firstLayerOf } from '../graph/network.js'
import { voteSlots } from '../layout/cells.js'
import { evaluateComposite, type Series, scaleSeries } from '../math/chebyshev.js'
import type { Comparison, Rivalry } from '../passes/config.js'
import { MASK_GAIN } from './leads.js'
import { pairDifferences, samplesOf, shifted, sign, smooth } from './phoenix.js'
import type { Threshold } from './threshold.js'

/** Logits go through their refresh this many times as large as they are compared, which makes its noise count less. */
export const LOGIT_GAIN = 8
/** What a slot without a pair holds: a clear loss, where the sign is flat and magnifies no noise. */
export const PADDING = -0.5

/** The result has the preselected class's votes in its slot, and 0 in every other. */
export function certifyAgainstRivals(
  network: Graph,
  certificate: CertificateSettings,
  comparison: Comparison,
  rivalry: Rivalry,
): Graph {
  const { shift, stages } = comparison
  const logits = centredLogits(network, comparison)

  // 2. Preselect. The square keeps the mask from being negative, and squares what leaks to the other classes.
  const pairs = meanDifferences(network, logits, certificate, comparison, rivalry)
  const series = scaleSeries(rivalry.mask.series, Math.sqrt(MASK_GAIN))
  const root = hasNoLoss(pairs, 'pairLosses', network.width, rivalry.pairStages, { ...rivalry.mask, series })
  const mask = squared(root)

  // 1. Smooth, and 3. compare each sample's preselected class with its rivals.
  const voters = node({ kind: 'alternate' }, inCells(logits, samplesOf(certificate, 'voting')))
  const leads = shifted(node({ kind: 'leads' }, voters, mask), -shift)
  const votes = hasNoLoss(leads, 'leadLosses', network.width, stages, rivalry.vote)

  // 4. Count. The client does 5, the test.
  return node({ kind: 'pick', slots: voteSlots(network.width) }, node({ kind: 'count' }, votes))
}

/** Changes the last layer to give the logits less their mean, so that each is within the range of their differences. */
export function centredLogits(network: Graph, { gain }: Pick<Comparison, 'gain'>): Graph {
  const { map, operands } = network as NodeOf<'linear'>
  const centred = (outputs: Float64Array): Float64Array => {
    const logits = Float64Array.from(classLogits(outputs))
    const mean = sum(logits) / logits.length
    return logits.map((logit) => (logit - mean) * gain * LOGIT_GAIN)
  }
  const matrices = map.matrices.map((matrix) => mapColumns(matrix, centred))
  return linear(operands, { matrices, bias: centred(map.bias) })
}

/**
 * Each sample's noisy logits, in cells. Those of a first layer lie there already, unless the client's copies need wider
 * blocks.
 */
function inCells(logits: Graph, samples: Samples): Node {
  const smoothed = smooth(logits, samples)
  return logits === firstLayerOf(logits) && !samples.drawnByClient
    ? smoothed
    : node({ kind: 'gather' }, smoothed)
}

/** Every ordered pair's difference of the mean logits of preselection's draws. */
function meanDifferences(
  network: Graph,
  logits: Graph,
  certificate: CertificateSettings,
  { preselection, gain: leadGain }: Comparison,
  { pairGain: gain, pairShift: shift }: Rivalry,
): Node {
  const classes = network.width
  const meanRow = { draws: 'preselection', count: 0, afterMean: true } as const
  const pairsOf = (graph: Graph, scale: number): Graph => {
    const { map, operands } = pairDifferences(graph, { gain: gain * scale, shift })
    return node({ kind: 'linear', map, padding: PADDING, shape: [map.bias.length], classes }, ...operands)
  }
  const isVirtual = preselection === 'virtual'
  // The last layer can give the pairs at once, which saves a refresh, unless it is the one that takes the noise.
  if (isVirtual && network !== firstLayerOf(network)) return smooth(pairsOf(network, 1), meanRow)
  const mean = isVirtual
    ? smooth(logits, meanRow)
    : node({ kind: 'cellMean' }, inCells(logits, samplesOf(certificate, 'preselection')))
  return pairsOf(identityOn(mean), 1 / (LOGIT_GAIN * leadGain))
}

function identityOn(operand: Node): Graph {
  const { width } = operand
  const weights = tabulate(width * width, (at) => Number(at % (width + 1) === 0))
  return linear([operand], { matrices: [denseMatrix(width, weights)], bias: new Float64Array(width) })
}

/** For each class, near 1 if all its differences are clearly positive, and near 0 if one is not positive. */
export function hasNoLoss(
  differences: Node,
  kind: 'pairLosses' | 'leadLosses',
  classes: number,
  stages: readonly Series[],
  { offset, gain, folds, series }: Threshold,
): Node {
  // A loss is (1 − sign) / 2.
  const terms = sign(differences, stages, gain / 2)
  const losses = node(
    {
      kind,
      shape: [classes],
      offset: offset - (gain * (classes - 1)) / 2,
      oneLoss: -gain,
      padding: (gain / 2) * evaluateComposite(stages, PADDING),
    },
    terms,
  )
  const folded = folds.reduce<Node>((x, less) => shifted(squared(x), -less), losses)
  return elementwise(folded, { kind: 'chebyshev', series, compares: true })
}

function squared(x: Node): Node {
  return node({ kind: 'product' }, x, x)
}
