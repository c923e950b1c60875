// The layouts of a verdict that compares each sample with one class's rivals. A cell is a run of slots that holds one
// value for each class, and its length is a power of two.

import { nextPowerOfTwo } from '../../engine/math/vectors.js'
import type { Samples } from '../graph/graph.js'
import { indices } from '../graph/shape.js'
import type { Batch, Blocks, DiagonalProduct, Layout } from './layout.js'
import { batchesOf } from './samples.js'
import { TileLayout } from './tile.js'

/**
 * The most batches that samples are split into. Short batches make several refreshes smaller, but each costs the server
 * the network's later layers once more.
 */
const MOST_SHORT_BATCHES = 4

export function cellSize(classes: number): number {
  return nextPowerOfTwo(classes)
}

/** The layout of one value for each class, repeated in every cell. */
export function oneCell(classes: number): Layout {
  return new TileLayout(indices(classes), cellSize(classes))
}

/**
 * The number of slots after which the ciphertexts of these samples repeat, and so their cells do. `shortest` is the
 * least period that is worth more ciphertexts than the samples need.
 */
export function periodOfSamples(
  { count }: Samples,
  classes: number,
  { slots, stride }: Blocks,
  shortest: number,
): number {
  if (count === 0) return stride
  const blocks = nextPowerOfTwo(count)
  const cell = cellSize(classes)
  const short = Math.max(shortest, blocks * cell, (blocks * stride) / MOST_SHORT_BATCHES)
  return Math.min(slots, Math.max(2 * cell, Math.min(blocks * stride, short)))
}

/** One sample in each cell. A block has room for several cells, so as many batches go into one ciphertext. */
export class CellLayout implements Layout {
  readonly parts: Layout['parts']
  /** Each batch counts all the cells of a period. An empty cell holds a tie. */
  readonly batches: readonly Batch[]
  readonly rows = 1
  readonly cell: number
  private readonly sources: readonly Batch[]
  private readonly cellsInBlock: number

  constructor(
    private readonly classes: number,
    samples: Samples,
    blocks: Blocks,
    period: number,
  ) {
    this.cell = cellSize(classes)
    this.parts = oneCell(classes).parts
    this.sources = batchesOf(samples, blocks, period)
    this.cellsInBlock = blocks.stride / this.cell
    this.batches = this.sources
      .filter((_, at) => at % this.cellsInBlock === 0)
      .map(({ first }) => ({ first, count: period / this.cell, afterMean: false, period }))
  }

  /** The batches of blocks that one ciphertext gathers. The k-th is moved k cells to the left. */
  sourcesOf({ first }: Batch): readonly Batch[] {
    const start = this.sources.findIndex((source) => source.first === first)
    return this.sources.slice(start, start + this.cellsInBlock)
  }

  /** One period of slots: `gain` for each class of each sample whose cell is wanted, and 0 elsewhere. */
  selector(batch: Batch, gain: number, isWanted: (cell: number) => boolean = () => true): Float64Array {
    const slots = new Float64Array(batch.count * this.cell)
    for (const [moved, { count }] of this.sourcesOf(batch).entries()) {
      for (let block = 0; block < count; block++) {
        const cell = (block * this.cellsInBlock - moved + batch.count) % batch.count
        if (isWanted(cell)) slots.fill(gain, cell * this.cell, cell * this.cell + this.classes)
      }
    }
    return slots
  }

  productFrom(): DiagonalProduct {
    throw new Error('No linear map gives cells.')
  }

  describe(): string {
    return `cells of ${this.cell} slots, in ${this.batches.length} × ${this.batches[0].period} slots`
  }
}

/**
 * The layout of all ordered pairs: a cell for each rival in turn, so that the sum over rivals goes all the way round
 * and ends up in every cell.
 */
export function pairLayout(classes: number, slots: number): Layout {
  const [cell, rivals] = [cellSize(classes), classes - 1]
  const positions = indices(classes * rivals).map(
    (pair) => (pair % rivals) * cell + Math.floor(pair / rivals),
  )
  return new TileLayout(positions, Math.min(slots, cell * nextPowerOfTwo(rivals)))
}

/** Where each class's votes end up in a cell: at the first of its comparisons, which come just before its own slot. */
export function voteSlots(classes: number): number[] {
  const cell = cellSize(classes)
  return Array.from({ length: classes }, (_, index) => (index - (classes - 1) + cell) % cell)
}
