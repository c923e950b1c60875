// The compiler's graph: tensors with shapes, and the nodes that compute them. A node never changes once it is made.

import type { Formula } from '../../common/formula.js'
import { featureCount } from '../../common/models/description.js'
import type { Matrix } from '../../engine/math/matrix.js'
import type { Series } from '../math/chebyshev.js'
import type { Shape } from './shape.js'
import type { Slide } from './sliding.js'
import type { TokenOperator } from './token-operators.js'

/** Says that a tensor has one row for each noisy copy of the input. */
export interface Samples {
  readonly draws: 'preselection' | 'voting'
  readonly count: number
  /** An extra row comes first, for the mean of preselection's draws. */
  readonly afterMean: boolean
  /** The copies arrive as the input, each with its noise, and the server adds none. */
  readonly drawnByClient?: boolean
}

/** The place of each unit in an image or a sequence. No two have the same channel and site. */
export interface Grid {
  /** Each unit's channel, numbered from 0. */
  readonly channels: Int32Array
  /** The pixel or token that each unit is centred on, which a stride does not move. The least is 0. */
  readonly sites: Int32Array
}

export interface Affine {
  /** One matrix for each operand. Their products are added up. */
  readonly matrices: readonly Matrix[]
  readonly bias: Float64Array
  readonly grid?: Grid
  /** The last of the shaped nodes that were fused into it. */
  readonly body?: Node
}

/** Values that broadcast to a node's shape, as in NumPy. */
export interface Weights {
  readonly shape: Shape
  readonly values: ArrayLike<number>
}

/** `coefficients[k][unit]` multiplies the unit's k-th power. The degree is at least 2. */
export interface Powers {
  readonly kind: 'powers'
  readonly coefficients: readonly Float64Array[]
  /** The leading coefficients are taken as 1, which saves a level. */
  readonly monic?: boolean
}

export type Elementwise =
  | Powers
  /** Only in the owner's network. `origin` is what messages call it. */
  | { readonly kind: 'formula'; readonly formula: Formula; readonly origin: string }
  /** Only in the owner's network: a tree's split, which is 1 above 0 and otherwise 0. */
  | { readonly kind: 'step' }
  /** A polynomial on [−1, 1]: an activation, a tree's paths, or a stage of a step or a comparison. */
  | {
      readonly kind: 'chebyshev'
      readonly series: Series
      readonly compares?: boolean
      /** Whether the range guard watches its operand. */
      readonly isGuarded?: boolean
    }
  /**
   * For a transformer: channels are grouped in `bands` by their range, and each band has its own guarded polynomial.
   */
  | { readonly kind: 'banded'; readonly bands: Int32Array; readonly series: readonly Series[] }
  | { readonly kind: 'shift'; readonly by: number }

/** The linear operators of an imported network. The `fuse` pass merges each run of them into one `linear` node. */
export type TensorOperator =
  /** From [batch, channels, …image]. The kernel is [filters, channels of a group, …taps]. */
  | { readonly kind: 'convolution'; readonly kernel: Weights; readonly slides: readonly Slide[] }
  /** From [batch, channels, …image] to [batch, channels, …windows, taps]. A tap in the padding repeats another. */
  | { readonly kind: 'unfold'; readonly slides: readonly Slide[] }
  /** [stack, rows, inner] times weights of [stack, inner, columns]. */
  | { readonly kind: 'matmul'; readonly weights: Weights }
  /** The sum over each axis whose size becomes 1. */
  | { readonly kind: 'reduce' }
  | { readonly kind: 'broadcast' }
  | { readonly kind: 'reshape' }
  /** Unit i is unit `sources[i]` of the operands end to end, or 0 for −1. With `isDense` the result has no grid. */
  | { readonly kind: 'repack'; readonly sources: Int32Array; readonly isDense?: boolean }
  | { readonly kind: 'scale'; readonly gain: Weights }
  | { readonly kind: 'bias'; readonly bias: Weights }
  /** The identity. It stops fusion, so that its operand is computed once and not for each node that reads it. */
  | { readonly kind: 'barrier' }

type Operator =
  | TensorOperator
  /** The input has a grid only in a fused network that is to be laid out in frames. */
  | { readonly kind: 'input'; readonly grid?: Grid }
  /** `padding` is the value put in slots that hold no output, chosen so that later nodes work on it harmlessly. */
  | {
      readonly kind: 'linear'
      readonly map: Affine
      readonly padding: number
      /** Set if its units are the ordered pairs of this many classes, which are laid out in cells. */
      readonly classes?: number
    }
  | { readonly kind: 'elementwise'; readonly function: Elementwise }
  | { readonly kind: 'add' }
  | { readonly kind: 'product' }
  /** Each sample's noise, through the first layer. The server knows it in the clear. */
  | { readonly kind: 'noise'; readonly through: Matrix }
  /** The variance of preselection's noise, through a later layer. Only the mean's row holds it. */
  | { readonly kind: 'variance'; readonly through: Matrix }
  /** For each class, the product of its comparisons with its rivals, or their sum. */
  | { readonly kind: 'winner' | 'score' }
  /** `gain` times the first row's winner, with 0 in every other slot. */
  | { readonly kind: 'mask'; readonly gain: number }
  /** The sum over the samples, or their mean. */
  | { readonly kind: 'count' | 'mean' }
  | CellOperator
  | TokenOperator

