// The range guard. Just past [−1, 1] a polynomial is wrong but not yet huge, so nothing in a result would show it.
//
// A polynomial of depth d already computes T of degree 2ᵈ⁻¹. The guard takes that as its Tₘ or, where it is not steep
// enough, the next of twice the degree. Tₘ(x)² is at most 1 in range and soars outside it. The guard adds that up over
// every unit and noisy sample of one input, and the client refuses a sum that inputs in range could not reach. A unit can
// hide in the sum only as far as `guardReach`, so a guarded polynomial is fitted that far.

import type { ResultLayout } from '../../common/models/description.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import type { Series } from '../math/chebyshev.js'
import type { Assembler, Value } from './assembler.js'
import { chebyshevBasis, polynomialDepth } from './polynomial.js'
import { rotateAndSum } from './rotate-and-combine.js'

/**
 * The most terms that are added into one slot. Fewer slots tell a client less about inner values, but more terms let a
 * unit stray further.
 */
export const MOST_GUARD_TERMS = 2048
/** No sum that passes has a Tₘ this large. Its square is twice the terms, which covers the limit's slack and the noise. */
const LARGEST_PASSING = Math.sqrt(2 * MOST_GUARD_TERMS)
/**
 * The limit is `share` times the largest sum in range, plus `terms`. Noise moves a term of high degree by up to a
 * third.
 */
const SLACK = { share: 1.25, terms: 2 }
/** A lower degree than 8 would let a unit stray by more than a fifth of its range. */
const LEAST_DEPTH = 3
/** From this depth on, a unit strays by under 0.3% of its range without the further squaring. */
const STEEP_DEPTH = 7
/** Each term's scale has drifted in its own way, and a whole factor of about this size brings it to the common one. */
const SCALE_FACTOR = 256

export type GuardTerms = NonNullable<ResultLayout['guard']>

/** Levels spent by a guarded polynomial. */
export function guardedDepth(series: Series): number {
  return Math.max(LEAST_DEPTH, polynomialDepth(series.length - 1))
}

/** The m of the Tₘ that watches a polynomial of this depth. */
export function guardDegree(depth: number): number {
  return 2 ** (depth >= STEEP_DEPTH ? depth - 1 : Math.max(LEAST_DEPTH, depth))
}

/** The guard trips for any |x| past this, if it watches a polynomial of this depth. */
export function guardReach(depth: number): number {
  return Math.cosh(Math.acosh(LARGEST_PASSING) / guardDegree(depth))
}

export class Guard {
  private total?: Value
  /** The most that a slot of the total holds for an input in range. */
  private weight = 0
  private period = 1

  constructor(private readonly math: Assembler) {}

  /**
   * Adds a polynomial's term to the guard. `x` is what `polynomial` was given, and its slots repeat every `period`.
   * Costs at most one relinearisation, at a low level.
   */
  watch(x: Value, series: Series, period: number): void {
    const { math } = this
    // A linear map follows every polynomial before a refresh or the result, which leaves the guard its one more level.
    const depth = guardedDepth(series)
    const half = chebyshevBasis(math, x, 2 ** (depth - 1))
    const whole =
      depth >= STEEP_DEPTH
        ? math.atMost(half, REFRESH_PRIMES + 1)
        : chebyshevBasis(math, math.atMost(half, REFRESH_PRIMES + 2), 2)
    const square = math.tensor(whole, whole)
    const scale = SCALE_FACTOR * math.productScale(square.primes)
    const weight = (Math.ceil(scale / square.scale) * square.scale) / scale
    const term = math.multiplyNumber(square, weight, scale)
    this.total = this.total ? math.add(this.total, term) : term
    this.weight += weight
    this.period = Math.max(this.period, period)
  }

  /** The guard's sum, folded into as few slots as may be, at the result's scale. Undefined if nothing was watched. */
  finish(scale: number): { value: Value; terms: GuardTerms } | undefined {
    const { math, total, weight } = this
    if (!total) return undefined
    const folds = Math.min(this.period, 2 ** Math.max(0, Math.floor(Math.log2(MOST_GUARD_TERMS / weight))))
    const period = this.period / folds
    const folded = math.rescale(rotateAndSum(math, math.relinearize(total), folds, period))
    const gain = folded.scale / scale
    return {
      value: math.multiplyNumber(folded, gain, scale),
      terms: { limit: gain * (SLACK.share * weight * folds + SLACK.terms), period },
    }
  }
}
