// The approximations that may stand for one activation, from the cheapest to the finest: polynomials fitted to
// calibration's values and, for a ReLU over a wide range, x times a composite step.

import { sum, tabulate } from '../../engine/math/vectors.js'
import { guardReach } from '../circuits/guard.js'
import { polynomialDepth } from '../circuits/polynomial.js'
import { designSign } from '../circuits/sign.js'
import { elementwise, type Node, node } from '../graph/graph.js'
import type { Units } from '../graph/units.js'
import { applySeries, chebyshevNodes, interpolate, type Series, scaleSeries } from '../math/chebyshev.js'
import { fitSeries } from '../math/least-squares.js'
import { type Domain, TRIAL_POINTS } from './domain.js'
import { BIN_POINTS, type Histogram } from './histogram.js'

export interface Approximant {
  /** Makes its nodes, on an operand that is in `operand` units. */
  readonly build: (operand: Node) => Node
  readonly operand: Units
  /** The result's units. Their offsets take away each channel's mean error, which the next layer's bias absorbs. */
  readonly result: Units
  /** The root mean square of what error is left on calibration's values, as a share of the activation's size. */
  readonly error: number
  readonly depth: number
  /** Roughly what it costs. A deeper polynomial has more products, and each is over more primes. */
  readonly work: number
  readonly isComposite?: boolean
}

export interface Allowance {
  /** The levels that the linear maps after it spend before a refresh can come. */
  readonly levelsAfter: number
  /** Whether the range guard watches it. If not, its range must be proven. */
  readonly isGuarded: boolean
  /** Whether it may be a composite, which takes a refresh of its own. */
  readonly mayCompose: boolean
}

/**
 * The highest degree that each number of levels reaches with an even series, and 112, which takes three key switches
 * fewer than 126.
 */
const DEGREES = [6, 14, 30, 62, 112, 126]
/** The levels between two refreshes. */
const LEVELS = 8
/** Lower degrees stray so far that they would loosen the next layer's bounds past its margin. */
const LEAST_PROVEN_DEGREE = 30
/** The share of a fit's weight that is spread over the whole range, for inputs unlike calibration's. */
const SPREAD_SHARE = 0.02
/** The spread weight is also worth at least this many values, so that a few cannot bend the fit. */
const SPREAD_VALUES = 100
/** An error of this share of an activation's size is the encryption's own noise, so a higher degree gains nothing. */
const NEGLIGIBLE_ERROR = 1e-5
/** A smaller coefficient is only rounding, and is not worth a product. */
const NEGLIGIBLE_COEFFICIENT = 1e-7

const COMPOSITE_DEGREES = [
  [13, 13, 13],
  [13, 13, 13, 13],
]
/** The error of a composite's sign, and so the relative error of each value. */
const COMPOSITE_TOLERANCE = 5e-4

/** Lists an activation's approximants. Each costs more and has less error than the one before. */
export function approximantsOf(domain: Domain, histogram: Histogram, allowance: Allowance): Approximant[] {
  const { levelsAfter, isGuarded, mayCompose } = allowance
  const totals = histogram.totals()
  const exact = domain.apply(BIN_POINTS)
  const measured = (values: Float64Array): Pick<Approximant, 'operand' | 'result' | 'error'> => {
    const errors = values.map((value, bin) => value - exact[bin])
    const means = histogram.means(errors)
    const variances = histogram
      .means(errors.map((error) => error ** 2))
      .map((square, at) => square - means[at] ** 2)
    const offset = domain.factor.map((factor, unit) => -factor * means[histogram.channels[unit]])
    const error = Math.sqrt(Math.max(0, sum(variances)) / variances.length)
    return { operand: domain.operand, result: { offset, factor: domain.factor }, error }
  }

  const fitting = DEGREES.filter((degree, at) => at === 0 || polynomialDepth(degree) + levelsAfter <= LEVELS)
  const all: Approximant[] = []
  for (const degree of fitting) {
    const reach = isGuarded ? reachFor(domain, degree) : 1
    const { series, isExact } = polynomialFor(domain, totals, degree, reach)
    if (!isGuarded && !isExact && degree < LEAST_PROVEN_DEGREE && degree !== fitting.at(-1)) continue
    const build = (operand: Node): Node => elementwise(operand, { kind: 'chebyshev', series, isGuarded })
    const depth = polynomialDepth(degree)
    const work = (depth ** 2 * (degree + 2)) / 2 ** depth
    all.push({ build, depth, work, ...measured(applySeries(series, BIN_POINTS)) })
    if (isExact) return all
  }
  const lastStretch = polynomialDepth(COMPOSITE_DEGREES[0][0]) + 1 + levelsAfter
  // A guarded range is the data's own, which is narrow enough for the first.
  const composites = isGuarded ? COMPOSITE_DEGREES.slice(0, 1) : COMPOSITE_DEGREES
  for (const degrees of mayCompose && domain.isHomogeneous && lastStretch <= LEVELS ? composites : []) {
    const [first, ...later] = slopeStages(domain, degrees)
    // The guard watches the first stage, which keeps the others in range as far as the guard lets a value go.
    const stages = [isGuarded ? stretched(first, guardReach(polynomialDepth(degrees[0]))) : first, ...later]
    const slopeOf = (operand: Node): Node =>
      stages.reduce(
        (x, series, at) =>
          elementwise(x, { kind: 'chebyshev', series, ...(isGuarded && at === 0 && { isGuarded }) }),
        operand,
      )
    const slopes = stages.reduce((x, series) => applySeries(series, x), BIN_POINTS)
    const depth = sum(degrees.map(polynomialDepth)) + 1
    all.push({
      build: (operand) => node({ kind: 'product' }, operand, slopeOf(operand)),
      depth,
      work: depth ** 2,
      isComposite: true,
      ...measured(slopes.map((slope, bin) => slope * BIN_POINTS[bin])),
    })
  }
  return all.filter(({ error }, at) => all.slice(0, at).every((cheaper) => error < cheaper.error))
}

