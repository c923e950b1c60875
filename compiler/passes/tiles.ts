// The layout of any graph: each unit has a position, and a tensor takes as many ciphertexts as its positions need.
//
// A convolution's unit sits at its site, in a plane of its channel. So each tap of a kernel is one distance between
// slots, whatever the pixel, and a convolution has few diagonals. A stride leaves gaps between the sites, which further
// channels fill: the multiplexed packing of Lee et al. (ICML 2022), as Orion (Ebel et al., ASPLOS 2025) has it.

import { largest, nextPowerOfTwo } from '../../engine/math/vectors.js'
import type { Tile } from '../../engine/program/program.js'
import { type Graph, type Grid, type Node, nodesOf } from '../graph/graph.js'

/** With samples, every tensor but the input is cut into parts of `stride` slots. Without, it repeats as often as it can. */
export function tilesOf(graph: Graph, slots: number, stride: number): Map<Node, Tile[]> {
  const nodes = nodesOf(graph)
  const hasSamples = nodes.some(({ samples }) => samples)
  const tiles = new Map<Node, Tile[]>()
  const tile = (node: Node, isCut: boolean): Tile[] => {
    const positions = positionsOf(node)
    const extent = largest(positions) + 1
    const span = isCut ? stride : Math.min(slots, nextPowerOfTwo(extent))
    return Array.from({ length: Math.ceil(extent / span) }, (_, part) => ({ positions, stride: span, part }))
  }
  for (const node of nodes) {
    const inherited = tiles.get(node.operands[0])
    if (node.kind === 'input' || node.kind === 'linear')
      tiles.set(node, tile(node, hasSamples && node.kind === 'linear'))
    else if (inherited?.[0].positions.length === node.width) {
      // What is added to a tensor, such as noise, takes its slots too.
      for (const alike of [node, ...node.operands.filter((from) => !tiles.has(from))])
        tiles.set(alike, inherited)
    }
  }
  return tiles
}

/** The same array each time, so that what is derived from it can be shared. */
const placed = new WeakMap<object, Int32Array>()

/** Of a linear map's units, or the input's. */
export function positionsOf(node: Node): Int32Array {
  const map = node.kind === 'linear' ? node.map : undefined
  const key = map?.grid ?? map?.matrices[0].rows ?? node
  if (!placed.has(key))
    placed.set(key, map?.grid ? multiplexed(map.grid) : new Int32Array(node.width).map((_, unit) => unit))
  return placed.get(key) as Int32Array
}

/** The slots that one channel reaches over, rounded up so that channels repeat evenly. */
export function planeOf({ sites }: Grid): number {
  return nextPowerOfTwo(largest(sites) + 1)
}

/** Each channel in turn goes where its sites are next free, and never across the end of a plane. */
function multiplexed(grid: Grid): Int32Array {
  const { channels, sites } = grid
  const [reach, plane] = [largest(sites) + 1, planeOf(grid)]
  const members = Array.from({ length: largest(channels) + 1 }, (): number[] => [])
  for (const [unit, channel] of channels.entries()) members[channel].push(unit)

  const positions = new Int32Array(sites.length)
  const taken = new Set<number>()
  let base = 0
  for (const units of members) {
    while ((base % plane) + reach > plane || units.some((unit) => taken.has(base + sites[unit]))) base++
    for (const unit of units) {
      positions[unit] = base + sites[unit]
      taken.add(positions[unit])
    }
  }
  return positions
}
