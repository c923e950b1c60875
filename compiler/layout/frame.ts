// The layout of a large image network, whose weights would take tens of gigabytes if each diagonal filled a ciphertext.
//
// A pixel's channels lie side by side in a block, and blocks lie in rows. Further channels, and the rows in between, are in
// other ciphertexts. So a convolution's diagonals repeat with the block. A stride drops ciphertexts down the image, and
// across it leaves room for a longer block. Empty slots after each row and below the image stand for the padding.

import type { Matrix } from '../../engine/math/matrix.js'
import { largest, leastBy, sum } from '../../engine/math/vectors.js'
import type { Constant } from '../../engine/program/program.js'
import { type Graph, type Grid, type Node, nodesOf } from '../graph/graph.js'
import { paddingAfter } from '../graph/sliding.js'
import { hopsOf } from './giant-steps.js'
import type { DiagonalProduct, Layout } from './layout.js'
import { tabulated } from './tables.js'
import { TileLayout } from './tile.js'

/** Past this many multiplies, an image network's weights would take gigabytes in tiles. */
export const MOST_TILED_MULTIPLIES = 2 ** 27

/** Whether an imported network takes an image and convolves it. */
export function suitsFrames(graph: Graph): boolean {
  const nodes = nodesOf(graph)
  return nodes[0].shape.length === 3 && nodes.some(({ kind }) => kind === 'convolution')
}

/** Whether a network was fused for frames. */
export function isFramed(network: Graph): boolean {
  return gridAt(nodesOf(network)[0]) !== undefined
}

class FrameLayout extends TileLayout {
  private masks?: Constant[]

  /** `block` is the slots of one pixel. A layout has a `halfTurn`, the slots of a row, if its rows take turns among an even number of parts. */
  constructor(
    positions: Int32Array,
    slots: number,
    keyedSteps: readonly number[],
    readonly block: number,
    private readonly halfTurn?: number,
  ) {
    super(positions, slots, keyedSteps)
  }

  override productFrom(operand: Layout, matrix: Matrix, slots?: number): DiagonalProduct {
    if (!(operand instanceof FrameLayout)) return super.productFrom(operand, matrix, slots)
    const repeating = { block: Math.max(this.block, operand.block), keyedSteps: this.keyedSteps }
    const halfTurn = operand.halfTurn && this.halfTurn
    const half = this.parts.length / 2
    // Two parts that share a ciphertext share its mask too.
    const mayHalve =
      halfTurn && this.parts.slice(half).every((_, at) => this.maskOf(at) === this.maskOf(at + half))
    const product =
      (mayHalve && tabulated(matrix, this.parts, operand.parts, { ...repeating, halfTurn })) ||
      tabulated(matrix, this.parts, operand.parts, repeating)
    if (!product) return super.productFrom(operand, matrix, slots)
    return { ...product, cycle: this.parts[0].stride, folds: 1, withinBlock: false, hopsOf }
  }

  /** A constant with 1 in each slot of this part that holds a unit. Parts that fill the same slots share one. */
  maskOf(part: number): Constant {
    if (!this.masks) {
      const [{ positions, stride }] = this.parts
      const filled = Buffer.alloc(this.parts.length * stride)
      for (const position of positions) filled[position] = 1
      const shapes = this.parts.map((_, at) => filled.toString('latin1', at * stride, (at + 1) * stride))
      const values = new Float64Array(positions.length).fill(1)
      const masks = this.parts.map((pattern): Constant => ({ kind: 'vector', values, pattern, padding: 0 }))
      this.masks = shapes.map((shape) => masks[shapes.indexOf(shape)])
    }
    return this.masks[part]
  }

  override describe(): string {
    return `${this.parts.length} × ${this.parts[0].stride} slots of frames, ${this.block} to a pixel`
  }
}

/** What all of a network's frames share, in the input's pixels. */
interface Frame {
  /** Rows this far apart are in one ciphertext. */
  readonly pitch: number
  readonly block: number
  /** The slots of a row, with its gap. */
  readonly rowSlots: number
}

/** A tensor's pixels are this many of the input's apart. Each step is a power of two, or 0 along a single pixel. */
interface Image {
  readonly grid: Grid
  readonly channels: number
  readonly rowStep: number
  readonly columnStep: number
}

/**
 * Caches frames, since the planner lays a network out many times. Its nodes keep their grids, so the input's grid is
 * the key.
 */
const known = new WeakMap<Grid, Map<string, Map<Grid, FrameLayout>>>()

/**
 * Returns a function that gives the layout of the input, and of each linear map that gives an image. Other nodes have
 * none.
 */
