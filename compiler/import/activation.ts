// Recognises a run of pointwise steps on one argument as a polynomial or a formula.

import type { Formula } from '../../common/formula.js'
import { broadcastValues } from '../graph/shape.js'
import type { Pointwise } from './pointwise.js'
import { type Constant, isConstant, sizeOf, type Tensor } from './tensor.js'

/** Up to this degree a polynomial is computed as it is, and each unit may have coefficients of its own. */
const MAX_DEGREE = 4
const ARITHMETIC = ['add', 'subtract', 'multiply', 'divide', 'power']

/** For each power from 0, a coefficient for each unit. */
type Powers = readonly Float64Array[]

/** The steps as a polynomial, if they are one of degree 2 to `MAX_DEGREE`. */
export function powersOf(steps: readonly Pointwise[], argument: Tensor): Powers | undefined {
  if (!steps.every(({ primitive }) => primitive === undefined || ARITHMETIC.includes(primitive)))
    return undefined
  const filled = (value: number): Float64Array => new Float64Array(sizeOf(argument.shape)).fill(value)
  const known = new Map<Tensor, Powers>([[argument, [filled(0), filled(1)]]])
  for (const step of steps) {
    const powersAt = (position: number): Powers =>
      known.get(step.operands[position]) ?? [broadcastValues(step.operands[position] as Constant, step.shape)]
    const powers = polynomialStep(step, powersAt, filled)
    if (!powers || powers.length > MAX_DEGREE + 1) return undefined
    known.set(step, powers)
  }
  const powers = known.get(steps[steps.length - 1]) as Powers
  if (!powers.every((terms) => terms.every(Number.isFinite)))
    throw new Error('its constants hold NaN or infinity')
  return powers.length > 2 ? powers : undefined
}

function polynomialStep(
  { primitive }: Pointwise,
  operand: (position: number) => Powers,
  filled: (value: number) => Float64Array,
): Powers | undefined {
  switch (primitive) {
    case undefined:
      return operand(0)
    case 'add':
      return plus(operand(0), operand(1))
    case 'subtract':
      return plus(operand(0), times(operand(1), [filled(-1)]))
    case 'multiply':
      return times(operand(0), operand(1))
    case 'divide':
      return operand(1).length === 1
        ? times(operand(0), [operand(1)[0].map((value) => 1 / value)])
        : undefined
    case 'power': {
      const [exponents, variable] = operand(1)
      const [exponent] = exponents
      const isWhole = Number.isInteger(exponent) && exponent >= 0 && exponent <= MAX_DEGREE
      if (variable || !isWhole || exponents.some((other) => other !== exponent)) return undefined
      return new Array<Powers>(exponent).fill(operand(0)).reduce(times, [filled(1)])
    }
    default:
      return undefined
  }
}

function plus(a: Powers, b: Powers): Powers {
  const [long, short] = a.length >= b.length ? [a, b] : [b, a]
  return long.map((terms, power) => terms.map((term, unit) => term + (short[power]?.[unit] ?? 0)))
}

function times(a: Powers, b: Powers): Powers {
  const zeros = new Float64Array(a[0].length)
  const shifted = a.map(
    (factor, power): Powers => [
      ...new Array<Float64Array>(power).fill(zeros),
      ...b.map((terms) => terms.map((term, unit) => term * factor[unit])),
    ],
  )
  return shifted.reduce(plus)
}

/** The steps as a formula, if each of their constants is the same in every unit. */
export function formulaOf(steps: readonly Pointwise[], argument: Tensor): Formula | undefined {
  const formula: Formula = []
  const values = new Map<Tensor, { of: number }>([[argument, { of: 0 }]])
  for (const step of steps) {
    const { primitive } = step
    const varies = ({ values: own }: Constant): boolean =>
      Array.prototype.some.call(own, (value) => value !== own[0])
    if (step.operands.filter(isConstant).some(varies)) return undefined
    // An unbounded Clip may say so with an infinity, which JSON cannot hold.
    const finite = (value: number): number => Math.max(-Number.MAX_VALUE, Math.min(Number.MAX_VALUE, value))
    const operands = step.operands.map(
      (operand) => values.get(operand) ?? finite((operand as Constant).values[0]),
    )
    values.set(
      step,
      primitive ? { of: formula.push({ primitive, operands }) } : (operands[0] as { of: number }),
    )
  }
  return formula
}
