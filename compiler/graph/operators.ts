// What each linear operator means: a matrix for each operand, and a bias.

import { featureCount } from '../../common/models/description.js'
import type { Matrix } from '../../engine/math/matrix.js'
import { MatrixBuilder, selection } from '../math/stencils.js'
import type { Affine, Node, NodeOf } from './graph.js'
import { broadcastOffsets, broadcastValues, indices, offsetsOf, stridesOf } from './shape.js'
import { receptiveFields } from './sliding.js'
import { isTokenOperator } from './token-operators.js'

/** Whether a node of an imported network is linear. */
export function isLinear(node: Node): boolean {
  return !['input', 'elementwise', 'product'].includes(node.kind) && !isTokenOperator(node)
}

export function affineOf(node: Node): Affine {
  if (node.kind === 'linear') return node.map
  const bias = node.kind === 'bias' ? broadcastValues(node.bias, node.shape) : new Float64Array(node.width)
  return { matrices: node.operands.map((_, operand) => matrixOf(node, operand)), bias }
}

/** A node's multiplies for one input, counting the taps that fall in the padding. */
export function multipliesIn(node: Node): number {
  if (node.kind === 'convolution') return node.width * featureCount(node.kernel.shape.slice(1))
  return node.kind === 'matmul' ? node.width * node.weights.shape[1] : 0
}

/** For a node that only copies: each unit's source among its operands' units end to end, or −1. Otherwise undefined. */
export function sourcesOf(node: Node): Int32Array | undefined {
  if (node.kind === 'repack') return node.sources
  if (node.kind === 'broadcast') return broadcastOffsets(node.operands[0].shape, node.shape)
  return node.kind === 'unfold' ? unfolded(node) : undefined
}

function matrixOf(node: Node, operand: number): Matrix {
  if (node.kind === 'convolution') return convolutionMatrix(node)
  if (node.kind === 'matmul') return matmulMatrix(node)
  if (node.kind === 'reduce') return reductionMatrix(node)
  const start = node.operands.slice(0, operand).reduce((total, { width }) => total + width, 0)
  const sources = sourcesOf(node)?.map((source) => source - start) ?? indices(node.width)
  const gains = node.kind === 'scale' ? broadcastValues(node.gain, node.shape) : undefined
  return selection(node.operands[operand].width, sources, gains)
}

function convolutionMatrix({ operands: [input], width, kernel, slides }: NodeOf<'convolution'>): Matrix {
  const [batch, channels, ...image] = input.shape
  const [filters, depth, ...taps] = kernel.shape
  const [pixels, tapCount] = [featureCount(image), featureCount(taps)]
  const { footprints, footprintOf, firstPixels } = receptiveFields(slides)
  const builder = new MatrixBuilder(width, input.width)
  const overChannels = (values: readonly number[], step: number): Int32Array =>
    new Int32Array(depth * values.length).map(
      (_, at) => Math.floor(at / values.length) * step + values[at % values.length],
    )
  const offsetsAt = footprints.map(({ offsets }) => builder.offsets.add(overChannels(offsets, pixels)))
  const picks = footprints.map((footprint) => overChannels(footprint.taps, tapCount))

  for (let filter = 0; filter < filters; filter++) {
    const weightsAt = picks.map((picked) => {
      const weights = new Float64Array(picked.length)
      for (let k = 0; k < picked.length; k++)
        weights[k] = kernel.values[filter * depth * tapCount + picked[k]]
      return builder.addWeights(weights)
    })
    const firstChannel = depth * Math.floor((filter * channels) / depth / filters)
    for (let sample = 0; sample < batch; sample++) {
      const firstRow = (sample * filters + filter) * footprintOf.length
      const start = (sample * channels + firstChannel) * pixels
      for (let position = 0; position < footprintOf.length; position++) {
        const footprint = footprintOf[position]
        const first = start + firstPixels[position]
        builder.setRow(
          firstRow + position,
          first,
          offsetsAt[footprint],
          weightsAt[footprint],
          picks[footprint].length,
        )
      }
    }
  }
  return builder.finish()
}

function matmulMatrix({ operands: [input], width, weights }: NodeOf<'matmul'>): Matrix {
  const [stack, inner, columns] = weights.shape
  const rows = width / stack / columns
  const builder = new MatrixBuilder(width, input.width)
  const offsetsAt = builder.offsets.add(indices(inner))
  const taken = new Float64Array(inner)
  for (let matrix = 0; matrix < stack; matrix++) {
    for (let column = 0; column < columns; column++) {
      for (let k = 0; k < inner; k++) taken[k] = weights.values[(matrix * inner + k) * columns + column]
      const weightsAt = builder.addWeights(taken)
      for (let row = matrix * rows; row < (matrix + 1) * rows; row++)
        builder.setRow(row * columns + column, row * inner, offsetsAt, weightsAt, inner)
    }
  }
  return builder.finish()
}

function reductionMatrix({ operands: [input], shape, width }: NodeOf<'reduce'>): Matrix {
  const strides = stridesOf(input.shape)
  const summed = offsetsOf(
    input.shape.map((size, axis) => (shape[axis] === 1 ? size : 1)),
    strides,
  )
  const builder = new MatrixBuilder(width, input.width)
  const offsetsAt = builder.offsets.add(summed)
  const weightsAt = builder.addWeights(new Float64Array(summed.length).fill(1))
  const firsts = offsetsOf(shape, strides)
  for (let row = 0; row < width; row++) builder.setRow(row, firsts[row], offsetsAt, weightsAt, summed.length)
  return builder.finish()
}

function unfolded({ operands: [input], shape, width, slides }: NodeOf<'unfold'>): Int32Array {
  const { footprints, footprintOf, firstPixels } = receptiveFields(slides)
  const [pixels, taps] = [featureCount(input.shape.slice(2)), shape[shape.length - 1]]
  return new Int32Array(width).map((_, unit) => {
    const window = Math.floor(unit / taps)
    const position = window % footprintOf.length
    const { offsets } = footprints[footprintOf[position]]
    const start = Math.floor(window / footprintOf.length) * pixels + firstPixels[position]
    return offsets.length > 0 ? start + offsets[Math.min(unit % taps, offsets.length - 1)] : -1
  })
}
