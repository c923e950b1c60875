// A network as a model stores it: its nodes in order, each naming its operands by position. It is stored to judge the
// programs by, so only a transformer's operators keep their shapes.

import { z } from 'zod'
import { formulaSchema } from '../../common/formula.js'
import {
  inSinglePrecision,
  integers,
  type Matrix,
  matrixSchema,
  reals,
  type SingleMatrix,
  singleMatrixSchema,
} from '../../engine/math/matrix.js'
import { elementwise, type Graph, linear, type Node, node, nodesOf } from '../graph/graph.js'
import { isTokenOperator, tokenOperator } from '../graph/token-operators.js'
import { tokensOf } from '../graph/tokens.js'

const doublesOf = new WeakMap<Float32Array, Float64Array>()

function inDoublePrecision(matrix: SingleMatrix): Matrix {
  const weights = doublesOf.get(matrix.weights) ?? new Float64Array(matrix.weights)
  doublesOf.set(matrix.weights, weights)
  return { ...matrix, weights }
}

const operands = z.array(z.int().min(0))
const affine = z.object({
  matrices: z.array(z.union([matrixSchema, singleMatrixSchema.transform(inDoublePrecision)])).min(1),
  bias: reals,
})
const activation = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('powers'), coefficients: z.array(reals) }),
  z.object({ kind: z.literal('formula'), formula: formulaSchema, origin: z.string() }),
  z.object({ kind: z.literal('step') }),
  z.object({ kind: z.literal('chebyshev'), series: z.array(z.number()), isGuarded: z.boolean().optional() }),
  z.object({ kind: z.literal('banded'), bands: integers, series: z.array(z.array(z.number())) }),
])

export const storedNetwork = z
  .array(
    z.discriminatedUnion('kind', [
      z.object({ kind: z.literal('input'), width: z.int().positive(), operands: operands.length(0) }),
      z.object({ kind: z.literal('linear'), map: affine, operands: operands.min(1) }),
      z.object({ kind: z.literal('elementwise'), function: activation, operands: operands.length(1) }),
      z.object({ kind: z.literal('product'), operands: operands.length(2) }),
      z.object({
        kind: z.literal('token'),
        operator: tokenOperator,
        shape: z.array(z.int().positive()),
        operands: operands.min(1),
      }),
    ]),
  )
  .min(2)
  .refine((nodes) => nodes.every((each, position) => each.operands.every((operand) => operand < position)))

export function networkToStored(network: Graph): object[] {
  const nodes = nodesOf(network)
  // A transformer's weights are stored in single precision, which is all that they have.
  const stored = tokensOf(network) ? inSinglePrecision : (matrix: Matrix) => matrix
  return nodes.map((each) => ({
    kind: each.kind,
    operands: each.operands.map((operand) => nodes.indexOf(operand)),
    ...(each.kind === 'input' && { width: each.width }),
    ...(each.kind === 'linear' && {
      map: { matrices: each.map.matrices.map<object>(stored), bias: each.map.bias },
    }),
    ...(each.kind === 'elementwise' && { function: each.function }),
    ...(isTokenOperator(each) && { kind: 'token', operator: tokenOperator.parse(each), shape: each.shape }),
  }))
}

export function networkFromStored(stored: z.infer<typeof storedNetwork>): Graph {
  const nodes: Node[] = []
  for (const { operands: positions, ...operator } of stored) {
    const from = positions.map((position) => nodes[position])
    if (operator.kind === 'linear') nodes.push(linear(from, operator.map))
    else if (operator.kind === 'elementwise') nodes.push(elementwise(from[0], operator.function))
    else if (operator.kind === 'input') nodes.push(node({ kind: 'input', shape: [operator.width] }))
    else if (operator.kind === 'token')
      nodes.push(node({ ...operator.operator, shape: operator.shape }, ...from))
    else nodes.push(node(operator, ...from))
  }
  return nodes[nodes.length - 1]
}
