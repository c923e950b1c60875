// Imports LayerNorm, RMSNorm and ℓ₂ normalisation, as one operator or spelt out. Each comes to one `normalise` node.

import type { OnnxNode } from '../../../common/onnx/protobuf.js'
import { node } from '../../graph/graph.js'
import type { Call, Operators } from '../operators/call.js'
import { axisOf, isConstant, nodeOf, numbersOf, type Tensor, variable } from '../tensor.js'

/**
 * The operators that exporters put between a norm and the division by it. A floor under the norm matters only for a row
 * of zeros.
 */
const PASSES_ON = /^(Cast|Clip|Expand|Identity|Max|Unsqueeze)$/

function normalised(call: Call, x: Tensor, epsilon: number, isCentred = false): Tensor {
  const { length } = x.shape
  if (isConstant(x) || axisOf(call.int('axis', -1), length) !== length - 1)
    throw new Error("it does not normalise each token's channels, and Veil normalises nothing else")
  return variable(node({ kind: 'normalise', epsilon, isCentred }, nodeOf(x)))
}

const withWeights = (isCentred: boolean) => (call: Call) => {
  const [, gain, bias] = call.inputs
  const normal = normalised(call, call.input(0), call.float('epsilon', 1e-5), isCentred)
  return call.apply('add', call.apply('multiply', normal, gain ?? 1), bias ?? 0)
}

const spelt = (isCentred: boolean) => (call: Call) =>
  normalised(call, call.input(0), call.inputs[1] ? numbersOf(call.input(1), 'ε')[0] : 0, isCentred)

function toUnitLength(call: Call): Tensor {
  if (call.int('p', 2) !== 2)
    throw new Error('it divides by a sum of magnitudes, and Veil only by an ℓ₂ norm')
  const x = call.input(0)
  return call.apply('divide', normalised(call, x, 0), Math.sqrt(x.shape.at(-1) as number))
}

export const NORMS: Operators = {
  LayerNormalization: withWeights(true),
  LpNormalization: toUnitLength,
  RMSNormalization: withWeights(false),
  SimplifiedLayerNormalization: withWeights(false),
  SpeltLayerNorm: spelt(true),
  SpeltRMSNorm: spelt(false),
}

/** Replaces each division by a row's own norm with one of the operators in `NORMS`. */
export function withNormsJoined(nodes: readonly OnnxNode[]): OnnxNode[] {
  const makers = new Map(nodes.flatMap((each) => each.output.map((name) => [name, each] as const)))
  const source = (value: string): string => {
    const maker = makers.get(value)
    return maker && PASSES_ON.test(maker.opType) ? source(maker.input[0]) : value
  }
  /** The inputs of the node that gives a value, if it is of such a type. */
  const operands = (value: string | undefined, opTypes: RegExp): string[] => {
    const maker = makers.get(source(value ?? ''))
    return maker && opTypes.test(maker.opType) ? maker.input : []
  }
  const isSame = (left: string | undefined, right: string): boolean => source(left ?? '') === source(right)
  const isMeanSquare = (value: string, x: string): boolean =>
    isSame(operands(operands(value, /^ReduceMean$/)[0], /^(Pow|Mul)$/)[0], x)

  const joined = (x: string, norm: string | undefined): Pick<OnnxNode, 'opType' | 'input'> | undefined => {
    if (isSame(operands(norm, /^ReduceL2$/)[0], x)) return { opType: 'LpNormalization', input: [x] }
    const [square] = operands(norm, /^Sqrt$/)
    if (square === undefined) return undefined
    const sum = operands(square, /^Add$/)
    const terms = sum.length > 0 ? sum : [square]
    if (!terms.some((term) => isMeanSquare(term, x))) return undefined
    const epsilon = terms.filter((term) => !isMeanSquare(term, x))
    const [uncentred, mean] = operands(x, /^Sub$/)
    return uncentred !== undefined && isSame(operands(mean, /^ReduceMean$/)[0], uncentred)
      ? { opType: 'SpeltLayerNorm', input: [uncentred, ...epsilon] }
      : { opType: 'SpeltRMSNorm', input: [x, ...epsilon] }
  }
  return nodes.map((each) => {
    const [x, other] = each.input
    const divisor = each.opType === 'Mul' ? operands(other, /^(Reciprocal|Div)$/).at(-1) : other
    const found = /^(Div|Mul)$/.test(each.opType) && joined(x, divisor)
    return found ? { ...each, ...found } : each
  })
}