/** The operators of a verdict against rivals. They work on cells, each of which has one value for each class. */
type CellOperator =
  /** Packs the samples' logits from their blocks into cells, in fewer ciphertexts. */
  | { readonly kind: 'gather' }
  /** The even cells in one ciphertext, and the odd ones in another. */
  | { readonly kind: 'alternate' }
  /** The samples' mean, in every cell. */
  | { readonly kind: 'cellMean' }
  /** How far the class in its second operand, a mask, leads each rival in its first. */
  | { readonly kind: 'leads' }
  /** `offset` plus a class's terms. One loss adds `oneLoss`, and a slot without a pair has the term `padding`. */
  | {
      readonly kind: 'pairLosses' | 'leadLosses'
      readonly offset: number
      readonly oneLoss: number
      readonly padding: number
    }
  /** These slots of the first cell, with 0 in every other. */
  | { readonly kind: 'pick'; readonly slots: readonly number[] }

export type CellKind = CellOperator['kind']

export type Node = Operator & {
  readonly operands: readonly Node[]
  /** The shape for one input, or one noisy sample. */
  readonly shape: Shape
  /** The number of units in that shape. */
  readonly width: number
  /** Absent for a single row. */
  readonly samples?: Samples
}

export type NodeOf<Kind extends Node['kind']> = Node & { readonly kind: Kind }

/** A graph is represented by its output node. */
export type Graph = Node

const ONE_ROW: readonly Node['kind'][] = ['mask', 'count', 'mean', 'cellMean', 'pairLosses']

/** Makes a node. Unless the operator says otherwise, it has the shape and the samples of its operands. */
export function node<const Made extends Operator>(
  operator: Made & Partial<Pick<Node, 'shape' | 'samples'>>,
  ...operands: Node[]
): Made & Node {
  const samples = ONE_ROW.includes(operator.kind) ? undefined : operands.find((from) => from.samples)?.samples
  const { shape = operands[0].shape } = operator
  return { ...(samples && { samples }), ...operator, shape, width: featureCount(shape), operands } as Made &
    Node
}

export function linear(
  operands: readonly Node[],
  map: Affine,
  { shape = [map.bias.length] as Shape, padding = 0 } = {},
): NodeOf<'linear'> {
  return node({ kind: 'linear', map, padding, shape }, ...operands)
}

export function elementwise(operand: Node, applied: Elementwise): Node {
  return node({ kind: 'elementwise', function: applied }, operand)
}

/** Lists a graph's nodes, each after its operands. */
export function nodesOf(graph: Graph): Node[] {
  const nodes = new Set<Node>()
  const visit = (next: Node): void => {
    if (nodes.has(next)) return
    next.operands.forEach(visit)
    nodes.add(next)
  }
  visit(graph)
  return [...nodes]
}

/** For each node, those that read it. */
export function readersOf(graph: Graph): Map<Node, Node[]> {
  const readers = new Map(nodesOf(graph).map((each): [Node, Node[]] => [each, []]))
  for (const reader of readers.keys())
    for (const operand of reader.operands) readers.get(operand)?.push(reader)
  return readers
}

/** The same operator on other operands. */
export function withOperands(original: Node, operands: readonly Node[]): Node {
  const { operands: _operands, samples: _samples, ...operator } = original
  return node(operator, ...operands)
}

/** Copies the graph with `replacement` in place of `original`. */
export function replaced(graph: Graph, original: Node, replacement: Node): Graph {
  const copies = new Map([[original, replacement]])
  for (const each of nodesOf(graph)) {
    if (!each.operands.some((operand) => copies.has(operand))) continue
    copies.set(
      each,
      withOperands(
        each,
        each.operands.map((operand) => copies.get(operand) ?? operand),
      ),
    )
  }
  return copies.get(graph) ?? graph
}

/** The graph's elementwise nodes of one kind, in order. */
export function activationsOf<Kind extends Elementwise['kind']>(
  graph: Graph,
  kind: Kind,
): (Node & { readonly function: Elementwise & { readonly kind: Kind } })[] {
  return nodesOf(graph).filter(
    (each): each is Node & { function: Elementwise & { kind: Kind } } =>
      each.kind === 'elementwise' && each.function.kind === kind,
  )
}

/** The input or linear map whose slots a node's values stay in. */
export function originOf(node: Node): Node {
  return node.kind === 'linear' || node.operands.length === 0 ? node : originOf(node.operands[0])
}