/** How far a polynomial must be fitted: as far as the guard lets a value go, if the activation is finite there. */
function reachFor({ apply, hasOneSign }: Domain, degree: number): number {
  const reach = guardReach(polynomialDepth(degree))
  return !hasOneSign && apply(TRIAL_POINTS.map((x) => x * reach)).every(Number.isFinite) ? reach : 1
}

/**
 * Fits a polynomial on [−reach, reach]. It has only the interpolant's terms, since a symmetric function needs half of
 * them.
 */
function polynomialFor(
  domain: Domain,
  totals: Float64Array,
  degree: number,
  reach: number,
): { series: Series; isExact: boolean } {
  const apply = (x: Float64Array): Float64Array => domain.apply(x.map((value) => value * reach))
  const interpolant = pruned(interpolate(apply(chebyshevNodes(degree + 1))))
  const exact = apply(TRIAL_POINTS)
  const isExact = applySeries(interpolant, TRIAL_POINTS).every(
    (value, at) => Math.abs(value - exact[at]) < NEGLIGIBLE_ERROR,
  )
  const nodes = chebyshevNodes(4 * (degree + 1))
  const spread = (SPREAD_SHARE * sum(totals) + SPREAD_VALUES) / nodes.length
  const x = Float64Array.from([...BIN_POINTS.map((point) => point / reach), ...nodes])
  const weights = tabulate(x.length, (at) => totals[at] ?? spread)
  const terms = [...interpolant.keys()].filter((k) => k === 0 || interpolant[k] !== 0)
  const wide = isExact ? interpolant : fitSeries(terms, { x, y: apply(x), weights })
  return { series: stretched(wide, reach), isExact }
}

/** The series of x that equals this one of x ÷ reach. */
function stretched(series: Series, reach: number): Series {
  const shrunk = chebyshevNodes(series.length).map((point) => point / reach)
  return pruned(interpolate(applySeries(series, shrunk)))
}

function pruned(series: Series): Series {
  const kept = series.map((term) => (Math.abs(term) < NEGLIGIBLE_COEFFICIENT ? 0 : term))
  const length = kept.findLastIndex((term) => term !== 0) + 1
  // A constant would have no ciphertext to be added to, so it keeps a tiny slope.
  return length > 1 ? kept.slice(0, length) : [kept[0], NEGLIGIBLE_COEFFICIENT]
}

const signs = new Map<readonly number[], Series[]>()

/** A homogeneous function is x times one of two slopes. This composite gives the slope. */
function slopeStages({ apply }: Domain, degrees: readonly number[]): Series[] {
  const stages = signs.get(degrees) ?? designSign(degrees, COMPOSITE_TOLERANCE).stages
  signs.set(degrees, stages)
  const [left, right] = apply(Float64Array.of(-1, 1))
  return stages.with(
    -1,
    scaleSeries(stages[stages.length - 1], (right + left) / 2).with(0, (right - left) / 2),
  )
}
