// Measures the ranges that a transformer's polynomials must cover, on the owner's texts. Padding is computed as any
// token is, so it counts towards every range. It changes no answer, so it has no say in where a polynomial must be
// precise.

import { tabulate } from '../../engine/math/vectors.js'
import type { Extent } from '../graph/bounds.js'
import { type Graph, type Node, type NodeOf, nodesOf } from '../graph/graph.js'
import { PlainNetwork } from '../graph/network.js'
import { centredScores, maskOf, meanSquares } from '../graph/tokens.js'
import type { Runner } from './runner.js'

/** The most times that a softmax's scores may be halved. */
export const MOST_HALVINGS = 8
/** An activation's operands are counted in bins of asinh x, which are finest near 0, where it bends. */
const [BINS, BINS_IN_ONE] = [128, 8]
/** Only this many inputs are counted in the bins: ranges need many inputs, and densities few. */
const COUNTED_INPUTS = 64

export interface Span {
  lowest: number
  highest: number
}

/** The span of one head's scores, less their mean over the keys. */
export interface HeadSpan extends Span {
  /** For each number of halvings h, the largest mean of exp(score / 2ʰ) over a row's keys. It is at least 1. */
  readonly means: Float64Array
}

export class TransformerObserver {
  /** For each linear map, the extent of each channel. */
  readonly extents = new Map<Node, Extent>()
  /** For each normalisation, the span of its rows' mean squares. */
  readonly variances = new Map<Node, Span>()
  readonly heads = new Map<Node, HeadSpan[]>()
  inputs = 0
  private readonly squares = new Map<Node, number>()
  /** For each map that an activation reads, a histogram of `BINS` for each channel. */
  private readonly counts = new Map<Node, Float64Array>()
  private readonly plain: PlainNetwork

  constructor(private readonly graph: Graph) {
    this.plain = new PlainNetwork(graph)
    for (const each of nodesOf(graph)) {
      const channels = each.shape.at(-1) as number
      if (each.kind === 'normalise') this.variances.set(each, unseen())
      if (each.kind === 'elementwise') this.counts.set(each.operands[0], new Float64Array(channels * BINS))
      if (each.kind === 'attention') {
        const head = (): HeadSpan => ({ ...unseen(), means: new Float64Array(MOST_HALVINGS + 1).fill(1) })
        this.heads.set(each, Array.from({ length: each.heads }, head))
      }
      if (each.kind !== 'linear') continue
      const [lowest, highest] = Object.values(unseen()).map((bound) => new Float64Array(channels).fill(bound))
      this.extents.set(each, { lowest, highest })
    }
  }

  /** Runs one text, notes its values, and returns its logits. */
  observe(runner: Runner, input: Float64Array): Float64Array {
    const { plain } = this
    const shares = maskOf(input, plain.first.shape[0])
    const values = new Map<Node, Float64Array>()
    const logits = runner.logitsAfter(plain, input, (map, given) => values.set(map, given))
    for (const [map, extent] of this.extents)
      this.watchMap(map, extent, values.get(map) as Float64Array, shares)
    for (const each of nodesOf(this.graph)) {
      const [x, keys] = each.operands.map((operand) => values.get(operand) as Float64Array)
      if (each.kind === 'attention')
        this.watchScores(each, centredScores(x, keys, shares, each.heads), shares)
      if (each.kind !== 'normalise') continue
      for (const square of meanSquares(x, each.shape.at(-1) as number))
        extend(this.variances.get(each) as Span, square)
    }
    this.inputs++
    return logits
  }

  /** Fills in small values, as if it had seen one text. They give the cheapest polynomials that any data could. */
  withTameData(): this {
    for (const [map, { lowest, highest }] of this.extents) {
      lowest.fill(-0.1)
      highest.fill(0.1)
      this.squares.set(map, 1)
    }
    for (const span of [...this.variances.values(), ...[...this.heads.values()].flat()]) extend(span, 1)
    this.inputs = 1
    return this
  }

  /** The root of a map's mean square. */
  sizeOf(map: Node): number {
    return Math.sqrt((this.squares.get(map) as number) / this.inputs) || 1
  }

  /** A function proportional to the density of these channels' values. */
  densityOf(map: Node, channels: readonly number[]): (x: number) => number {
    const counts = this.counts.get(map) as Float64Array
    const totals = tabulate(BINS, (bin) =>
      channels.reduce((total, channel) => total + counts[channel * BINS + bin], 0),
    )
    return (x) => totals[binOf(x)] / Math.hypot(1, x)
  }

  private watchMap(map: Node, { lowest, highest }: Extent, values: Float64Array, shares: Float64Array): void {
    const channels = lowest.length
    const counts = this.inputs < COUNTED_INPUTS ? this.counts.get(map) : undefined
    let squares = 0
    for (let token = 0, unit = 0; unit < values.length; token++) {
      const isCounted = counts !== undefined && shares[token] > 0
      for (let channel = 0; channel < channels; channel++, unit++) {
        const value = values[unit]
        if (value < lowest[channel]) lowest[channel] = value
        if (value > highest[channel]) highest[channel] = value
        if (isCounted) counts[channel * BINS + binOf(value)]++
        squares += value * value
      }
    }
    this.squares.set(map, (this.squares.get(map) ?? 0) + squares / values.length)
  }

  private watchScores(attention: NodeOf<'attention'>, scores: Float64Array, shares: Float64Array): void {
    const heads = this.heads.get(attention) as HeadSpan[]
    const tokens = shares.length
    const means = new Float64Array(MOST_HALVINGS + 1)
    for (let row = 0; row < scores.length / tokens; row++) {
      const head = heads[row % heads.length]
      means.fill(0)
      for (let key = 0; key < tokens; key++) {
        const score = scores[row * tokens + key]
        extend(head, score)
        if (shares[key] === 0) continue
        let power = Math.exp(score / 2 ** MOST_HALVINGS)
        for (let halvings = MOST_HALVINGS; halvings >= 0; halvings--, power *= power)
          means[halvings] += shares[key] * power
      }
      for (let at = 0; at < means.length; at++) head.means[at] = Math.max(head.means[at], means[at])
    }
  }
}

function unseen(): Span {
  return { lowest: Number.POSITIVE_INFINITY, highest: Number.NEGATIVE_INFINITY }
}

function extend(span: Span, value: number): void {
  if (value < span.lowest) span.lowest = value
  if (value > span.highest) span.highest = value
}

function binOf(x: number): number {
  return Math.max(0, Math.min(BINS - 1, Math.floor(BINS / 2 + BINS_IN_ONE * Math.asinh(x))))
}
