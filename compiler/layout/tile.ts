// The layout that holds any tensor: each unit has a position, and the positions are cut into parts of one length.

import type { Matrix } from '../../engine/math/matrix.js'
import { largest } from '../../engine/math/vectors.js'
import type { Tile } from '../../engine/program/program.js'
import type { Grid, Node } from '../graph/graph.js'
import { indices } from '../graph/shape.js'
import { hopsOf } from './giant-steps.js'
import { type DiagonalProduct, type Layout, ONE_BATCH } from './layout.js'
import { multiplex } from './multiplex.js'
import { sparseSchedule } from './schedule.js'

export class TileLayout implements Layout {
  readonly parts: readonly Tile[]
  readonly batches = ONE_BATCH
  readonly rows = 1

  /** Each part repeats every `stride` slots. `keyedSteps` are as `Blocks` has them. */
  constructor(
    positions: Int32Array,
    stride: number,
    protected readonly keyedSteps: readonly number[] = [],
  ) {
    const length = Math.ceil((largest(positions) + 1) / stride)
    this.parts = Array.from({ length }, (_, part) => ({ positions, stride, part }))
  }

  productFrom(operand: Layout, matrix: Matrix, slots?: number): DiagonalProduct {
    // A window that repeats is a tile with its units in order.
    const columns = operand.parts.map((part) =>
      'cycle' in part ? { positions: inOrder(part.units), stride: part.cycle, part: 0 } : part,
    )
    // A sample reads only its own block, so nothing repeats.
    const cycle = slots ?? Math.min(this.parts[0].stride, columns[0].stride)
    return {
      schedule: sparseSchedule(matrix, this.parts, columns, cycle, this.keyedSteps),
      cycle,
      folds: Math.max(1, columns[0].stride / cycle),
      withinBlock: slots !== undefined,
      // Tiles have many distinct steps, so they go by powers of two, and need few keys.
      hopsOf,
    }
  }

  /** The same tiles, with each unit `step` slots further round its part. */
  turnedBy(step: number): TileLayout {
    const [{ positions, stride }] = this.parts
    const known = turned.get(positions) ?? new Map<string, Int32Array>()
    const name = `${step} of ${stride}`
    const moved = known.get(name) ?? positions.map((at) => at - (at % stride) + ((at + step) % stride))
    turned.set(positions, known.set(name, moved))
    return new TileLayout(moved, stride, this.keyedSteps)
  }

  describe(): string {
    const [{ stride }] = this.parts
    return `${this.parts.length} × ${stride} slots of tiles`
  }
}

/** Equal tensors get the same array, so that their schedules are found once. */
const multiplexed = new WeakMap<Grid, Int32Array>()
const turned = new WeakMap<Int32Array, Map<string, Int32Array>>()
const dense = new Map<number, Int32Array>()

/** The positions of a linear map's units, or the input's: multiplexed if they lie on a grid, and otherwise in order. */
export function positionsOf(node: Node): Int32Array {
  const grid = node.kind === 'linear' ? node.map.grid : undefined
  if (!grid) return inOrder(node.width)
  if (!multiplexed.has(grid)) multiplexed.set(grid, multiplex(grid))
  return multiplexed.get(grid) as Int32Array
}

function inOrder(width: number): Int32Array {
  if (!dense.has(width)) dense.set(width, indices(width))
  return dense.get(width) as Int32Array
}

/** The slots from a linear map's first unit to its last. */
export function extentOf(node: Node): number {
  return largest(positionsOf(node)) + 1
}
