// Writes a linear map: for each ciphertext of its result, the products with every operand, added up, and the bias.

import { slotCount } from '../../common/ckks/parameters.js'
import type { Constant } from '../../engine/program/program.js'
import type { Assembler, Value } from '../circuits/assembler.js'
import { multiplyMatrix } from '../circuits/linear.js'
import { rotateAndSum } from '../circuits/rotate-and-combine.js'
import type { Node, NodeOf } from '../graph/graph.js'
import { applyNode } from '../graph/network.js'
import { mapOfOneToken } from '../graph/tokens.js'
import type { Layout } from '../layout/layout.js'
import type { Group } from '../layout/schedule.js'
import { TokenLayout } from '../layout/tokens.js'
import type { PassConfig } from './config.js'
import type { Layouts } from './lay-out.js'

/** Where the result `spills`, it must be masked before anything reads it. */
export function emitLinear(
  math: Assembler,
  node: NodeOf<'linear'>,
  operands: readonly (readonly Value[])[],
  layouts: Layouts,
  { parameters, uploadPeriod }: PassConfig,
): { parts: Value[]; spills: boolean } {
  const [layout, ...from] = [node, ...node.operands].map((each) => layouts.get(each) as Layout)
  const { matrices, bias } = layout instanceof TokenLayout ? mapOfOneToken(node.map, node.shape[0]) : node.map
  // The trace removes the noise that a short upload leaves. It must come before any rescaling, and adds up copies.
  const copies = node.operands[0].kind === 'input' ? slotCount(parameters) / uploadPeriod : 1
  const products = matrices.map((matrix, operand) => layout.productFrom(from[operand], matrix))
  const read = operands.map((parts, operand) =>
    products[operand].spills ? withEmptySlotsZero(math, node.operands[operand], parts, from[operand]) : parts,
  )

  const parts = layout.parts.map((pattern, part) => {
    const isEmpty = products.every(({ schedule }) => schedule[part].length === 0)
    const terms = products.flatMap(({ schedule, cycle, folds, withinBlock, table, hopsOf }, operand) => {
      // A ciphertext of constants must still be one, so it takes a diagonal of zeros.
      const groups = isEmpty && operand === 0 ? [{ first: 0, source: 0, offsets: [0] }] : schedule[part]
      if (groups.length === 0) return []
      const diagonalsOf = ({ source, rows }: Group): Constant =>
        rows && table
          ? table
          : {
              kind: 'diagonals',
              matrix: matrices[operand],
              rows: pattern,
              columns: from[operand].parts[source],
              gain: 1 / copies,
              withinBlock,
            }
      const rotate = (value: Value, step: number): Value =>
        hopsOf(step).reduce((rotated, hop) => math.rotate(rotated, hop), value)
      return rotateAndSum(
        math,
        multiplyMatrix(math, read[operand], diagonalsOf, groups, rotate),
        folds,
        cycle,
      )
    })
    const total = terms.reduce((sum, term) => math.add(sum, term))
    const traced = rotateAndSum(math, total, copies, uploadPeriod)
    return math.addConstant(math.rescale(traced), {
      kind: 'vector',
      values: bias,
      pattern,
      padding: node.padding,
    })
  })
  return { parts, spills: products.some(({ spills }) => spills) }
}

function withEmptySlotsZero(
  math: Assembler,
  node: Node,
  parts: readonly Value[],
  layout: Layout,
): readonly Value[] {
  const padding = -paddingOf(node)
  if (padding === 0) return parts
  const values = new Float64Array(node.width)
  return parts.map((part, at) =>
    math.addConstant(part, { kind: 'vector', values, pattern: layout.parts[at], padding }),
  )
}

/** What a tensor has in the slots that hold no unit. A low polynomial has no coefficients there, and gives 0. */
function paddingOf(node: Node): number {
  if (node.kind === 'linear') return node.padding
  if (node.kind === 'input' || (node.kind === 'elementwise' && node.function.kind === 'powers')) return 0
  return applyNode(
    node,
    node.operands.map((operand) => Float64Array.of(paddingOf(operand))),
  )[0]
}
