// Polynomials in the Chebyshev basis: `series[k]` multiplies Tₖ. On [−1, 1] every Tₖ stays within [−1, 1], so
// coefficients stay small and amplify little noise.

import { tabulate } from '../../engine/math/vectors.js'

export type Series = readonly number[]

/** Evaluates a series at one point, by Clenshaw's recurrence. */
export function evaluateSeries(series: Series, x: number): number {
  let next = 0
  let afterNext = 0
  for (let k = series.length - 1; k > 0; k--) {
    const current = series[k] + 2 * x * next - afterNext
    afterNext = next
    next = current
  }
  return series[0] + x * next - afterNext
}

/** The same on many values. */
export function applySeries(series: Series, x: Float64Array): Float64Array {
  const result = new Float64Array(x.length)
  const terms = Float64Array.from(series)
  const last = x.length - 1
  // Four values at a time, so that no step waits for the one before. At the end, the last value fills the group.
  for (let at = 0; at <= last; at += 4) {
    const a = x[at]
    const b = x[Math.min(at + 1, last)]
    const c = x[Math.min(at + 2, last)]
    const d = x[Math.min(at + 3, last)]
    let a1 = 0
    let a2 = 0
    let b1 = 0
    let b2 = 0
    let c1 = 0
    let c2 = 0
    let d1 = 0
    let d2 = 0
    for (let k = terms.length - 1; k >= 0; k--) {
      const factor = k === 0 ? 1 : 2
      const a0 = terms[k] + factor * a * a1 - a2
      const b0 = terms[k] + factor * b * b1 - b2
      const c0 = terms[k] + factor * c * c1 - c2
      const d0 = terms[k] + factor * d * d1 - d2
      a2 = a1
      b2 = b1
      c2 = c1
      d2 = d1
      a1 = a0
      b1 = b0
      c1 = c0
      d1 = d0
    }
    result[Math.min(at + 3, last)] = d1
    result[Math.min(at + 2, last)] = c1
    result[Math.min(at + 1, last)] = b1
    result[at] = a1
  }
  return result
}

const TABLE_STEPS = 2 ** 14
const tables = new WeakMap<Series, Float64Array>()

/**
 * As `applySeries`, but by linear interpolation in a table that is made once. For a smooth fit its error is about 10⁻⁷.
 */
export function lookUpSeries(
  series: Series,
  x: Float64Array,
  result: Float64Array = new Float64Array(x.length),
): Float64Array {
  const table =
    tables.get(series) ??
    applySeries(
      series,
      tabulate(TABLE_STEPS + 1, (step) => (2 * step) / TABLE_STEPS - 1),
    )
  tables.set(series, table)
  for (let at = 0; at < x.length; at++) {
    // Once a guard has tripped, every later value is NaN.
    if (Number.isNaN(x[at])) return result.fill(Number.NaN)
    const place = ((x[at] + 1) * TABLE_STEPS) / 2
    const step = Math.floor(place)
    result[at] =
      step >= 0 && step < TABLE_STEPS
        ? table[step] + (place - step) * (table[step + 1] - table[step])
        : evaluateSeries(series, x[at])
  }
  return result
}

/** The n zeros of Tₙ. */
export function chebyshevNodes(n: number): Float64Array {
  return Float64Array.from({ length: n }, (_, j) => Math.cos((Math.PI * (j + 0.5)) / n))
}

/** The series that takes these values at `chebyshevNodes`. */
export function interpolate(values: Float64Array): Series {
  const n = values.length
  return Array.from(values, (_, k) => {
    const total = values.reduce((sum, value, j) => sum + value * Math.cos((Math.PI * k * (j + 0.5)) / n), 0)
    return ((k === 0 ? 1 : 2) * total) / n
  })
}

export function evaluateComposite(stages: readonly Series[], x: number): number {
  return stages.reduce((value, stage) => evaluateSeries(stage, value), x)
}

export function scaleSeries(series: Series, factor: number): Series {
  return series.map((coefficient) => coefficient * factor)
}

/** Divides a series of degree under 2n: series = quotient · Tₙ + remainder. It uses Tₙ₊ₖ = 2·Tₙ·Tₖ − Tₙ₋ₖ. */
export function divideSeries(series: Series, n: number): { quotient: Series; remainder: Series } {
  const quotient = series.slice(n).map((coefficient, k) => (k === 0 ? coefficient : 2 * coefficient))
  const remainder = series.slice(0, n).map((coefficient, k) => coefficient - (series[2 * n - k] ?? 0))
  return { quotient, remainder }
}

/** Converts the coefficients of 1, x, x², … to a series, by Horner's rule with x·Tₖ = (Tₖ₊₁ + T|ₖ₋₁|) / 2. */
export function seriesOfPowers(powers: readonly number[]): Series {
  return powers.reduceRight<number[]>((series, coefficient) => {
    const next = [coefficient, ...series.map(() => 0)]
    series.forEach((value, k) => {
      next[k + 1] += value / 2
      next[Math.abs(k - 1)] += value / 2
    })
    return next
  }, [])
}
