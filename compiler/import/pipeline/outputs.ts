// What a pipeline's file says of its outputs. A classifier has two: its label, and its probabilities or scores.

import type { OnnxFile } from '../../../common/onnx/file.js'
import { DataType, type OnnxNode, type OnnxValue } from '../../../common/onnx/protobuf.js'
import { IDIOM_DOMAIN } from '../ending/idioms.js'
import type { Task } from '../ending/meaning.js'
import type { ImportOptions } from '../import.js'
import { chosenOutput } from '../outputs.js'
import { readTensor } from '../weights.js'
import { ESTIMATORS, holdsShares, transformOf } from './estimators.js'

export interface PipelineOutputs {
  /** The file's nodes, with any others that `output` needs. */
  readonly nodes: readonly OnnxNode[]
  readonly output: string
  /** Where the file has a classifier for each tag: their probabilities, of which `output` takes the second of each. */
  readonly parts?: readonly string[]
  /** The value that names the class. */
  readonly label?: string
  /** The classes' names. Empty for a regression, and absent if the file does not name them. */
  readonly labels?: string[]
  readonly task: Task
}

interface Tail {
  /** The last estimators on the way to a value, and the nodes after them, the last first. */
  readonly estimators: OnnxNode[]
  readonly steps: OnnxNode[]
}

const LABEL_TYPES: readonly unknown[] = [DataType.int32, DataType.int64, DataType.text, DataType.bool]

export const isLabel = ({ type }: OnnxValue): boolean => LABEL_TYPES.includes(type?.tensorType?.elemType)
const isEstimator = ({ opType }: OnnxNode): boolean =>
  Object.hasOwn(ESTIMATORS, opType) || /^(MatMul|Gemm)$/.test(opType)
const has = ({ estimators, steps }: Tail, pattern: RegExp): boolean =>
  steps.some(({ opType }) => pattern.test(opType)) ||
  estimators.some((each) => pattern.test(transformOf(each)))

export function outputsOf(
  file: OnnxFile,
  nodes: readonly OnnxNode[],
  options: ImportOptions,
): PipelineOutputs {
  const { reveal = 'scores', output: wanted } = options
  const [first, second] = file.model.graph.output
  const labelTail = second && isLabel(first) ? tailOf(first.name, nodes) : undefined
  const isClustering =
    labelTail?.steps.find(({ opType }) => /^Arg(Max|Min)$/.test(opType))?.opType === 'ArgMin'
  if (isClustering && wanted !== second.name) {
    throw new Error(
      "its label is that of its least score, as a clustering's is, and Veil picks the greatest. For the scores, give " +
        `--model-output ${second.name} --reveal values`,
    )
  }
  const hasLabel = labelTail && !isClustering && [undefined, first.name, second.name].includes(wanted)
  const given = hasLabel ? second.name : chosenOutput(file.model, wanted)
  const maker = nodes.find(({ output }) => output.includes(given))
  if (maker?.opType === 'SequenceConstruct') return ofTargets(nodes, maker, reveal)

  const output = maker?.opType === 'ZipMap' ? maker.input[0] : given
  const tail = tailOf(output, nodes)
  const areTags = hasLabel && has(labelTail, /^(Binarizer|Sign)$/) && !has(labelTail, /^ArgMax$/)
  const mapped = maker && listedClasses(maker)
  const labels = mapped ?? (areTags ? undefined : classesBehind(hasLabel ? labelTail : tail, file))
  if (hasLabel || labels) {
    const givesShares = tail.estimators.length > 0 && tail.estimators.every(holdsShares)
    const task: Task = {
      reveal: reveal === 'values' ? 'scores' : reveal,
      picks: areTags ? 'tags' : 'class',
      givesShares,
    }
    return { nodes, output, label: hasLabel && !areTags ? first.name : undefined, labels, task }
  }
  const isRegressor = tail.estimators.some(({ opType }) => opType.endsWith('Regressor'))
  const isRegression = isRegressor && (reveal === 'values' || !has(tail, /^(softmax|sigmoid|logistic)$/i))
  return {
    nodes,
    output,
    ...(isRegression && { labels: [] }),
    task: { reveal: isRegression ? 'values' : reveal },
  }
}

/** `MultiOutputClassifier` gives a list, with the probabilities of each target's classes. */
function ofTargets(nodes: readonly OnnxNode[], list: OnnxNode, reveal: Task['reveal']): PipelineOutputs {
  const joined = { ...list, opType: 'SecondOfEach', domain: IDIOM_DOMAIN }
  const [output] = list.output
  const givesShares = tailOf(output, nodes).estimators.every(holdsShares)
  return {
    nodes: nodes.map((each) => (each === list ? joined : each)),
    output,
    parts: list.input,
    task: { reveal: reveal === 'values' ? 'scores' : reveal, picks: 'tags', givesShares },
  }
}

function tailOf(value: string, nodes: readonly OnnxNode[]): Tail {
  const needed = new Set([value])
  const [estimators, steps]: OnnxNode[][] = [[], []]
  for (const node of nodes.toReversed()) {
    if (!node.output.some((name) => needed.has(name))) continue
    if (isEstimator(node)) estimators.push(node)
    else {
      steps.push(node)
      for (const name of node.input) needed.add(name)
    }
  }
  return { estimators, steps }
}

const decode = (bytes: Uint8Array): string => new TextDecoder().decode(bytes)

function listedClasses({ attribute }: OnnxNode): string[] | undefined {
  const listed = attribute.find(({ name }) => name.startsWith('classlabels_'))
  return listed && [...listed.strings.map(decode), ...listed.ints.map(String)]
}

/** The classes' names: from the constant that the label is picked from, or else from the only last estimator. */
function classesBehind({ estimators, steps }: Tail, file: OnnxFile): string[] | undefined {
  const picked = steps.filter(({ opType }) => opType === 'ArgMax').flatMap(({ output }) => output)
  const source = steps.find(
    ({ opType, input }) => opType === 'ArrayFeatureExtractor' && picked.includes(input[1]),
  )
  const classes = file.model.graph.initializer.find(({ name }) => name === source?.input[0])
  if (!classes) return estimators.length === 1 ? listedClasses(estimators[0]) : undefined
  if (classes.dataType === DataType.text) return classes.stringData.map(decode)
  return Array.from(readTensor(classes, file).values, String)
}
