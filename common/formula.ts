// An elementwise function as data. A network stores its non-polynomial activations this way, and a description its
// model's ending.

import erfc from '@stdlib/math-base-special-erfc'
import * as z from 'zod'

/** The operations of a formula. Comparisons give 1 or 0, and `choose` takes such a condition. */
export const PRIMITIVES = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  divide: (a, b) => a / b,
  power: (a, b) => a ** b,
  max: (a, b) => Math.max(a, b),
  min: (a, b) => Math.min(a, b),
  less: (a, b) => Number(a < b),
  equal: (a, b) => Number(a === b),
  choose: (condition, a, b) => (condition ? a : b),
  abs: Math.abs,
  sign: Math.sign,
  floor: Math.floor,
  sqrt: Math.sqrt,
  exp: Math.exp,
  log: Math.log,
  sin: Math.sin,
  cos: Math.cos,
  atan: Math.atan,
  tanh: Math.tanh,
  erf: (x) => 1 - erfc(x),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  softplus: (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
} satisfies Record<string, (a: number, b: number, c: number) => number>

export type Primitive = keyof typeof PRIMITIVES

/** An operand is a constant, or `{ of }` an earlier value. The arguments come first, and then each step's result. */
export const formulaStep = z.object({
  primitive: z.enum(Object.keys(PRIMITIVES) as Primitive[]),
  operands: z
    .array(z.union([z.number(), z.object({ of: z.int().min(0) })]))
    .min(1)
    .max(3),
})

/** A formula of one argument. */
export const formulaSchema = z
  .array(formulaStep)
  .refine((steps) =>
    steps.every(({ operands }, at) => operands.every((each) => typeof each === 'number' || each.of <= at)),
  )

/** A list of steps, whose value is the last step's result. */
export type Formula = z.infer<typeof formulaSchema>
export type FormulaOperand = Formula[number]['operands'][number]

/** Applies a primitive elementwise, to operands of equal length. */
export function applyPrimitive(
  primitive: Primitive,
  [a, b = a, c = a]: readonly Float64Array[],
): Float64Array {
  const result = new Float64Array(a.length)
  const apply: (a: number, b: number, c: number) => number = PRIMITIVES[primitive]
  // The steps of ReLU and GELU have loops of their own, since the general one cannot inline its function.
  if (primitive === 'max') for (let at = 0; at < a.length; at++) result[at] = Math.max(a[at], b[at])
  else if (primitive === 'add') for (let at = 0; at < a.length; at++) result[at] = a[at] + b[at]
  else if (primitive === 'multiply') for (let at = 0; at < a.length; at++) result[at] = a[at] * b[at]
  else if (primitive === 'erf') for (let at = 0; at < a.length; at++) result[at] = PRIMITIVES.erf(a[at])
  else for (let at = 0; at < a.length; at++) result[at] = apply(a[at], b[at], c[at])
  return result
}

/** Evaluates a formula. Gives the arguments, followed by each step's result. */
export function formulaValues(formula: Formula, given: readonly Float64Array[]): Float64Array[] {
  const values = [...given]
  const valuesOf = (operand: FormulaOperand): Float64Array =>
    typeof operand === 'number' ? new Float64Array(given[0].length).fill(operand) : values[operand.of]
  for (const { primitive, operands } of formula)
    values.push(applyPrimitive(primitive, operands.map(valuesOf)))
  return values
}

export function applyFormula(formula: Formula, x: Float64Array): Float64Array {
  return formulaValues(formula, [x])[formula.length]
}