export function framesOf(
  graph: Graph,
  slots: number,
  keyedSteps: readonly number[] = [],
): (node: Node) => FrameLayout | undefined {
  const grids = nodesOf(graph).flatMap((node) => gridAt(node) ?? [])
  const [earlier, name] = [known.get(grids[0]) ?? new Map(), [slots, keyedSteps].join()]
  const layouts = earlier.get(name) ?? layoutsOf(graph, grids, slots, keyedSteps)
  known.set(grids[0], earlier.set(name, layouts))
  return (node) => layouts.get(gridAt(node))
}

function gridAt(node: Node): Grid | undefined {
  if (node.kind === 'input') return node.grid
  return node.kind === 'linear' ? node.map.grid : undefined
}

function layoutsOf(
  graph: Graph,
  grids: readonly Grid[],
  slots: number,
  keyedSteps: readonly number[],
): Map<Grid, FrameLayout> {
  const [{ shape }] = nodesOf(graph)
  const width = shape[2]
  const images = grids
    .map((grid) => imageOf(grid, width))
    .filter(({ rowStep, columnStep }) => rowStep > 0 && columnStep > 0)
  const [rowGap, columnGap] = [0, 1].map((axis) => gapAlong(graph, axis))
  const widestStep = largest(images.map(({ columnStep }) => columnStep))
  const columns = widestStep * Math.ceil((width + columnGap) / widestStep)
  const rows = largest(grids.map(({ sites }) => Math.floor(largest(sites) / width) + 1))

  const frames: Frame[] = []
  for (let pitch = 1; pitch < 2 * rows; pitch *= 2) {
    const pixels = columns * (Math.ceil(rows / pitch) + Math.ceil(rowGap / pitch))
    const block = 2 ** Math.floor(Math.log2(slots / pixels))
    if (block >= 1) frames.push({ pitch, block, rowSlots: block * columns })
  }
  if (frames.length === 0) return new Map()
  const best = leastBy(frames, (frame) =>
    sum(images.map((image) => Math.ceil(frame.pitch / image.rowStep) * groupsOf(image, frame))),
  )
  return new Map(images.map((image) => [image.grid, layoutOf(image, best, width, slots, keyedSteps)]))
}

function imageOf(grid: Grid, width: number): Image {
  let [rows, columns] = [0, 0]
  for (const site of grid.sites) {
    rows |= site / width
    columns |= site % width
  }
  return { grid, channels: largest(grid.channels) + 1, rowStep: rows & -rows, columnStep: columns & -columns }
}

/** The furthest that a linear map reads past the image's edge, in the input's pixels. */
function gapAlong(graph: Graph, axis: number): number {
  const nodes = nodesOf(graph)
  const size = nodes[0].shape.slice(-2)[axis]
  const reachOf = (node: Node): number => {
    const slide = node.kind === 'convolution' ? node.slides[axis] : undefined
    if (!slide || slide.isTransposed) return 0
    return Math.max(slide.before, paddingAfter(slide)) * 2 ** Math.round(Math.log2(size / slide.inputs))
  }
  const bodies = nodes.flatMap((node) => (node.kind === 'linear' && node.map.body) || [])
  // Along the longest path, since an operand is read once for each.
  const furthest = (node: Node): number => reachOf(node) + Math.max(0, ...node.operands.map(furthest))
  return Math.ceil(Math.max(0, ...bodies.map(furthest)))
}

/** The ciphertexts that one pixel's channels span. */
function groupsOf({ channels, columnStep }: Image, { block }: Frame): number {
  return Math.ceil(channels / (block * columnStep))
}

function layoutOf(
  image: Image,
  frame: Frame,
  width: number,
  slots: number,
  keyedSteps: readonly number[],
): FrameLayout {
  const { grid, rowStep, columnStep } = image
  const [block, groups] = [frame.block * columnStep, groupsOf(image, frame)]
  const positions = grid.sites.map((site, unit) => {
    const [row, channel] = [Math.floor(site / width), grid.channels[unit]]
    const part = Math.floor((row % frame.pitch) / rowStep) * groups + Math.floor(channel / block)
    const pixel = Math.floor(row / frame.pitch) * frame.rowSlots + (site % width) * frame.block
    return part * slots + pixel + (channel % block)
  })
  const turns = frame.pitch / rowStep
  const isEven = turns > 1 && Math.floor(largest(positions) / slots) === turns * groups - 1
  return new FrameLayout(positions, slots, keyedSteps, block, isEven ? frame.rowSlots : undefined)
}
