// A transformer's operators in plain arithmetic.

import { ROOT_CHANNEL, SHARE_CHANNEL } from '../../common/encoder/mask.js'
import { type Matrix, ROW_FIELDS } from '../../engine/math/matrix.js'
import { largest, tabulate } from '../../engine/math/vectors.js'
import { type Affine, type Graph, type Node, nodesOf } from './graph.js'
import type { TokenOperator } from './token-operators.js'

/** The node that reads a transformer's input. Undefined for any other network. */
export function tokensOf(network: Graph): Node | undefined {
  const first = nodesOf(network)[1]
  return first?.kind === 'tokens' ? first : undefined
}

/** Whether a transformer's tensor comes after its pooling, and so has one row. */
export function isPooled({ kind, operands: [from] }: Node): boolean {
  return kind === 'pool' || (from !== undefined && isPooled(from))
}

/** One channel of the mask, for each token. */
export function maskOf(input: Float64Array, tokens: number, channel = SHARE_CHANNEL): Float64Array {
  return tabulate(tokens, (token) => input[((token + 1) * input.length) / tokens + channel])
}

/** For a map that treats all tokens alike: the map of a single token. It shares the original's weights. */
export function mapOfOneToken({ matrices, bias }: Affine, tokens: number): Affine {
  const width = bias.length / tokens
  const ofOne = (matrix: Matrix): Matrix => ({
    ...matrix,
    rows: matrix.rows.slice(0, ROW_FIELDS * width),
    rowGains: matrix.rowGains.slice(0, width),
    columnGains: matrix.columnGains.slice(0, matrix.columnGains.length / tokens),
  })
  return { matrices: matrices.map(ofOne), bias: bias.slice(0, width) }
}

export function applyTokenOperator(
  node: Node & TokenOperator,
  operands: readonly Float64Array[],
): Float64Array {
  const [x, other] = operands
  const [input, [tokens]] = [operands[operands.length - 1], node.shape]
  switch (node.kind) {
    case 'tokens':
      return x
    case 'pool':
      return node.of === 'first' ? x.slice(0, node.width) : meanRow(x, maskOf(input, x.length / node.width))
    case 'attention': {
      const shares = maskOf(input, tokens)
      return mixed(
        softmax(centredScores(x, other, shares, node.heads), shares),
        operands[2],
        tokens,
        node.heads,
      )
    }
    case 'normalise': {
      const size = node.shape.at(-1) as number
      return scaleRows(
        x,
        meanSquares(x, size).map((square) => (square > 0 ? 1 / Math.sqrt(square + node.epsilon) : 0)),
      )
    }
    case 'scores': {
      const { heads, gain, offsets } = node
      const scores = centredScores(x, other, maskOf(input, tokens), heads)
      return scores.map((score, at) => gain * score + offsets[Math.floor(at / tokens) % heads])
    }
    case 'masked': {
      const roots = maskOf(input, tokens, ROOT_CHANNEL)
      return x.map((value, at) => value * roots[at % tokens])
    }
    case 'mix':
      return mixed(x, other, tokens, node.heads).map((value) => value * node.gain)
    case 'rowSums': {
      const size = x.length / node.width
      const sums = new Float64Array(node.width)
      for (let at = 0; at < x.length; at++) sums[Math.floor(at / size)] += x[at]
      return sums.map((total) => node.offset + node.gain * total)
    }
    case 'scaleRows':
      return scaleRows(x, other)
  }
}

export function meanSquares(x: Float64Array, size: number): Float64Array {
  return tabulate(x.length / size, (row) => {
    let total = 0
    for (let at = row * size; at < (row + 1) * size; at++) total += x[at] * x[at]
    return total / size
  })
}

/**
 * Attention scores of [queries, heads, keys], against keys less their mean. That shifts a whole row alike, which leaves
 * its softmax unchanged.
 */
export function centredScores(
  q: Float64Array,
  k: Float64Array,
  shares: Float64Array,
  heads: number,
): Float64Array {
  const tokens = shares.length
  const width = (q.length / tokens) | 0
  const size = (width / heads) | 0
  const centre = meanRow(k, shares)
  const keys = new Float64Array(k.length)
  for (let start = 0; start < k.length; start += width)
    for (let at = 0; at < width; at++) keys[start + at] = k[start + at] - centre[at]
  const scores = new Float64Array(tokens * heads * tokens)
  for (let row = 0; row < tokens * heads; row++) {
    for (let key = 0, from = (row % heads) * size; key < tokens; key++, from += width) {
      scores[row * tokens + key] = dot(q, row * size, keys, from, size)
    }
  }
  return scores
}

/** A dot product in two sums, so that no addition waits for the one before. */
function dot(left: Float64Array, start: number, right: Float64Array, from: number, size: number): number {
  let even = size % 2 ? left[start + size - 1] * right[from + size - 1] : 0
  let odd = 0
  for (let at = 1; at < size; at += 2) {
    even += left[start + at - 1] * right[from + at - 1]
    odd += left[start + at] * right[from + at]
  }
  return even + odd
}

function softmax(scores: Float64Array, shares: Float64Array): Float64Array {
  const length = shares.findLastIndex((share) => share > 0) + 1
  const weights = new Float64Array(scores.length)
  for (let start = 0; start < scores.length; start += shares.length) {
    const top = largest(scores.subarray(start, start + length))
    let total = 0
    for (let at = start; at < start + length; at++) {
      weights[at] = Math.exp(scores[at] - top)
      total += weights[at]
    }
    for (let at = start; at < start + length; at++) weights[at] /= total
  }
  return weights
}

function mixed(weights: Float64Array, v: Float64Array, tokens: number, heads: number): Float64Array {
  const width = (v.length / tokens) | 0
  const size = (width / heads) | 0
  const result = new Float64Array(v.length)
  for (let row = 0; row < tokens * heads; row++) {
    for (let key = 0, from = (row % heads) * size; key < tokens; key++, from += width) {
      const weight = weights[row * tokens + key]
      if (weight !== 0) for (let at = 0; at < size; at++) result[row * size + at] += weight * v[from + at]
    }
  }
  return result
}

function meanRow(x: Float64Array, shares: Float64Array): Float64Array {
  const mean = new Float64Array(x.length / shares.length)
  for (const [token, share] of shares.entries())
    for (let at = 0; at < mean.length; at++) mean[at] += share * x[token * mean.length + at]
  return mean
}

function scaleRows(x: Float64Array, factors: Float64Array): Float64Array {
  const size = x.length / factors.length
  const result = new Float64Array(x.length)
  for (let row = 0; row < factors.length; row++)
    for (let at = row * size; at < (row + 1) * size; at++) result[at] = x[at] * factors[row]
  return result
}
