// AdaBoost, whose trees each vote for their likeliest class. A vote is known at each leaf, so the weighted votes are
// one more tree ensemble.

import { classOf } from '../../../common/models/verdict.js'
import type { OnnxNode } from '../../../common/onnx/protobuf.js'
import { Call } from '../operators/call.js'
import { numbersOf, type Tensor } from '../tensor.js'
import { tensorOf } from './cell-expressions.js'
import { classTrees } from './ensembles.js'
import { sumOfTrees, type Tree } from './trees.js'

/**
 * A node whose inputs are the features and then, for each voter, what its class gets, what the others get, and its
 * weight.
 */
export interface VotesNode extends OnnxNode {
  readonly voters: readonly OnnxNode[]
}

export function votes(call: Call): Tensor {
  const { opset, table, readTensor } = call
  const trees = (call.node as VotesNode).voters.map((voter, at) => {
    const [won, lost, weight] = [1, 2, 3].map((k) => numbersOf(call.input(3 * at + k), 'votes')[0])
    const voting = (tree: Tree): Tree => {
      if ('split' in tree) return { ...tree, holds: voting(tree.holds), fails: voting(tree.fails) }
      const shares = tree.weights.length === 1 ? [1 - tree.weights[0], tree.weights[0]] : tree.weights
      return { weights: shares.map((_, each) => weight * (each === classOf(shares) ? won : lost)) }
    }
    return voting(classTrees(new Call(voter, [], opset, table, readTensor)).trees[0])
  })
  return tensorOf(sumOfTrees(call, table.algebra.cellsOf(call.input(0)), trees))
}
