// scikit-learn's bins and power transforms, which the client computes. skl2onnx spells each in many standard operators,
// so they are first recognised and put back together as one.

import type { OnnxNode } from '../../../common/onnx/protobuf.js'
import type { Call, Operators } from '../operators/call.js'
import { numbersOf, type Tensor } from '../tensor.js'
import { type Cell, scaled, shifted, tensorOf } from './cell-expressions.js'
import { indicatorOf } from './splits.js'

/** An operator with the patterns of its first inputs, or a name that matches any value. */
type Pattern = string | [string, ...Pattern[]]

const ONE: Pattern = ['Div', 'x', 'x']
/** (base^λ − 1) / λ + log base, each times a mask. */
const boxCoxOf = (base: Pattern): Pattern => [
  'Add',
  ['Mul', ['Imputer', ['Div', ['Sub', ['Pow', base, 'parameters'], ONE]]]],
]

/** Partial patterns. The check against ONNX Runtime confirms the parts that they leave open. */
const SPELLINGS: Record<string, Pattern> = {
  BoxCox: boxCoxOf('x'),
  Digitize: ['ArgMax', ['Concat', ['Cast', ['Less', 'x', 'parameters']]]],
  YeoJohnson: ['Add', ['Mul', ['Imputer', boxCoxOf(['Add', 'x', ONE])]]],
}

/**
 * Replaces the last node of each known spelling by one operator of `domain`. The spelling's other nodes are then
 * unused.
 */
export function withPreprocessorsJoined(nodes: readonly OnnxNode[], domain: string): OnnxNode[] {
  const makers = new Map(nodes.map((node) => [node.output[0], node]))
  const matches = (pattern: Pattern, value: string, names: Record<string, string>): boolean => {
    if (typeof pattern === 'string') {
      names[pattern] ??= value
      return names[pattern] === value
    }
    const [opType, ...inputs] = pattern
    const maker = makers.get(value)
    return maker?.opType === opType && inputs.every((input, at) => matches(input, maker.input[at], names))
  }
  return nodes.map((node) => {
    for (const [opType, pattern] of Object.entries(SPELLINGS)) {
      const names: Record<string, string> = {}
      if (matches(pattern, node.output[0], names))
        return { ...node, opType, domain, input: [names.x, names.parameters], attribute: [] }
    }
    return node
  })
}

function powerTransform(call: Call, kind: 'box-cox' | 'yeo-johnson'): Tensor {
  const [x, lambdas] = [call.input(0), numbersOf(call.input(1), 'exponents')]
  const cells = call.table.algebra.cellsOf(x)
  return tensorOf(
    cells.map((cell, at) => call.table.power(cell, kind, lambdas[at % lambdas.length])),
    x.shape,
  )
}

function ofOneColumn(indicator: Cell | undefined): Cell {
  if (indicator !== undefined) return indicator
  throw new Error(
    'it bins a value that is computed from several columns. Bin each column as it comes, or once it is scaled',
  )
}

/** A bin's number is how many edges lie at or below the value. */
function digitize(call: Call): Tensor {
  const { table } = call
  const [cell] = table.algebra.cellsOf(call.input(0))
  const passed = numbersOf(call.input(1), 'edges').map((edge) =>
    ofOneColumn(indicatorOf(table, cell, 'atLeast', edge)),
  )
  return tensorOf([table.algebra.dot(passed, new Array(passed.length).fill(1))])
}

function binarize(call: Call): Tensor {
  const { table } = call
  const isAbove = (cell: Cell): Cell =>
    shifted(scaled(ofOneColumn(indicatorOf(table, cell, 'atMost', call.float('threshold', 0))), -1), 1)
  return tensorOf(table.algebra.cellsOf(call.input(0)).map(isAbove), call.input(0).shape)
}

export const PREPROCESSORS: Operators = {
  Binarizer: binarize,
  BoxCox: (call) => powerTransform(call, 'box-cox'),
  Digitize: digitize,
  YeoJohnson: (call) => powerTransform(call, 'yeo-johnson'),
}
