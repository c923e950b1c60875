// Adds terms up, and gives the total as stencils that are shared with every equal one before. That is all that keeps a
// convolution small: its outputs differ only in where their stencil starts.

import type { Node } from '../graph/graph.js'
import type { Term } from './algebra.js'

/** The running total over one source's units. */
interface Column {
  readonly source: Node
  readonly totals: Float64Array
  readonly isTouched: Uint8Array
  readonly touched: Int32Array
  count: number
}

class Pool<Values extends Int32Array | Float64Array> {
  /** Values in the arrays that are kept. */
  size = 0
  private readonly byHash = new Map<number, Values[]>()

  /** An array equal to `values`, which may then be overwritten. */
  share(values: Values): Values {
    const words = new Int32Array(values.buffer, values.byteOffset, values.byteLength / 4)
    let hash = 0
    for (let at = 0; at < words.length; at++) hash = Math.imul(hash ^ words[at], 0x01000193) ^ (hash >>> 15)
    const alike = this.byHash.get(hash) ?? []
    const known = alike.find((other) => isEqual(other, values))
    if (known) return known
    const copy = values.slice() as Values
    this.byHash.set(hash, [...alike, copy])
    this.size += copy.length
    return copy
  }
}

function isEqual(left: ArrayLike<number>, right: ArrayLike<number>): boolean {
  let at = 0
  while (at < left.length && left[at] === right[at]) at++
  return at === left.length && at === right.length
}

export class Tally {
  private readonly columns = new Map<Node, Column>()
  private readonly offsets = new Pool<Int32Array>()
  private readonly weights = new Pool<Float64Array>()
  private open: Column[] = []

  /** Gives the number of steps that it took. */
  add({ source, first, offsets, weights, gain }: Term, factor: number): number {
    const column = this.open.find((each) => each.source === source) ?? this.opened(source)
    const { totals, isTouched, touched } = column
    for (let k = 0; k < offsets.length; k++) {
      const unit = first + offsets[k]
      if (!isTouched[unit]) touched[column.count++] = unit
      isTouched[unit] = 1
      totals[unit] += factor * gain * weights[k]
    }
    return offsets.length
  }

  /** Starts again from 0. `stored` counts the values that no earlier total had. */
  take(): { terms: Term[]; stored: number } {
    const before = this.offsets.size + this.weights.size
    const terms = this.open.splice(0).map((column) => this.termOf(column))
    return { terms, stored: this.offsets.size + this.weights.size - before }
  }

  private termOf(column: Column): Term {
    const { source, totals, isTouched } = column
    const units = column.touched.subarray(0, column.count).sort()
    const [first] = units
    const weights = new Float64Array(units.length)
    for (let k = 0; k < units.length; k++) {
      weights[k] = totals[units[k]]
      totals[units[k]] = 0
      isTouched[units[k]] = 0
      units[k] -= first
    }
    column.count = 0
    return {
      source,
      first,
      offsets: this.offsets.share(units),
      weights: this.weights.share(weights),
      gain: 1,
    }
  }

  private opened(source: Node): Column {
    const { width } = source
    const column = this.columns.get(source) ?? {
      source,
      totals: new Float64Array(width),
      isTouched: new Uint8Array(width),
      touched: new Int32Array(width),
      count: 0,
    }
    this.columns.set(source, column)
    this.open.push(column)
    return column
  }
}
