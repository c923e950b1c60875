// Attention's two products of encrypted matrices, for all heads of a group at once, in two levels each.
//
// Both go by diagonals, as a matrix times a vector does. Each lane of a query's scores is for the key at a fixed distance
// in tokens: `TokenGeometry.keyAt`. The right-hand matrix is *skewed* to match: each of its lanes is moved by as many
// tokens. Then all that passes from lane l + r to lane l takes one product, and no sum over lanes. The keys rotate only at
// the last level, so every mask comes first.

import { tabulate } from '../../engine/math/vectors.js'
import type { Constant } from '../../engine/program/program.js'
import type { TokenGeometry } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'
import { addAll, inGroups, rotateBy, sumOfRotations } from './lanes.js'
import { doubledParts, paired, realParts } from './pairs.js'
import { repeating } from './repeating.js'
import { rotateAndSum } from './rotate-and-combine.js'

/**
 * The methods take one group's ciphertexts at the base scale. They make their results in pairs, so only the real part
 * of each is right, and a refresh must come next.
 */
export class Attention {
  private readonly masks = new Map<string, Constant>()
  /** The slots by which each lane is skewed further than the next. */
  private readonly skew: number
  /** Every distance between two lanes of a run, rising. */
  private readonly distances: number[]

  constructor(
    private readonly math: Assembler,
    private readonly geometry: TokenGeometry,
  ) {
    const { block, lanes, scoreDepth } = geometry
    this.skew = scoreDepth * block
    this.distances = Array.from({ length: 2 * lanes - 1 }, (_, at) => at + 1 - lanes)
  }

  /** gain · q·(k − Σ share · k). */
  scores(queries: readonly Value[], keys: readonly Value[], shares: Value, gain: number): Value[] {
    const { math, skew } = this
    const { block, lanes, scoreDepth } = this.geometry
    const skewed = inGroups(keys, 2).flatMap((pair) =>
      doubledParts(math, this.centredAndSkewed(paired(math, pair), shares), pair.length),
    )
    return inGroups([...Array(scoreDepth).keys()], 2).flatMap((parts) => {
      const termAt = (distance: number): Value => {
        const products = queries.map((query, source) => {
          const both = parts.map((part) => math.rotate(skewed[source], part * block))
          const key = math.rotate(paired(math, both, distance), (distance & (lanes - 1)) * skew)
          return math.tensor(this.within(query, distance, gain / 2), key)
        })
        return math.relinearize(addAll(math, products))
      }
      return realParts(math, math.rescale(sumOfRotations(math, this.distances, termAt)), parts.length)
    })
  }

  /** gain · Σ weight · value. */
  mix(weights: readonly Value[], values: readonly Value[], gain: number): Value[] {
    const { math } = this
    const { block, lanes } = this.geometry
    const lowered = weights.map((part) => math.atMost(part, values[0].primes - 1))
    const earliest = inGroups(lowered, 2).flatMap((pair) =>
      doubledParts(math, rotateBy(math, paired(math, pair, lanes - 1), 1 - lanes), pair.length),
    )
    return inGroups(values, 2).flatMap((pair) => {
      const laneAt = (lane: number): Value => this.masked(paired(math, pair), lane, lane + 1, gain / 2)
      // Horner's rule skews the values, and each of its partial sums has just the lanes that one distance reaches. A lane
      // that must leave has gone once round the tokens, and so is where it entered.
      let window = laneAt(0)
      let total: Value | undefined
      for (const distance of this.distances.toReversed()) {
        for (const [part, weight] of earliest.entries()) {
          const term = math.tensor(
            math.rotate(weight, distance + lanes - 1),
            math.rotate(window, part * block),
          )
          total = total ? math.add(total, term) : term
        }
        if (distance === 1 - lanes) break
        const change = distance > 0 ? laneAt(lanes - distance) : math.negate(laneAt(-distance))
        window = math.add(math.rotate(window, this.skew), change)
      }
      return realParts(math, math.rescale(total as Value), pair.length)
    })
  }

  /** Lane l of each token gets that of the token (m − 1 − l) skews after it, less its mean over the tokens. */
  private centredAndSkewed(keys: Value, shares: Value): Value {
    const { math, skew } = this
    const { block, blocks, lanes } = this.geometry
    const weighted = math.multiply(keys, shares)
    const mean = rotateAndSum(math, math.rescale(weighted), blocks, block)
    const skewed = sumOfRotations(
      math,
      Array.from({ length: lanes }, (_, at) => at * skew),
      (step) => this.masked(keys, lanes - 1 - step / skew, lanes - step / skew, 1, weighted.scale),
    )
    return math.add(skewed, math.negate(mean))
  }

  /** The lanes l + distance, for each l of the run. Two distances a run apart share the run between them. */
  private within(value: Value, distance: number, gain: number): Value {
    const { math } = this
    const { lanes } = this.geometry
    if (distance >= 0) return this.masked(value, distance, lanes, gain)
    return math.add(this.within(value, 0, gain), math.negate(this.within(value, distance + lanes, gain)))
  }

  /** Keeps the lanes from `start` to `end`, times `gain`. Spends a level. */
  private masked(value: Value, start: number, end: number, gain: number, scale?: number): Value {
    const { math, masks } = this
    const name = [start, end, gain].join()
    if (!masks.has(name))
      masks.set(
        name,
        repeating(tabulate(this.geometry.lanes, (lane) => (lane >= start && lane < end ? gain : 0))),
      )
    return math.rescale(math.multiplyConstant(value, masks.get(name) as Constant, scale))
  }
}
