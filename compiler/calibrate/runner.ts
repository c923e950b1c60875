// Runs networks on many inputs: large matrices on the add-on, and long series from tables.

import { dequal } from 'dequal'
import type { Formula } from '../../common/formula.js'
import { type Addon, loadAddon } from '../../engine/evaluators/native/addon.js'
import { type Matrix, multiplyVector } from '../../engine/math/matrix.js'
import type { Node } from '../graph/graph.js'
import { applyNode, guarded, layersOf, type PlainNetwork, type Watch } from '../graph/network.js'
import { lookUpSeries } from '../math/chebyshev.js'
import { multiplyPacked, type PackedBlock, packedBlocksOf } from '../math/panels.js'

/** A longer series is quicker to look up than to evaluate. The stages of a step are shorter, and need every digit. */
const LEAST_TABLE_TERMS = 16

/** A tensor of this many units takes longer to allocate than to compute. */
const WIDE = 2 ** 13
/** No tree has this many splits, so a tensor of this width may look any series up in a table. */
const WIDER_THAN_TREES = 2 ** 16
const RELU: Formula = [{ primitive: 'max', operands: [{ of: 0 }, 0] }]

/** Packed matrices, by their weights and then their rows, which a network's approximations share. */
type Packed = Map<Matrix['weights'], Map<Matrix['rows'], PackedBlock[]>>

/** A network and its approximations have the same weights, so one runner serves them all. */
export class Runner {
  private readonly room: Float64Array[] = []

  private constructor(
    private readonly packed?: Packed,
    private readonly blockDots?: Addon['blockDots'],
  ) {}

  /** A small network, and any where the add-on cannot be built, runs in JavaScript alone. */
  static async open(network: Node): Promise<Runner> {
    const packed: Packed = new Map()
    for (const matrix of layersOf(network).flatMap(({ map }) => map.matrices)) {
      const blocks = packedBlocksOf(matrix)
      if (blocks)
        packed.set(matrix.weights, (packed.get(matrix.weights) ?? new Map()).set(matrix.rows, blocks))
    }
    const addon = packed.size > 0 ? await loadAddon().catch(() => undefined) : undefined
    return addon ? new Runner(packed, addon.blockDots) : new Runner()
  }

  logits(network: PlainNetwork, input: ArrayLike<number>): Float64Array {
    return this.logitsAfter(network, this.firstLayer(network, input))
  }

  firstLayer({ first }: PlainNetwork, input: ArrayLike<number>): Float64Array {
    const operands = [input instanceof Float64Array ? input : new Float64Array(input)]
    return this.apply(first, operands, () => new Float64Array(first.width))
  }

  /** Like `PlainNetwork.logitsAfter`, but the next run overwrites the wide tensors that `watch` sees. */
  logitsAfter(network: PlainNetwork, first: Float64Array, watch?: Watch): Float64Array {
    if (!this.blockDots) return network.logitsAfter(first, watch)
    let next = 0
    const roomFor = (node: Node): Float64Array => {
      if (node.width < WIDE || node === network.graph) return new Float64Array(node.width)
      if (!(this.room[next]?.length >= node.width)) this.room[next] = new Float64Array(node.width)
      return this.room[next++].subarray(0, node.width)
    }
    return network.logitsAfter(first, watch, (node, operands) =>
      this.apply(node, operands, () => roomFor(node)),
    )
  }

  private apply(node: Node, operands: readonly Float64Array[], room: () => Float64Array): Float64Array {
    const [x] = operands
    const applied = node.kind === 'elementwise' ? node.function : undefined
    if (
      applied?.kind === 'chebyshev' &&
      (applied.series.length > LEAST_TABLE_TERMS || node.width >= WIDER_THAN_TREES)
    )
      return guarded(applied, x, lookUpSeries(applied.series, x, room()))
    if (applied?.kind === 'formula' && dequal(applied.formula, RELU)) return rectified(x, room())
    if (node.kind !== 'linear') return applyNode(node, operands)
    const result = room()
    result.set(node.map.bias)
    for (const [at, matrix] of node.map.matrices.entries()) {
      const blocks = this.packed?.get(matrix.weights)?.get(matrix.rows)
      if (blocks && this.blockDots) multiplyPacked(matrix, blocks, operands[at], result, this.blockDots)
      else multiplyVector(matrix, operands[at], result)
    }
    return result
  }
}

/** A ReLU with no branch, since half of the values are negative. */
function rectified(x: Float64Array, result: Float64Array): Float64Array {
  for (let unit = 0; unit < x.length; unit++) result[unit] = (x[unit] + Math.abs(x[unit])) / 2
  return result
}
