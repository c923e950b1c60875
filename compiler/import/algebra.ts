// Arithmetic on affine expressions. Running a graph on these, rather than on numbers, finds its linear maps however
// they were written: sums merge into one until an activation or a product needs their values.

import { type Stencil, sparseMatrix } from '../../engine/math/matrix.js'
import { type Grid, linear, type Node, node } from '../graph/graph.js'
import { assertWithin, MAX_HELD_VALUES, MAX_MERGE_STEPS, MAX_MULTIPLIES } from './limits.js'
import { Tally } from './tally.js'

/** The memory of an expression's objects, counted in weights. */
const EXPRESSION_SIZE = 24
const ONE_UNIT = { offsets: Int32Array.of(0), weights: Float64Array.of(1), gain: 1 }

/** A weighted sum of some of one node's units. */
export interface Term extends Stencil {
  readonly source: Node
}

/** Where a value lies in a convolution's tensor. Each channel has a number of its own in the whole network. */
export interface Place {
  readonly channel: number
  readonly site: number
}

/** Its terms have different sources. They may be swapped for others of the same value. */
export interface Sum {
  terms: readonly Term[]
  bias: number
  readonly place?: Place
}

export type Cell = number | Sum

export function isSum(cell: Cell): cell is Sum {
  return typeof cell !== 'number'
}

export function placed(cell: Cell, place: Place | undefined): Cell {
  return isSum(cell) ? { terms: cell.terms, bias: cell.bias, place } : cell
}

export function unitOf(source: Node, first: number, place?: Place): Sum {
  return { terms: [{ source, first, ...ONE_UNIT }], bias: 0, place }
}

export function scaled(cell: Cell, factor: number): Cell {
  if (!isSum(cell)) return cell * factor
  if (factor === 1) return cell
  const terms = cell.terms.map((term) => ({ ...term, gain: term.gain * factor }))
  return { terms, bias: cell.bias * factor, place: cell.place }
}

export class Algebra {
  readonly #tally = new Tally()
  #held = 0
  #steps = 0
  #multiplies = 0
  #channels = 0

  /** The first of that many channel numbers that nothing has yet. */
  newChannels(count: number): number {
    this.#channels += count
    return this.#channels - count
  }

  add(a: Cell, b: Cell): Cell {
    if (!isSum(a)) return isSum(b) ? this.add(b, a) : a + b
    if (!isSum(b)) return { terms: a.terms, bias: a.bias + b, place: a.place }
    const place = a.place ?? b.place
    const overlaps = a.terms.some(({ source }) => b.terms.some((term) => term.source === source))
    if (overlaps) return placed(this.dot([a, b], [1, 1]), place)
    return { terms: [...a.terms, ...b.terms], bias: a.bias + b.bias, place }
  }

  subtract(a: Cell, b: Cell): Cell {
    return this.add(a, scaled(b, -1))
  }

  /** Σ cells[i] · weights[i]. */
  dot(cells: ArrayLike<Cell>, weights: ArrayLike<number>, place?: Place): Cell {
    let bias = 0
    for (let i = 0; i < cells.length; i++) {
      const cell = cells[i]
      bias += weights[i] * (isSum(cell) ? cell.bias : cell)
      if (isSum(cell)) for (const term of cell.terms) this.#steps += this.#tally.add(term, weights[i])
    }
    assertWithin('too many multiplications to merge the layers', this.#steps, MAX_MERGE_STEPS)
    const { terms, stored } = this.#tally.take()
    this.hold(EXPRESSION_SIZE + stored)
    return terms.length > 0 ? { terms, bias, place } : bias
  }

  /** Cell by cell. Those pairs in which both depend on the input make one product node. */
  multiply(left: readonly Cell[], right: readonly Cell[]): Cell[] {
    const pairs = [...left.keys()].filter((at) => isSum(left[at]) && isSum(right[at]))
    const products = left.map((a, at) =>
      isSum(a) ? (isSum(right[at]) ? 0 : scaled(a, right[at])) : scaled(right[at], a),
    )
    if (pairs.length === 0) return products
    const factors = [left, right].map((cells) => pairs.map((at) => cells[at] as Sum))
    // Both take the same slots: those of the one that is not broadcast.
    const lead = factors.find((sums) => gridOf(sums)) ?? factors[0]
    const product = node({ kind: 'product' }, ...factors.map((sums) => this.mapOf(sums, gridOf(lead))))
    for (const [unit, at] of pairs.entries()) products[at] = unitOf(product, unit, lead[unit].place)
    return products
  }

  /** Computes the sums as one linear map. What reads them later then reads that, and need not compute them again. */
  compute(sums: readonly Sum[]): Node {
    const map = this.mapOf(sums, gridOf(sums))
    for (const [unit, sum] of sums.entries())
      if (!isSingle(sum)) Object.assign(sum, unitOf(map, unit, sum.place))
    return map
  }

  /** Before cells are read many times over. */
  settle(cells: ArrayLike<Cell>): void {
    const sums = Array.from(cells).filter(isSum)
    if (!sums.every(isSingle)) this.compute(sums)
  }

  mapOf(cells: readonly Cell[], grid?: Grid): Node {
    const sources = new Set<Node>()
    for (const cell of cells) if (isSum(cell)) for (const { source } of cell.terms) sources.add(source)
    const matrices = Array.from(sources, (source) =>
      sparseMatrix(
        source.width,
        cells.map((cell) => (isSum(cell) ? cell.terms.find((term) => term.source === source) : undefined)),
      ),
    )
    const bias = Float64Array.from(cells, (cell) => (isSum(cell) ? cell.bias : cell))
    const numbers = [bias, ...matrices.flatMap(({ weights, rowGains }) => [weights, rowGains])]
    if (!numbers.every((values) => values.every(Number.isFinite)))
      throw new Error('its weights hold NaN or infinity, or it divides by zero')
    return linear([...sources], { matrices, bias, ...(grid && { grid }) })
  }

  /** Counts values that stay in memory until the import ends. */
  hold(values: number): void {
    this.#held += values
    assertWithin('too many intermediate values', this.#held, MAX_HELD_VALUES)
  }

  /** Counts a layer's work, before it is done. */
  spend(multiplies: number): void {
    this.#multiplies += multiplies
    assertWithin('too many multiplies for one input', this.#multiplies, MAX_MULTIPLIES)
  }
}

function isSingle({ terms }: Sum): boolean {
  return terms.length === 1 && terms[0].offsets.length === 1
}

/** Unless a sum has no place, or two have the same. */
function gridOf(sums: readonly Sum[]): Grid | undefined {
  const places = sums.flatMap(({ place }) => place ?? [])
  if (new Set(places.map(({ channel, site }) => channel * 2 ** 24 + site)).size < sums.length)
    return undefined
  const numbers = new Map(
    [...new Set(places.map(({ channel }) => channel))].map((channel, number) => [channel, number]),
  )
  const least = places.reduce((site, place) => Math.min(site, place.site), Number.POSITIVE_INFINITY)
  return {
    channels: Int32Array.from(places, ({ channel }) => numbers.get(channel) as number),
    sites: Int32Array.from(places, ({ site }) => site - least),
  }
}
