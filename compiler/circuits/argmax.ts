// A graph that gives the top class alone, with no smoothing. Every class is compared with every other, and gets 1 if it
// has no loss. A tie counts as half a loss for both, so a close call gives no class at all, and never the wrong one.

import { type Stencil, sparseMatrix } from '../../engine/math/matrix.js'
import { type Graph, type Node, node } from '../graph/graph.js'
import { classCount } from '../graph/network.js'
import type { Argmax } from '../passes/config.js'
import { centredLogits, hasNoLoss, LOGIT_GAIN, PADDING } from './rivals.js'

export function argmaxOf(network: Graph, { gain, shift, stages, threshold }: Argmax): Graph {
  const classes = classCount(network)
  const differences = pairsOf(centredLogits(network, { gain }), shift)
  const wins = hasNoLoss(differences, 'pairLosses', classes, stages, threshold)
  return node({ kind: 'pick', slots: Array.from({ length: classes }, (_, slot) => slot) }, wins)
}

/**
 * The differences of each class in turn from each of the others. The matrix is sparse, so a thousand classes take
 * little memory.
 */
function pairsOf(logits: Node, shift: number): Node {
  const classes = logits.width
  const gain = 1 / LOGIT_GAIN
  const weights = Float64Array.of(1, -1)
  const apart = Array.from({ length: classes }, (_, distance) => Int32Array.of(0, distance))
  const stencils = Array.from({ length: classes * (classes - 1) }, (_, pair): Stencil => {
    const candidate = Math.floor(pair / (classes - 1))
    const rival = (candidate + 1 + (pair % (classes - 1))) % classes
    const offsets = apart[Math.abs(candidate - rival)]
    return { first: Math.min(candidate, rival), offsets, weights, gain: candidate < rival ? gain : -gain }
  })
  const map = {
    matrices: [sparseMatrix(classes, stencils)],
    bias: new Float64Array(stencils.length).fill(-shift),
  }
  return node({ kind: 'linear', map, padding: PADDING, shape: [stencils.length], classes }, logits)
}
