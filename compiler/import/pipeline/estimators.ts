// The operators of `ai.onnx.ml` that end a pipeline: linear models and tree ensembles.

import type { OnnxNode } from '../../../common/onnx/protobuf.js'
import { normalised } from '../ending/normalisers.js'
import type { Call, Operators } from '../operators/call.js'
import type { Tensor } from '../tensor.js'
import { type Cell, scaled, shifted, tensorOf } from './cell-expressions.js'
import { classTrees, indexedTrees, listedTrees } from './ensembles.js'
import { sumOfTrees, type Tree } from './trees.js'

/** In the order of `TreeEnsemble`'s codes. */
const TRANSFORMS = ['NONE', 'SOFTMAX', 'LOGISTIC', 'SOFTMAX_ZERO', 'PROBIT']
const AGGREGATES = ['AVERAGE', 'SUM', 'MIN', 'MAX']

function choiceOf(
  { attribute, opType }: OnnxNode,
  name: string,
  choices: readonly string[],
): string | undefined {
  const found = attribute.find((each) => each.name === name)
  return found && (opType === 'TreeEnsemble' ? choices[found.i] : new TextDecoder().decode(found.s))
}

export function transformOf(node: OnnxNode): string {
  return choiceOf(node, 'post_transform', TRANSFORMS) ?? 'NONE'
}

function transformed(call: Call, scores: readonly Cell[]): Tensor {
  const raw = tensorOf(scores)
  const transform = transformOf(call.node)
  if (transform === 'NONE') return raw
  if (transform === 'LOGISTIC') return call.apply('sigmoid', raw)
  if (transform.startsWith('SOFTMAX')) return normalised(call, 'softmax', raw)
  throw new Error(`it ends in the transform ${transform}, and Veil has only LOGISTIC and SOFTMAX`)
}

/**
 * A classifier's two outputs. The first is its label, which throws if it is read, since no class is known under
 * encryption.
 */
function classifier(call: Call, scores: readonly Cell[]): Tensor[] {
  const label = {
    shape: [1],
    get node(): never {
      throw new Error("it computes with a classifier's label. Combine the probabilities instead")
    },
  }
  return [label, transformed(call, scores.length === 1 ? [scaled(scores[0], -1), scores[0]] : scores)]
}

function linearScores(call: Call): Cell[] {
  const features = call.table.algebra.cellsOf(call.input(0))
  const [coefficients = [], intercepts = []] = [call.values('coefficients'), call.values('intercepts')]
  const { length } = features
  if (coefficients.length % length)
    throw new Error(`it has ${coefficients.length} coefficients for ${length} features`)
  return Array.from({ length: coefficients.length / length }, (_, row) =>
    shifted(
      call.table.algebra.dot(features, coefficients.slice(row * length, (row + 1) * length)),
      intercepts[row] ?? 0,
    ),
  )
}

function treeScores(call: Call, trees: readonly Tree[]): Cell[] {
  const aggregate = choiceOf(call.node, 'aggregate_function', AGGREGATES) ?? 'SUM'
  if (aggregate !== 'SUM' && aggregate !== 'AVERAGE')
    throw new Error(`it takes the ${aggregate} of its trees, and Veil adds them up`)
  const bases = call.values('base_values', 'base_values_as_tensor') ?? []
  return sumOfTrees(call, call.table.algebra.cellsOf(call.input(0)), trees).map((total, target) =>
    shifted(scaled(total, aggregate === 'SUM' ? 1 : 1 / trees.length), bases[target] ?? 0),
  )
}

/** Whether its leaves hold probabilities, as a forest's do. ONNX Runtime tells by their signs too. */
export function holdsShares({ opType, attribute }: OnnxNode): boolean {
  const weights = attribute.find(({ name }) => name === 'class_weights')?.floats
  return opType === 'TreeEnsembleClassifier' && Boolean(weights?.every((weight) => weight >= 0))
}

function treeClassifier(call: Call): Tensor[] {
  const { trees, isBinary } = classTrees(call)
  const scores = treeScores(call, trees)
  const isShare =
    isBinary && holdsShares(call.node) && !call.attribute('base_values') && transformOf(call.node) === 'NONE'
  return classifier(call, isShare ? [shifted(scaled(scores[0], -1), 1), scores[0]] : scores)
}

export const ESTIMATORS: Operators = {
  LinearClassifier: (call) => classifier(call, linearScores(call)),
  LinearRegressor: (call) => transformed(call, linearScores(call)),
  TreeEnsemble: (call) => transformed(call, treeScores(call, indexedTrees(call, call.int('n_targets', 1)))),
  TreeEnsembleClassifier: treeClassifier,
  TreeEnsembleRegressor: (call) =>
    transformed(call, treeScores(call, listedTrees(call, 'target', call.int('n_targets', 1)))),
}
