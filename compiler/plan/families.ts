// Which family of layouts a plan takes, and what the planner needs to know of each.

import { MAX_UPLOAD_CIPHERTEXTS } from '../../common/models/description.js'
import { leastBy, nextPowerOfTwo, sum } from '../../engine/math/vectors.js'
import { usedSlots } from '../../engine/program/program.js'
import { isChain } from '../graph/chain.js'
import { activationsOf, type Graph, type Node, nodesOf, originOf, type Samples } from '../graph/graph.js'
import { classCount, firstLayerOf, inputWidth, layersOf } from '../graph/network.js'
import { tokensOf } from '../graph/tokens.js'
import { cellSize } from '../layout/cells.js'
import { withDrift } from '../layout/drift.js'
import { framesOf, isFramed } from '../layout/frame.js'
import type { Blocks, LayoutFamily } from '../layout/layout.js'
import { planeOf } from '../layout/multiplex.js'
import { batchesOf } from '../layout/samples.js'
import { extentOf, positionsOf, TileLayout } from '../layout/tile.js'
import { TOKEN_SLOTS, TokenGeometry } from '../layout/tokens.js'
import { leastStride, windowsOf } from '../layout/window.js'
import { depthOf } from '../passes/place-levels.js'
import type { Profile } from './profiles.js'
import { isLarge, type ModelSpec } from './spec.js'

/** Past this width, a layer's encoded weights take gigabytes unless the stride is a power of two. */
const WIDE_LAYER = 256
/** Past this many slots for one sample, windows waste more than tiles' further diagonals cost. */
const WIDEST_WINDOW = 2048
/** Tiles cut no finer, since a dense layer's rotations grow with its parts. */
const LEAST_TILE = 128

export interface PlannedFamily extends LayoutFamily {
  /** The slots that a ciphertext must have, where it can have `most`. `graph` makes the graph that is lowered. */
  slotsNeeded(spec: ModelSpec, graph: () => Graph, most: number): number
  /** The slots of each sample's block. */
  strideOf(spec: ModelSpec, graph: Graph, slots: number): number
  /** The period of the first layer's result, which the upload's must hold. */
  firstPeriod(spec: ModelSpec, graph: Graph, stride: number): number
  /** The input scales to try. A finer input bears its rotations better, but makes the first weights coarser. */
  inputScales(spec: ModelSpec): number[]
  babyStepCounts(spec: ModelSpec): number[]
  /** Where the client packs each input value, if not in order. */
  inputPositions?(graph: Graph, slots: number): Int32Array | undefined
}

export const WINDOWS: PlannedFamily = {
  layoutsOf: (graph, { stride }, babySteps) => windowsOf(graph, stride, babySteps),
  slotsNeeded: (spec, graph) =>
    Math.max(leastStride(graph()), nextPowerOfTwo(inputWidth(spec.network)), leastForCells(spec)),
  /** A power of two makes the weights' plaintexts small, so it is taken whenever it costs no more ciphertexts. */
  strideOf(spec, graph, slots) {
    const least = leastStride(graph)
    const round = nextPowerOfTwo(least)
    if (spec.facesRivals) return round
    const groups = nodesOf(graph).flatMap(({ kind, samples }) => (kind === 'noise' && samples ? samples : []))
    const ciphertexts = (stride: number): number =>
      sum(groups.map((samples) => batchesOf(samples, { slots, stride }).length))
    const isWide = Math.max(...loweredWidths(spec)) > WIDE_LAYER
    return isWide || ciphertexts(round) === ciphertexts(least) ? round : least
  },
  firstPeriod: (spec) => loweredWidths(spec)[0],
  inputScales: () => [2 ** 6, 2 ** 9, 2 ** 12],
  /** More baby steps than a layer has diagonals all give the same program. */
  babyStepCounts({ network }) {
    const widest = Math.max(...layersOf(network).map(({ operands }) => operands[0].width))
    return [4, ...[8, 16, 32].filter((steps) => steps <= nextPowerOfTwo(widest))]
  },
}

/** With samples, every tensor but an input that they share is cut into blocks. Without, it repeats as often as it can. */
function tilesOf(graph: Graph, { slots, stride, keyedSteps }: Blocks): (node: Node) => TileLayout {
  const isSampled = hasSamples(graph)
  return (node) => {
    const isCut = isSampled && (node.kind === 'linear' || node.samples !== undefined)
    return new TileLayout(
      positionsOf(node),
      isCut ? stride : Math.min(slots, nextPowerOfTwo(extentOf(node))),
      keyedSteps,
    )
  }
}

function hasSamples(graph: Graph): boolean {
  return nodesOf(graph).some(({ samples }) => samples)
}

