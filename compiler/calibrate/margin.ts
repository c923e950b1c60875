// Measures how much wider than calibration's extents a range must be. That grows with the number of channels, each of
// which must keep to its own range. So each input is set against the ranges of the inputs before it.

import { operandUnits } from '../fit/domain.js'
import type { Extent } from '../graph/bounds.js'
import { activationsOf, type Graph, type Node } from '../graph/graph.js'

/** The share of new inputs that may leave a range. */
const SHARE_OUTSIDE = 0.001
/** The ranges are taken afresh whenever the inputs have grown by this factor. */
const GROWTH = 1.25
/** Past this, the cause is an outlier or sorted data, and a wider range would cost every input its precision. */
const WIDEST_MEASURED = 4

export class MarginMeter {
  /** For each input, the margin that it needed. */
  private readonly needed: number[] = []
  /** For each map that an activation reads, how far from 0 each unit's range goes. */
  private readonly reaches = new Map<Node, Float64Array>()
  private nextRenewal = 1

  /** The caller keeps widening `extents` as the inputs come. */
  constructor(
    private readonly network: Graph,
    private readonly extents: ReadonlyMap<Node, Extent>,
  ) {}

  /** Starts the next input. Call it before that input's values have been added to the extents. */
  startInput(): void {
    if (this.needed.push(0) <= this.nextRenewal) return
    this.nextRenewal = this.needed.length * GROWTH
    for (const activation of activationsOf(this.network, 'formula')) {
      const [map] = activation.operands
      const { offset, factor } = operandUnits(activation, this.extents.get(map) as Extent, 1)
      this.reaches.set(
        map,
        factor.map((radius, unit) => radius + Math.abs(offset[unit])),
      )
    }
  }

  add(map: Node, values: Float64Array): void {
    const reaches = this.reaches.get(map)
    if (!reaches) return
    let margin = this.needed[this.needed.length - 1]
    for (let unit = 0; unit < values.length; unit++) {
      if (Math.abs(values[unit]) > margin * reaches[unit]) margin = Math.abs(values[unit]) / reaches[unit]
    }
    this.needed[this.needed.length - 1] = margin
  }

  /** The margin that the later half of the inputs needed, but for the rarest. */
  measured(): number {
    const falling = this.needed.slice(this.needed.length >> 1).sort((a, b) => b - a)
    return Math.min(WIDEST_MEASURED, falling[Math.floor(SHARE_OUTSIDE * falling.length)] ?? 0)
  }
}
