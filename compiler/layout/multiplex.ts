// The multiplexed packing of Lee et al. (ICML 2022), as Orion (Ebel et al., ASPLOS 2025) has it. A unit sits at its site, in
// a plane of its channel. So each tap of a kernel is one distance between slots, whatever the pixel, and a convolution
// has few diagonals. Where the sites leave gaps, as a stride's or a sequence's do, further channels fill them.

import { largest, nextPowerOfTwo } from '../../engine/math/vectors.js'
import type { Grid } from '../graph/graph.js'

/** The slots that one channel reaches over, rounded up so that channels repeat evenly. */
export function planeOf({ sites }: Grid): number {
  return nextPowerOfTwo(largest(sites) + 1)
}

/** The position of each unit. Each channel in turn goes where its sites are next free, within one plane. */
export function multiplex(grid: Grid): Int32Array {
  const { channels, sites } = grid
  const [reach, plane] = [largest(sites) + 1, planeOf(grid)]
  const positions = new Int32Array(sites.length)
  // No channel starts before the one before it, so only the latest plane can be in the way.
  const taken = new Uint8Array(plane)
  let [planeStart, base] = [0, 0]
  for (const units of unitsByChannel(channels)) {
    const collides = (unit: number): boolean => taken[base + sites[unit]] === 1
    while (base + reach <= plane && units.some(collides)) base++
    if (base + reach > plane) {
      planeStart += plane
      base = 0
      taken.fill(0)
    }
    for (const unit of units) {
      positions[unit] = planeStart + base + sites[unit]
      taken[base + sites[unit]] = 1
    }
  }
  return positions
}

/** Lists each channel's units, by a counting sort. */
function unitsByChannel(channels: Int32Array): Int32Array[] {
  const starts = new Int32Array(largest(channels) + 2)
  for (const channel of channels) starts[channel + 1]++
  for (let channel = 1; channel < starts.length; channel++) starts[channel] += starts[channel - 1]
  const [units, next] = [new Int32Array(channels.length), starts.slice()]
  for (let unit = 0; unit < channels.length; unit++) units[next[channels[unit]]++] = unit
  return Array.from(starts.subarray(1), (end, channel) => units.subarray(starts[channel], end))
}
