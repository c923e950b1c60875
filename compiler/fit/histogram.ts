// Where each channel's values lie in an activation's domain.

import { largest, sum, tabulate } from '../../engine/math/vectors.js'
import type { Domain } from './domain.js'

const HALF = 256
/**
 * The bins' points. They crowd towards 0, where an activation bends and most values lie. A value is shared between the
 * two points beside it.
 */
export const BIN_POINTS = tabulate(2 * HALF + 1, (bin) => (bin / HALF - 1) * Math.abs(bin / HALF - 1))
/** Past this many, channels share histograms, which would otherwise take more memory than the network. */
const MOST_CHANNELS = 4096

export class Histogram {
  /** Each unit's channel. */
  readonly channels: Int32Array
  private readonly counts: Float64Array[]

  constructor(private readonly domain: Domain) {
    const count = largest(domain.channels) + 1
    this.channels = count > MOST_CHANNELS ? new Int32Array(domain.channels.length) : domain.channels
    this.counts = Array.from(
      { length: largest(this.channels) + 1 },
      () => new Float64Array(BIN_POINTS.length),
    )
  }

  /** Takes the activation's operand, in the owner's units. */
  add(values: Float64Array): void {
    const { offset, factor } = this.domain.operand
    for (let unit = 0; unit < values.length; unit++) {
      const x = (values[unit] - offset[unit]) / factor[unit]
      const place = HALF * (1 + Math.sign(x) * Math.sqrt(Math.min(1, Math.abs(x))))
      const bin = Math.min(2 * HALF - 1, Math.floor(place))
      const counts = this.counts[this.channels[unit]]
      counts[bin] += bin + 1 - place
      counts[bin + 1] += place - bin
    }
  }

  /** The number of values at each point, in all channels together. */
  totals(): Float64Array {
    return tabulate(BIN_POINTS.length, (bin) => sum(this.counts.map((counts) => counts[bin])))
  }

  /** Each channel's mean of a function, given its value at each point. */
  means(values: Float64Array): number[] {
    return this.counts.map(
      (counts) => sum(counts.map((count, bin) => count * values[bin])) / (sum(counts) || 1),
    )
  }
}
