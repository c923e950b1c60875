// Guarded polynomials for the smooth functions inside a softmax and a normalisation.

import { largest } from '../../../engine/math/vectors.js'
import type { Span } from '../../calibrate/transformer.js'
import { guardReach } from '../../circuits/guard.js'
import { polynomialDepth } from '../../circuits/polynomial.js'
import { elementwise, type Node, node } from '../../graph/graph.js'
import { applySeries, chebyshevNodes, type Series, scaleSeries } from '../../math/chebyshev.js'
import { fitSeries } from '../../math/least-squares.js'

/** The degrees to try, for 3 to 7 levels. Each takes at least one product more than the one before. */
export const DEGREES = [7, 11, 15, 23, 31, 39, 47, 63, 79, 95, 127]
const POINTS = 2048

export interface Curve {
  /** What [−1, 1] stands for. */
  readonly span: Span
  readonly series: Series
  /** The largest error, in the units of its goal's `size`. */
  readonly error: number
}

export interface CurveGoal {
  readonly span: Span
  readonly exact: (x: number) => number
  /** What an error at x is measured against. */
  readonly size: (x: number) => number
  readonly tolerance: number
  /** No input can go under the span, so the fit need not reach past it as far as the guard lets a value stray. */
  readonly hasFloor?: boolean
}

function pointIn({ lowest, highest }: Span, u: number): number {
  return lowest + ((u + 1) * (highest - lowest)) / 2
}

/** The points at which a polynomial of this degree is fitted: as far out as the guard lets a value stray. */
export function pointsFor(degree: number, hasFloor = false): Float64Array {
  const reach = guardReach(polynomialDepth(degree))
  return chebyshevNodes(POINTS).map((u) => pointIn({ lowest: hasFloor ? -1 : -reach, highest: reach }, u))
}

export function termsTo(degree: number): number[] {
  return Array.from({ length: degree + 1 }, (_, term) => term)
}

/** Fits a curve of the least degree that meets the tolerance or, failing that, the highest. */
export function fitCurve({ span, exact, size, tolerance, hasFloor }: CurveGoal): Curve {
  let curve: Curve | undefined
  for (const degree of DEGREES) {
    const x = pointsFor(degree, hasFloor)
    const [y, sizes] = [exact, size].map((of) => x.map((u) => of(pointIn(span, u))))
    // A low degree's guard lets a value stray as far as a pole.
    if (!y.every(Number.isFinite)) continue
    const series = fitSeries(termsTo(degree), { x, y, weights: sizes.map((each) => each ** -2) })
    const errors = applySeries(series, x).map((value, at) => Math.abs(value - y[at]) / sizes[at])
    curve = { span, series, error: largest(errors) }
    if (curve.error <= tolerance) break
  }
  return curve as Curve
}

/** A node for `gain` · curve(`unit` · each row's sum). */
export function ofRowSums(x: Node, rows: number, unit: number, { span, series }: Curve, gain: number): Node {
  const { lowest, highest } = span
  const line = { gain: (2 * unit) / (highest - lowest), offset: -(highest + lowest) / (highest - lowest) }
  const sums = node({ kind: 'rowSums', ...line, shape: [rows] }, x)
  return elementwise(sums, { kind: 'chebyshev', series: scaleSeries(series, gain), isGuarded: true })
}

export function squareOf(x: Node): Node {
  return node({ kind: 'product' }, x, x)
}
