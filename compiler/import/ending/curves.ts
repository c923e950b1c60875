// Finds the shape of a function of one number by sampling it. Exporters spell one curve in too many ways to know it by
// name.

import { applyFormula, type Formula } from '../../../common/formula.js'
import { tabulate } from '../../../engine/math/vectors.js'

/** The sizes to sample: sixteen to each doubling, from 2⁻²⁰ to 2³⁰. */
const MAGNITUDES = tabulate(801, (at) => 2 ** (at / 16 - 20))
const PROBES = Float64Array.of(...MAGNITUDES.map((x) => -x).reverse(), 0, ...MAGNITUDES)
/** The rounding error of doubles, as a share of a function's argument and result. */
const ROUNDING = 1e-12
/** A sigmoid that is clipped by less than this, to keep a logarithm finite, is still a sigmoid. */
const SIGMOID_TOLERANCE = 2e-6
const BISECTIONS = 100

export interface Line {
  readonly gain: number
  readonly offset: number
}

const valueAt = (formula: Formula, x: number): number => applyFormula(formula, Float64Array.of(x))[0]
/** Rounds off the last digits, so that a slope of 1 is exactly that. */
const tidied = (x: number): number => (Math.abs(x) < ROUNDING ? 0 : Number(x.toPrecision(12)))

/** The sample points at which a formula is finite, in ascending order, and its value at each. */
function tried(formula: Formula): { xs: Float64Array; ys: Float64Array } {
  const ys = applyFormula(formula, PROBES)
  return { xs: PROBES.filter((_, at) => Number.isFinite(ys[at])), ys: ys.filter(Number.isFinite) }
}

export function lineFormula({ gain, offset }: Line): Formula {
  const formula: Formula = gain === 1 ? [] : [{ primitive: 'multiply', operands: [{ of: 0 }, gain] }]
  return offset ? [...formula, { primitive: 'add', operands: [{ of: formula.length }, offset] }] : formula
}

/** The formula that applies `inner` and then `outer`. */
export function composed(inner: Formula, outer: Formula): Formula {
  const later = outer.map(({ primitive, operands }) => ({
    primitive,
    operands: operands.map((each) => (typeof each === 'number' ? each : { of: each.of + inner.length })),
  }))
  return [...inner, ...later]
}

/** 1 if it never falls, −1 if it never rises, and 0 if it does both or neither. */
export function directionOf(formula: Formula): number {
  const { xs, ys } = tried(formula)
  const moves = (sign: number): boolean =>
    ys.some((y, at) => sign * (y - ys[at - 1]) > ROUNDING * (Math.abs(xs[at]) + Math.abs(y)))
  return Number(moves(1)) - Number(moves(-1))
}

export function staysWithin(formula: Formula, least: number, greatest: number): boolean {
  return tried(formula).ys.every((y) => y >= least - ROUNDING && y <= greatest + ROUNDING)
}

/** If the formula is sigmoid(gain · x + offset), gives that line. */
export function logitLine(formula: Formula): Line | undefined {
  const [offset, atOne] = [0, 1].map((x) => -Math.log(1 / valueAt(formula, x) - 1))
  const line = { gain: tidied(atOne - offset), offset: tidied(offset) }
  if (!Number.isFinite(line.gain) || line.gain === 0) return undefined
  const { xs, ys } = tried(formula)
  const sigmoids = applyFormula(
    composed(lineFormula(line), [{ primitive: 'sigmoid', operands: [{ of: 0 }] }]),
    xs,
  )
  return ys.every((y, at) => Math.abs(y - sigmoids[at]) < SIGMOID_TOLERANCE) ? line : undefined
}

/**
 * Finds where a monotone function crosses `level`: it is above that at `offset + gain · t` for t > 0. Undefined if it
 * never does.
 */
export function crossingOf(formula: Formula, level: number): Line | undefined {
  const { xs, ys } = tried(formula)
  let [under, over] = [xs[ys.findIndex((y) => y < level)], xs[ys.findIndex((y) => y > level)]]
  if (under === undefined || over === undefined) return undefined
  const gain = Math.sign(over - under)
  for (let step = 0; step < BISECTIONS; step++) {
    const middle = (under + over) / 2
    if (valueAt(formula, middle) > level) over = middle
    else under = middle
  }
  return { gain, offset: tidied(under) }
}
