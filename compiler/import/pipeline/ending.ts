// Where a pipeline's scores are. What converters put after them, to reach a label and a map of probabilities, keeps their
// order, and is the client's to apply. The check against ONNX Runtime confirms that for each file.

import type { Link } from '../../../common/models/description.js'
import { DataType, type OnnxModel, type OnnxNode } from '../../../common/onnx/protobuf.js'
import { ESTIMATORS, holdsShares, transformOf } from './estimators.js'

export interface Ending {
  /** With the estimator's own transform left out. */
  readonly nodes: readonly OnnxNode[]
  /** The names of values: the scores, what the file makes of them, and its label. */
  readonly scores: string
  readonly output: string
  readonly label?: string
  readonly link?: Link
  /** None for a regression. Absent where the file does not say what it is. */
  readonly labels?: string[]
}

const isEstimator = ({ opType }: OnnxNode): boolean =>
  Object.hasOwn(ESTIMATORS, opType) || /^(MatMul|Gemm)$/.test(opType)

/** Under `keepsLink`, an ending that is no classifier's stays in the network. */
export function endingOf(model: OnnxModel, nodes: readonly OnnxNode[], keepsLink: boolean): Ending {
  const names = model.graph.output.map(({ name }) => name)
  const labels = classNamesOf(model, nodes)
  const label = names.length > 1 ? names[0] : undefined
  const output = nodes.find(({ opType }) => opType === 'ZipMap')?.input[0] ?? names[names.length - 1]
  const { estimators, tail } = tailOf(output, nodes)
  const [estimator] = estimators
  const has = (pattern: RegExp): boolean =>
    tail.some(({ opType }) => pattern.test(opType)) ||
    estimators.some((each) => pattern.test(transformOf(each)))

  if (!labels && !label && (keepsLink || !has(/^(softmax|sigmoid|logistic)$/i))) {
    const isRegressor = estimators.some(({ opType }) => opType.endsWith('Regressor'))
    return { nodes, scores: output, output, ...(isRegressor && { labels: [] }) }
  }
  // Several estimators vote with their probabilities.
  if (estimators.length !== 1) return { nodes, scores: output, output, label, labels, link: 'identity' }

  const raw = estimator.output[estimator.output.length - 1]
  const bias =
    estimator.opType === 'MatMul' && tail.find(({ opType, input }) => opType === 'Add' && input.includes(raw))
  const bare = {
    ...estimator,
    attribute: estimator.attribute.filter(({ name }) => name !== 'post_transform'),
  }
  const sigmoid = (labels?.length ?? 0) > 2 && has(/^(Normalizer|Div)$/) ? 'one-vs-rest' : 'sigmoid'
  const plain = holdsShares(estimator) ? 'identity' : undefined
  return {
    nodes: nodes.map((each) => (each === estimator ? bare : each)),
    scores: bias ? bias.output[0] : raw,
    output,
    label,
    labels,
    link: has(/^softmax/i) ? 'softmax' : has(/^(LOGISTIC|Sigmoid|Exp)$/) ? sigmoid : plain,
  }
}

/** The last estimators on the way to a value, and the nodes after them. */
function tailOf(output: string, nodes: readonly OnnxNode[]): { estimators: OnnxNode[]; tail: OnnxNode[] } {
  const needed = new Set([output])
  const [estimators, tail]: OnnxNode[][] = [[], []]
  for (const node of nodes.toReversed()) {
    if (!node.output.some((name) => needed.has(name))) continue
    if (isEstimator(node)) estimators.push(node)
    else {
      tail.push(node)
      for (const name of node.input) needed.add(name)
    }
  }
  return { estimators, tail }
}

/** A classifier or a map lists them, or else the label is picked from a constant. */
function classNamesOf({ graph }: OnnxModel, nodes: readonly OnnxNode[]): string[] | undefined {
  const decode = (bytes: Uint8Array): string => new TextDecoder().decode(bytes)
  const listed = nodes
    .flatMap(({ attribute }) => attribute)
    .findLast(({ name }) => name.startsWith('classlabels_'))
  if (listed) return [...listed.strings.map(decode), ...listed.ints.map(String)]
  const picked = nodes.filter(({ opType }) => opType === 'ArgMax').flatMap(({ output }) => output)
  const source = nodes.find(
    ({ opType, input }) => opType === 'ArrayFeatureExtractor' && picked.includes(input[1]),
  )?.input[0]
  const classes = graph.initializer.find(({ name }) => name === source)
  if (classes?.dataType === DataType.text) return classes.stringData.map(decode)
  const numbers = classes && [...classes.int32Data, ...classes.int64Data]
  return numbers?.length ? numbers.map(String) : undefined
}
