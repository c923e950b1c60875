// Which layout a plan takes, and how many slots each sample gets.

import { MAX_UPLOAD_CIPHERTEXTS } from '../../common/models/description.js'
import { largest, leastBy, nextPowerOfTwo, sum } from '../../engine/math/vectors.js'
import { isChain } from '../graph/chain.js'
import { type Graph, type Node, nodesOf, type Samples } from '../graph/graph.js'
import { classCount, inputWidth, layersOf } from '../graph/network.js'
import { batchesOf } from '../passes/lay-out.js'
import { depthOf } from '../passes/place-levels.js'
import { planeOf, positionsOf } from '../passes/tiles.js'
import { leastStride } from '../passes/windows.js'
import type { Brief } from './brief.js'
import type { Target } from './targets.js'

/** Past this width, a layer's encoded weights take gigabytes unless the stride is a power of two. */
const WIDE_LAYER = 256
/** Past this many slots for one sample, windows waste more than tiles' further diagonals cost. */
const WIDEST_WINDOW = 2048
/** Tiles cut no finer, since a dense layer's rotations grow with its parts. */
const LEAST_TILE = 128

/**
 * `classic` keeps every chain in windows, convolutions too, since its clients have the keys for those. So does a narrow
 * chain with samples, which windows pack more tightly. Scores in bulk have too few slots for a window.
 */
export function isTiled(brief: Brief, { name }: Target): boolean {
  if (!isChain(brief.network) || (brief.rowSlots && !brief.certificate)) return true
  if (name === 'classic') return false
  if (sum(loweredWidths(brief)) > WIDEST_WINDOW) return true
  return !brief.certificate && layersOf(brief.network).some(({ map }) => map.grid)
}

/** The outputs of each layer once it is lowered: a certificate compares every ordered pair of classes. */
export function loweredWidths({ network, certificate }: Brief): number[] {
  const widths = layersOf(network).map(({ width }) => width)
  const classes = classCount(network)
  return certificate ? widths.with(-1, classes * (classes - 1)) : widths
}

/** Under tiles, the slots of what must lie in one ciphertext: one sample's outputs and, but for scores in bulk, the input. */
export function leastTiledSlots(brief: Brief): number {
  const parts = brief.rowSlots && !brief.certificate ? MAX_UPLOAD_CIPHERTEXTS : 1
  return nextPowerOfTwo(Math.max(inputWidth(brief.network) / parts, loweredWidths(brief).at(-1) as number))
}

/** A power of two makes the weights' plaintexts small, so it is taken whenever it costs no more ciphertexts. */
export function windowStride(brief: Brief, graph: Graph, slots: number): number {
  const least = leastStride(graph)
  const round = nextPowerOfTwo(least)
  const groups = nodesOf(graph).flatMap(({ kind, samples }) => (kind === 'noise' && samples ? samples : []))
  const ciphertexts = (stride: number): number =>
    sum(groups.map((samples) => batchesOf(samples, { slots, stride }).length))
  return ciphertexts(round) === ciphertexts(least) || Math.max(...loweredWidths(brief)) > WIDE_LAYER
    ? round
    : least
}

/** The longest of those that put the fewest ciphertexts through polynomials. It holds a whole plane. */
export function tileStride(brief: Brief, graph: Graph, slots: number): number {
  if (!brief.certificate) return slots
  const widths = loweredWidths(brief)
  const planes = layersOf(graph).map(({ map }) => (map.grid ? planeOf(map.grid) : 1))
  const least = Math.max(widths.at(-1) as number, ...planes, Math.min(LEAST_TILE, Math.max(...widths)))
  const strides = [slots]
  while (strides[0] / 2 >= least) strides.unshift(strides[0] / 2)

  const polynomials = nodesOf(graph).filter(({ kind, samples }) => kind === 'elementwise' && samples)
  const extentOf = (node: Node): number =>
    node.kind === 'linear' ? largest(positionsOf(node)) + 1 : extentOf(node.operands[0])
  const workOf = (node: Node, stride: number): number =>
    depthOf(node) *
    Math.ceil(extentOf(node) / stride) *
    batchesOf(node.samples as Samples, { slots, stride }).length
  return leastBy(strides.reverse(), (stride) => sum(polynomials.map((node) => workOf(node, stride))))
}
