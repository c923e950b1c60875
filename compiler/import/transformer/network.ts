// From a text model's traced graph to its network, in which every linear map treats all tokens alike until they are pooled.

import { MASK_CHANNELS } from '../../../common/encoder/mask.js'
import { forEachWeight, type Matrix } from '../../../engine/math/matrix.js'
import { largest, sum, tabulate } from '../../../engine/math/vectors.js'
import { type Graph, linear, type Node, type NodeOf, node, nodesOf, withOperands } from '../../graph/graph.js'
import { applyAffine, layersOf } from '../../graph/network.js'
import { indices } from '../../graph/shape.js'
import { isPooled, mapOfOneToken } from '../../graph/tokens.js'
import { fuse } from '../../passes/fuse.js'
import { assertNoNormaliser } from '../ending/normalisers.js'
import { take } from '../rearrange.js'
import type { Tensor } from '../tensor.js'
import { withEarlyPooling } from './first-token.js'

/** Past this, a row of attention's weights spans more than encryption's precision resolves. */
const MAX_ENCRYPTED_TOKENS = 128

const MIXES_TOKENS =
  'it treats tokens differently or mixes them, as rotary positions and convolutions do. Veil takes attention, ' +
  'the mean of the tokens, and the first token'

/** The values in a text model's private part that stand for its embeddings and its padding mask. */
export interface TextPorts {
  readonly embeddings: string
  readonly mask: string
}

/**
 * The tensors that stand for the two ports while the model is traced. `input` is [1, tokens, channels and the mask].
 */
export function textInputs({ embeddings, mask }: TextPorts, input: Tensor): [name: string, Tensor][] {
  const [batch, tokens, width] = input.shape
  if (batch > 1)
    throw new Error(`it has a fixed batch of ${batch} texts. Export it for one, or for any number`)
  if (tokens > MAX_ENCRYPTED_TOKENS)
    throw new Error(
      `it would run on ${tokens} tokens under encryption, and the limit is ${MAX_ENCRYPTED_TOKENS}. Give a lower --max-tokens`,
    )
  return [
    [embeddings, take(input, 2, indices(width - MASK_CHANNELS))],
    [mask, { shape: [1, tokens], values: new Float64Array(tokens).fill(1), integer: true }],
  ]
}

export function fuseTransformer(graph: Graph): Graph {
  const [input] = nodesOf(graph)
  const [tokens] = input.shape
  const first = node({ kind: 'tokens' }, input)
  const fused = fuse(withPooling(graph, tokens))
  assertNoNormaliser(fused)
  if (!isPooled(fused))
    throw new Error(
      'it does not pool its tokens. Export it with its head, on their mean or on the first of them',
    )
  const network = rebuilt(fused, (each, operands) => {
    const rows = operands.some(isPooled) ? 1 : tokens
    if (each.kind === 'input') return first
    if (each.kind === 'attention' || each.kind === 'pool') return withOperands(each, [...operands, first])
    if (each.kind === 'linear') return alikeMap(each, operands, rows)
    if (each.kind === 'normalise') {
      const { epsilon, shape, width, isCentred } = each
      const [map] = operands as NodeOf<'linear'>[]
      if (shape.at(-1) !== width / rows)
        throw new Error("it normalises a part of a token's channels, and Veil only all")
      return node({ kind: 'normalise', epsilon, shape }, isCentred ? centred(map, rows) : map)
    }
    if (each.kind === 'elementwise' && each.function.kind === 'formula') return withOperands(each, operands)
    throw new Error(
      'it has a gate or a power between its layers, as GLU and squared ReLU are. Of a transformer, Veil takes ' +
        'attention, normalisation and activations such as GELU',
    )
  })
  // Round to float32: the owner's weights have no more digits, and a stored model then takes half the room.
  for (const { weights } of layersOf(network).flatMap(({ map }) => map.matrices))
    weights.set(new Float32Array(weights))
  return withEarlyPooling(network)
}

function rebuilt(graph: Graph, make: (original: Node, operands: Node[]) => Node): Graph {
  const copies = new Map<Node, Node>()
  for (const each of nodesOf(graph)) {
    const operands = each.operands.map((operand) => copies.get(operand) as Node)
    copies.set(each, make(each, operands))
  }
  return copies.get(graph) as Graph
}

/**
 * Puts a `pool` in place of each sum over the tokens, which padding must stay out of, and of each pick of the first
 * token.
 */
function withPooling(graph: Graph, tokens: number): Graph {
  return rebuilt(graph, (each, operands) => {
    if (operands.length === 0) return each
    const [from] = operands
    const { shape, width } = each
    if (operands.length > 1 || from.width !== tokens * width || isPooled(from))
      return withOperands(each, operands)
    if (each.kind === 'repack' && each.sources.every((source, unit) => source === unit))
      return node({ kind: 'pool', of: 'first', shape }, from)
    if (each.kind !== 'reduce' || shape.at(-1) !== width) return withOperands(each, operands)
    return node(
      { kind: 'scale', gain: { shape: [], values: [tokens] } },
      node({ kind: 'pool', of: 'mean', shape }, from),
    )
  })
}

/**
 * Copies a linear map as one that treats all rows alike. Throws unless it does to each of its rows what it does to the
 * first.
 */
function alikeMap({ map, width }: NodeOf<'linear'>, operands: readonly Node[], rows: number): Node {
  const { grid: _, ...own } = map
  if (width % rows || operands.some((operand) => isPooled(operand) !== (rows === 1)))
    throw new Error(MIXES_TOKENS)
  const trial = operands.map((operand, at) => tabulate(operand.width, (unit) => Math.sin(at + unit * unit)))
  const whole = applyAffine(map, trial)
  const one = mapOfOneToken(map, rows)
  const tolerance = 1e-6 * largest(whole.map(Math.abs))
  const rowOf = (values: Float64Array, row: number): Float64Array =>
    values.subarray((row * values.length) / rows, ((row + 1) * values.length) / rows)
  for (let row = 0; row < rows; row++) {
    const alone = applyAffine(
      one,
      trial.map((values) => rowOf(values, row)),
    )
    if (!rowOf(whole, row).every((value, unit) => Math.abs(value - alone[unit]) <= tolerance))
      throw new Error(MIXES_TOKENS)
  }
  return linear(operands, own, { shape: [rows, width / rows] })
}

/** The map less each row's mean, so that LayerNorm spends no level on that. */
function centred({ map, operands, shape }: NodeOf<'linear'>, rows: number): Node {
  const { matrices, bias } = mapOfOneToken(map, rows)
  const width = bias.length
  const lessMean = (values: Float64Array): void => {
    const mean = sum(values) / width
    for (let at = 0; at < width; at++) values[at] -= mean
  }
  const productWith = (matrix: Matrix): Node => {
    const inner = matrix.columnGains.length
    const values = new Float64Array(inner * width)
    forEachWeight(matrix, (row, column, weight) => {
      values[column * width + row] = weight
    })
    for (let start = 0; start < values.length; start += width) lessMean(values.subarray(start, start + width))
    return node(
      { kind: 'matmul', weights: { shape: [1, inner, width], values }, shape: [1, rows, width] },
      node({ kind: 'input', shape: [1, rows, inner] }),
    )
  }
  lessMean(bias)
  const total = matrices.map(productWith).reduce((left, right) => node({ kind: 'add' }, left, right))
  const fused = fuse(
    node({ kind: 'bias', bias: { shape: [width], values: bias } }, total),
  ) as NodeOf<'linear'>
  const { grid: _, ...own } = fused.map
  return linear(operands, own, { shape })
}
