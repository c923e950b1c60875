// A chain is linear maps in a row, each but the last followed by a polynomial of low degree.

import { denseMatrix } from '../../engine/math/matrix.js'
import { elementwise, type Graph, linear, type Node, node, nodesOf } from './graph.js'

export interface DenseLayer {
  readonly inputs: number
  /** Row-major. */
  readonly weights: Float64Array
  readonly bias: Float64Array
  /** `activation[k][unit]` multiplies the unit's k-th power. The last layer has none. */
  readonly activation?: readonly Float64Array[]
}

export function chainOf(layers: readonly DenseLayer[]): Graph {
  return layers.reduce<Node>(
    (values, { inputs, weights, bias, activation }) => {
      const mapped = linear([values], { matrices: [denseMatrix(inputs, weights)], bias })
      return activation ? elementwise(mapped, { kind: 'powers', coefficients: activation }) : mapped
    },
    node({ kind: 'input', shape: [layers[0].inputs] }),
  )
}

export function isChain(network: Graph): boolean {
  const isInTurn = (each: Node, position: number): boolean =>
    position % 2 === 0
      ? each.kind === 'linear'
      : each.kind === 'elementwise' && each.function.kind === 'powers'
  return nodesOf(network)
    .slice(1)
    .every((each, position) => each.operands.length === 1 && isInTurn(each, position))
}
