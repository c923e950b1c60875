// Recognises kinds of model that cannot be compiled, from the outline of their graph. Tracing would stop at whichever
// odd node came first, whose name says little to the model's owner.

import type { OnnxNode } from '../../common/onnx/protobuf.js'
import { labelOf } from './operators/call.js'
import { RESHAPES } from './operators/shapes.js'
import { NodeError } from './pointwise.js'
import { TRANSFORMER_DOMAINS } from './transformer/operators.js'

/** The nodes that depend on the input's values, with each value's readers. */
class Outline {
  readonly nodes: OnnxNode[] = []
  readonly #readers = new Map<string, OnnxNode[]>()

  constructor(nodes: readonly OnnxNode[], inputs: readonly string[]) {
    for (const name of inputs) this.#readers.set(name, [])
    for (const node of nodes) {
      if (/^(Shape|Size)$/.test(node.opType) || !node.input.some((name) => this.varies(name))) continue
      this.nodes.push(node)
      for (const name of node.input) this.#readers.get(name)?.push(node)
      for (const name of node.output) if (name !== '') this.#readers.set(name, [])
    }
  }

  varies(value: string): boolean {
    return this.#readers.has(value)
  }

  has(opTypes: RegExp): boolean {
    return this.nodes.some(({ opType }) => opTypes.test(opType))
  }

  /** The nodes that compute with this value, in whatever shape or type. */
  readersOf(value: string): OnnxNode[] {
    const found = new Set(this.#readers.get(value))
    // Iterating a Set also visits what is added to it meanwhile.
    for (const node of found)
      if (passesOn(node)) for (const next of this.#readers.get(node.output[0]) ?? []) found.add(next)
    return [...found].filter((node) => !passesOn(node))
  }

  isReadBy({ output }: OnnxNode, opTypes: RegExp): boolean {
    return this.readersOf(output[0]).some(({ opType }) => opTypes.test(opType))
  }
}

const passesOn = ({ opType }: OnnxNode): boolean => opType === 'Cast' || Object.hasOwn(RESHAPES, opType)

const weighsValues = ({ output }: OnnxNode, outline: Outline): boolean =>
  outline
    .readersOf(output[0])
    .some(
      ({ opType, domain, input }) =>
        /^(MatMul|Einsum)$/.test(opType) &&
        !TRANSFORMER_DOMAINS.has(domain) &&
        input.every((name) => outline.varies(name)),
    )

const OBSTACLES: [opTypes: RegExp, holds: (node: OnnxNode, outline: Outline) => boolean, reason: string][] = [
  [
    /^Softmax$|Attention$/,
    (node, outline) =>
      node.opType === 'Softmax' ? weighsValues(node, outline) : !TRANSFORMER_DOMAINS.has(node.domain),
    'the model has attention, which Veil computes only in a text model with an attention_mask, and only as MatMul ' +
      'and Softmax, or as the Attention of opset 23 or of ONNX Runtime. Give its --tokenizer, or publish the attention layers with --public-until',
  ],
  [
    /^TopK$/,
    (_, outline) => outline.has(/^(Scan|CDist)$/),
    "the model looks for an input's nearest neighbours, and Veil cannot sort under encryption. Use a perceptron or trees",
  ],
  [
    /^TopK$/,
    (_, outline) => outline.has(/^CumSum$/) && outline.has(/Regressor$/),
    "the model gives the median of its members' values, as AdaBoostRegressor does, and Veil cannot sort under " +
      'encryption. Use gradient boosting or a forest, which add them up',
  ],
  [
    /^TreeEnsemble/,
    (node, outline) => node.opType.endsWith('Regressor') && outline.isReadBy(node, /^LabelEncoder$/),
    "the model looks up each leaf's number in a table, as IsolationForest does, and Veil has only trees that add " +
      "up their leaves. Fit a regressor to the model's scores",
  ],
  [
    /^TreeEnsembleClassifier$/,
    (node, outline) => outline.isReadBy(node, /^ArrayFeatureExtractor$/) && outline.has(/^Transpose$/),
    "the model looks up each leaf's number in a table, as a tree with several targets does. Put a classifier of one " +
      'target inside MultiOutputClassifier',
  ],
  [
    /^(ArgMax|\w+Classifier)$/,
    (node, outline) => outline.has(/Classifier$/) && outline.isReadBy(node, /^(Equal|Concat|OneHot)$/),
    "the model's members each pick a class and then vote, and Veil picks a class only once, at the end. Combine " +
      'their probabilities, as voting="soft" and OneVsRestClassifier do',
  ],
  [
    /^(Arg(Max|Min)|TopK|Hardmax)$/,
    ({ output }, outline) =>
      output.some((name) => outline.readersOf(name).some(({ opType }) => opType !== 'ArrayFeatureExtractor')),
    'it ranks values and the model goes on computing with the winners, which Veil cannot pick under encryption',
  ],
]

export function assertNoObstacle(nodes: readonly OnnxNode[], inputs: readonly string[]): void {
  const outline = new Outline(nodes, inputs)
  for (const [opTypes, holds, reason] of OBSTACLES) {
    const found = outline.nodes.find((node) => opTypes.test(node.opType) && holds(node, outline))
    if (found) throw new NodeError(`${labelOf(found)}: ${reason}`)
  }
}