const TILES: PlannedFamily = {
  /** A sample reads only its own block, so it cannot drift round the end of one. */
  layoutsOf: (graph, blocks) =>
    hasSamples(graph) ? tilesOf(graph, blocks) : withDrift(graph, tilesOf(graph, blocks)),
  /** A sample's comparisons lie in one ciphertext, and so does a result in bulk. Other tensors may span several. */
  slotsNeeded(spec, _graph, most) {
    const [input, output] = [
      inputWidth(spec.network),
      Math.max(loweredWidths(spec).at(-1) as number, leastForCells(spec)),
    ]
    if (spec.rowSlots)
      return nextPowerOfTwo(Math.max(spec.certificate ? input : input / MAX_UPLOAD_CIPHERTEXTS, output))
    return nextPowerOfTwo(Math.max(Math.min(input, most), spec.certificate ? output : Math.min(output, most)))
  },
  /**
   * The longest stride of those that put the fewest ciphertexts through polynomials, or in the client's copies. It
   * holds a whole plane.
   */
  strideOf(spec, graph, slots) {
    if (!spec.certificate) return slots
    const widths = loweredWidths(spec)
    // The noisy logits of a first layer must lie in cells as they are.
    if (spec.facesRivals && widths.length === 1 && !spec.certificate.drawnByClient) return cellSize(widths[0])
    const planes = layersOf(graph).map(({ map }) => (map.grid ? planeOf(map.grid) : 1))
    const least = Math.max(widths.at(-1) as number, ...planes, Math.min(LEAST_TILE, Math.max(...widths)))
    const strides = [slots]
    while (strides[0] / 2 >= least) strides.unshift(strides[0] / 2)

    // Comparisons in cells cost the same whatever the stride.
    const inBlocks = spec.facesRivals ? nodesOf(graph).filter(({ kind }) => kind === 'gather') : [graph]
    const polynomials = inBlocks
      .flatMap(nodesOf)
      .filter(({ kind, samples }) => kind === 'elementwise' && samples)
    const workOf = (node: Node, stride: number): number =>
      (node.kind === 'input' ? 1 : depthOf(node)) *
      Math.ceil(extentOf(originOf(node)) / stride) *
      batchesOf(node.samples as Samples, { slots, stride }).length
    const copies = nodesOf(graph).filter(({ kind, samples }) => kind === 'input' && samples)
    return leastBy(strides.reverse(), (stride) =>
      sum([...polynomials, ...copies].map((node) => workOf(node, stride))),
    )
  },
  firstPeriod: ({ certificate }, graph, stride) => (certificate ? stride : extentOf(firstLayerOf(graph))),
  /** Tiles hold tensors that are scaled into [−1, 1], so their first weights are smaller than windows'. */
  inputScales(spec) {
    // A tree's step hides the noise of all but the rare value on its threshold, so no trial can tell scales apart.
    if (activationsOf(spec.original, 'step').length > 0) return [2 ** 5]
    return isLarge(spec) ? [2 ** 3] : [2 ** 3, 2 ** 6, 2 ** 9]
  },
  /** Each linear map chooses its own. */
  babyStepCounts: () => [0],
}

const FRAMES: PlannedFamily = {
  ...TILES,
  layoutsOf(graph, blocks) {
    const [frames, tiles] = [framesOf(graph, blocks.slots, blocks.keyedSteps), tilesOf(graph, blocks)]
    return (node) => frames(node) ?? tiles(node)
  },
  inputPositions: (graph, slots) => framesOf(graph, slots)(nodesOf(graph)[0])?.parts[0].positions,
}

/** A transformer's tokens in blocks, and its head in tiles. */
const TOKENS: PlannedFamily = {
  layoutsOf(graph, blocks) {
    const [own, tiles] = [new TokenGeometry(graph).layouts(), tilesOf(graph, blocks)]
    return (node, operand) => own.get(node) ?? operand ?? tiles(node)
  },
  slotsNeeded: () => TOKEN_SLOTS,
  strideOf: () => TOKEN_SLOTS,
  firstPeriod: () => TOKEN_SLOTS,
  inputScales: () => [1],
  babyStepCounts: TILES.babyStepCounts,
}

/**
 * Chooses the family. Windows suit a narrow chain of dense layers, and any narrow chain with samples, which they pack
 * more tightly.
 */
export function familyFor(spec: ModelSpec, { trial }: Profile): PlannedFamily {
  if (isFramed(spec.network)) return FRAMES
  const { network, certificate, rowSlots } = spec
  if (tokensOf(network)) return TOKENS
  // A window's first layer reads an input that fills its ciphertext, and not one for each block.
  if (certificate?.drawnByClient) return TILES
  const isNarrow =
    sum(loweredWidths(spec)) <= WIDEST_WINDOW && inputWidth(network) <= usedSlots(trial.parameters)
  // Scores in bulk have too few slots for a window.
  const suits = certificate || !(rowSlots || spec.argmax || layersOf(network).some(({ map }) => map.grid))
  return isChain(network) && isNarrow && suits ? WINDOWS : TILES
}

/** The outputs of each layer once it is lowered: a certificate may compare every ordered pair of classes. */
function loweredWidths({ network, certificate, facesRivals }: ModelSpec): number[] {
  const widths = layersOf(network).map(({ width }) => width)
  const classes = classCount(network)
  return certificate && !facesRivals ? widths.with(-1, classes * (classes - 1)) : widths
}

/** The slots of two cells, where a verdict against rivals tells even cells from odd ones. */
function leastForCells({ network, facesRivals, argmax }: ModelSpec): number {
  return facesRivals || argmax ? 2 * cellSize(classCount(network)) : 0
}
