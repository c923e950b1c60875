// Follows each unit's channel and site through the linear operators, so that a layout can keep a convolution's taps, or a
// sequence's tokens, at fixed distances.

import { featureCount } from '../../common/models/description.js'
import type { Grid, Node, NodeOf } from '../graph/graph.js'
import { sourcesOf } from '../graph/operators.js'
import { indices } from '../graph/shape.js'
import { receptiveFields } from '../graph/sliding.js'

/** Like a grid, but a channel is numbered across the whole network, and is −1 for a unit that has no place. */
export type Coordinates = Grid

/** A tensor that a linear operator reads, with its units' coordinates. */
export interface Located {
  readonly coordinates?: Coordinates
  /** For each unit, 0 if it is a constant, as padding is. */
  readonly readCounts: () => Int32Array
}

export class GridTracker {
  private channels = 0

  /** The coordinates of an input of [channels, height, width]. */
  ofImage([channels, height, width]: readonly number[]): Coordinates {
    return this.planes(channels, indices(height * width), 1)
  }

  /** The coordinates of a linear operator's result. Undefined where no unit has a place. */
  through(node: Node, operands: readonly Located[]): Coordinates | undefined {
    switch (node.kind) {
      case 'convolution':
      case 'unfold':
        return this.afterSliding(node, operands[0])
      case 'matmul':
        return this.afterMatmul(node, operands[0])
      case 'reduce':
      case 'linear':
        return undefined
      case 'repack':
      case 'broadcast':
        return node.kind === 'repack' && node.isDense ? undefined : picked(node, operands)
      default:
        return operands.map(({ coordinates }) => coordinates).reduce(either)
    }
  }

  /** An output keeps the site of the pixel at its centre. */
  private afterSliding(node: NodeOf<'convolution' | 'unfold'>, operand: Located): Coordinates {
    const { centres } = receptiveFields(node.slides)
    const sites = sitesAt(operand, centres) ?? indices(centres.length)
    const taps = node.kind === 'unfold' ? node.shape[node.shape.length - 1] : 1
    return this.planes(node.width / sites.length / taps, sites, taps)
  }

  /** Each row keeps its site, and its columns are channels. So weights repeat with the distance between rows. */
  private afterMatmul({ width, weights }: NodeOf<'matmul'>, operand: Located): Coordinates | undefined {
    const [stack, inner, columns] = weights.shape
    const starts = indices(width / columns).map((row) => row * inner)
    const sites = stack === 1 && starts.length > 1 ? sitesAt(operand, starts) : undefined
    return sites && this.planes(1, sites, columns)
  }

  /** A tensor of [outer, sites, inner], with new channels. */
  private planes(outer: number, sites: Int32Array, inner: number): Coordinates {
    const first = this.channels
    this.channels += outer * inner
    const units = indices(outer * sites.length * inner)
    return {
      channels: units.map((unit) => first + Math.floor(unit / inner / sites.length) * inner + (unit % inner)),
      sites: units.map((unit) => sites[Math.floor(unit / inner) % sites.length]),
    }
  }
}

/** The coordinates as a grid, or undefined if a unit has no place or two have the same. */
export function gridOf(coordinates: Coordinates | undefined): Grid | undefined {
  if (!coordinates || coordinates.channels.includes(-1)) return undefined
  const { channels, sites } = coordinates
  if (!areDistinct(new Float64Array(channels).map((channel, unit) => channel * 2 ** 25 + sites[unit])))
    return undefined
  const numbers = new Map(Array.from(new Set(channels), (channel, number) => [channel, number]))
  const least = sites.reduce((a, b) => Math.min(a, b))
  return {
    channels: channels.map((channel) => numbers.get(channel) as number),
    sites: sites.map((site) => site - least),
  }
}

/** An image's sites with its rows end to end, where strides have left whole rows between them. */
export function withRowsClosed({ channels, sites }: Coordinates, shape: readonly number[]): Coordinates {
  const [height, width] = shape.slice(-2)
  const [columnStep, rowStep] = [sites[1] - sites[0], sites[width] - sites[0]]
  const gap = rowStep - width * columnStep
  const isImage = shape.length > 2 && featureCount([height, width]) > Math.max(height, width) && gap > 0
  if (!isImage) return { channels, sites }
  return { channels, sites: sites.map((site, unit) => site - gap * (Math.floor(unit / width) % height)) }
}

/**
 * The sites of these units, or undefined if one is padding or two have the same. A unit without a place has its index
 * for a site.
 */
function sitesAt({ coordinates, readCounts }: Located, units: Int32Array): Int32Array | undefined {
  const counts = readCounts()
  if (!units.every((unit) => counts[unit] > 0)) return undefined
  const sites = units.map((unit) =>
    coordinates && coordinates.channels[unit] >= 0 ? coordinates.sites[unit] : unit,
  )
  return areDistinct(sites.slice()) ? sites : undefined
}

/** Whether no value occurs twice. It sorts them in place. */
function areDistinct(values: Int32Array | Float64Array): boolean {
  return values.sort().every((value, at) => value !== values[at - 1])
}

function picked(node: Node, operands: readonly Located[]): Coordinates | undefined {
  if (!operands.some(({ coordinates }) => coordinates)) return undefined
  const sources = sourcesOf(node) as Int32Array
  const pick = (field: keyof Coordinates): Int32Array => {
    const all = new Int32Array(node.operands.reduce((total, { width }) => total + width, 0)).fill(-1)
    let start = 0
    for (const [at, { coordinates }] of operands.entries()) {
      if (coordinates) all.set(coordinates[field], start)
      start += node.operands[at].width
    }
    return sources.map((source) => (source < 0 ? -1 : all[source]))
  }
  return { channels: pick('channels'), sites: pick('sites') }
}

/** Merges two sets of coordinates: each unit takes the first place that it has. */
function either(first: Coordinates | undefined, second: Coordinates | undefined): Coordinates | undefined {
  if (!first || !second) return first ?? second
  const pick = (field: keyof Coordinates): Int32Array =>
    first[field].map((value, unit) => (first.channels[unit] < 0 ? second[field][unit] : value))
  return { channels: pick('channels'), sites: pick('sites') }
}
