// Rescales tensors inside a network. The linear maps on both sides of a tensor absorb the change, so it costs no level.

import { multiplyVector } from '../../engine/math/matrix.js'
import { tabulate } from '../../engine/math/vectors.js'
import { hasLargeBlocks, multiplyUniform } from '../math/blocks.js'
import { type Graph, linear, type Node, type NodeOf, nodesOf, withOperands } from './graph.js'

/** Each unit's old value is `offset + factor ×` its new one. */
export interface Units {
  readonly offset: Float64Array
  readonly factor: Float64Array
}

export function uniformUnits(width: number, factor: number, offset = 0): Units {
  return { offset: new Float64Array(width).fill(offset), factor: new Float64Array(width).fill(factor) }
}

/** Builds an activation's new result from its new operands. */
export type Replacement = (...operands: Node[]) => Node

/**
 * Copies the network with these tensors rescaled. Each activation that is affected needs an entry in `replacements`.
 */
export function inUnits(
  network: Graph,
  units: ReadonlyMap<Node, Units>,
  replacements: ReadonlyMap<Node, Replacement>,
): Graph {
  const unitsOf = (each: Node): Units => units.get(each) ?? uniformUnits(each.width, 1)
  const copies = new Map<Node, Node>()
  for (const each of nodesOf(network)) {
    const operands = each.operands.map((operand) => copies.get(operand) as Node)
    if (each.kind === 'linear') copies.set(each, mapInUnits(each, operands, unitsOf))
    else copies.set(each, replacements.get(each)?.(...operands) ?? withOperands(each, operands))
  }
  return copies.get(network) as Graph
}

function mapInUnits(
  original: NodeOf<'linear'>,
  operands: readonly Node[],
  unitsOf: (node: Node) => Units,
): Node {
  const { map } = original
  const [own, read] = [unitsOf(original), original.operands.map(unitsOf)]
  const matrices = map.matrices.map((matrix, at) => ({
    ...matrix,
    rowGains: matrix.rowGains.map((gain, row) => gain / own.factor[row]),
    columnGains: matrix.columnGains.map((gain, column) => gain * read[at].factor[column]),
  }))
  const offsets = read.map(({ offset }) => offset)
  const shifted = map.bias.slice()
  for (const [at, matrix] of map.matrices.entries()) {
    if (offsets[at].some(Boolean))
      (hasLargeBlocks(matrix) ? multiplyUniform : multiplyVector)(matrix, offsets[at], shifted)
  }
  const bias = tabulate(original.width, (row) => (shifted[row] - own.offset[row]) / own.factor[row])
  return linear(operands, { ...map, matrices, bias }, { shape: original.shape })
}
