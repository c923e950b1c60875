// Attention's two products of encrypted matrices, for all heads of a group at once, in two levels each.
//
// Both go by diagonals, as a matrix times a vector does. A query meets each key at a fixed distance in tokens, so lane l
// of its scores is for the key l tokens before some last one. The right-hand matrix is *skewed* to match: each of its lanes
// is moved by as many tokens. Then all that passes from lane l + r to lane l needs one rotation of it, one product, and a
// rotation by r. The keys rotate only at the last level, so every mask comes first. With m lanes, a ciphertext of the
// result takes 2m − 1 relinearisations, and no sum over lanes.

import { tabulate } from '../../engine/math/vectors.js'
import type { Constant } from '../../engine/program/program.js'
import type { TokenGeometry } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'
import { addAll, rotateBy } from './lanes.js'
import { repeating } from './repeating.js'
import { rotateAndSum } from './rotate-and-combine.js'

/** Its methods take one group's ciphertexts at the base scale, and give products. */
export class Attention {
  private readonly masks = new Map<string, Constant>()

  constructor(
    private readonly math: Assembler,
    private readonly geometry: TokenGeometry,
  ) {}

  /** gain · q·(k − Σ share · k). */
  scores(queries: readonly Value[], keys: readonly Value[], shares: Value, gain: number): Value[] {
    const { math } = this
    const { block, blocks, lanes, scoreDepth } = this.geometry
    const moved = keys.map((part) => {
      const weighted = math.multiply(part, shares)
      const mean = rotateAndSum(math, math.rescale(weighted), blocks, block)
      const centred = math.add(this.skewed(part, weighted.scale), math.multiplyNumber(mean, -1, mean.scale))
      return this.steps(centred, block)
    })
    return Array.from({ length: scoreDepth }, (_, part) =>
      this.byDiagonals(queries, gain, (source, distance) =>
        moved[source]((part * lanes + distance) & (blocks - 1)),
      ),
    )
  }

  /** gain · Σ weight · value. */
  mix(weights: readonly Value[], values: readonly Value[], gain: number): Value[] {
    const { block, lanes } = this.geometry
    return values.map((part) => {
      const skewed = this.skewed(part)
      const moved = weights.map((_, source) =>
        this.steps(
          rotateBy(this.math, skewed, source * lanes * block - (lanes - 1) * (block + 1)),
          block + 1,
        ),
      )
      return this.byDiagonals(weights, gain, (source, distance) => moved[source](lanes - 1 - distance))
    })
  }

  /** Lane l gets Σ left × right of lane l + distance, over every distance that stays in the run, by Horner's rule. */
  private byDiagonals(
    left: readonly Value[],
    gain: number,
    right: (source: number, distance: number) => Value,
  ): Value {
    const { math } = this
    const { lanes } = this.geometry
    const termAt = (distance: number): Value => {
      const mask = this.mask(Math.max(0, distance), Math.min(lanes, lanes + distance), gain)
      const products = left.map((part, source) =>
        math.tensor(math.rescale(math.multiplyConstant(part, mask)), right(source, distance)),
      )
      return math.relinearize(addAll(math, products))
    }
    let total = termAt(lanes - 1)
    for (let distance = lanes - 2; distance > -lanes; distance--)
      total = math.add(math.rotate(total, 1), termAt(distance))
    return rotateBy(math, total, 1 - lanes)
  }

  /** Lane l of each token gets that of the token m − 1 − l after it. */
  private skewed(value: Value, scale?: number): Value {
    const { math } = this
    const { block, lanes } = this.geometry
    const laneAt = (lane: number): Value =>
      math.rescale(math.multiplyConstant(value, this.mask(lane, lane + 1, 1), scale))
    let total = laneAt(0)
    for (let lane = 1; lane < lanes; lane++) total = math.add(math.rotate(total, block), laneAt(lane))
    return total
  }

  /** The value after so many rotations by a step. Each is written when it is first needed, so that few are held at once. */
  private steps(value: Value, step: number): (count: number) => Value {
    const made = [value]
    return (count) => {
      while (made.length <= count) made.push(this.math.rotate(made[made.length - 1], step))
      return made[count]
    }
  }

  private mask(start: number, end: number, gain: number): Constant {
    const name = [start, end, gain].join()
    if (!this.masks.has(name))
      this.masks.set(
        name,
        repeating(tabulate(this.geometry.lanes, (lane) => (lane >= start && lane < end ? gain : 0))),
      )
    return this.masks.get(name) as Constant
  }
}
