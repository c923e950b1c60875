// Writes a linear map: for each ciphertext of its result, the products with every operand, added up, and the bias.

import { slotCount } from '../../common/ckks/parameters.js'
import type { Constant } from '../../engine/program/program.js'
import type { Assembler, Value } from '../circuits/assembler.js'
import { multiplyMatrix } from '../circuits/linear.js'
import { rotateAndSum } from '../circuits/rotate-and-combine.js'
import type { NodeOf } from '../graph/graph.js'
import type { Layout } from '../layout/layout.js'
import type { PassConfig } from './config.js'
import type { Layouts } from './lay-out.js'

export function emitLinear(
  math: Assembler,
  node: NodeOf<'linear'>,
  operands: readonly (readonly Value[])[],
  layouts: Layouts,
  { parameters, uploadPeriod }: PassConfig,
): Value[] {
  const [layout, ...from] = [node, ...node.operands].map((each) => layouts.get(each) as Layout)
  const { matrices, bias } = node.map
  // The trace removes the noise that a short upload leaves. It must come before any rescaling, and adds up copies.
  const copies = node.operands[0].kind === 'input' ? slotCount(parameters) / uploadPeriod : 1
  const products = matrices.map((matrix, operand) => layout.productFrom(from[operand], matrix))

  return layout.parts.map((pattern, part) => {
    const isEmpty = products.every(({ schedule }) => schedule[part].length === 0)
    const terms = products.flatMap(({ schedule, cycle, folds, withinBlock, hopsOf }, operand) => {
      // A ciphertext of constants must still be one, so it takes a diagonal of zeros.
      const groups = isEmpty && operand === 0 ? [{ first: 0, source: 0, offsets: [0] }] : schedule[part]
      if (groups.length === 0) return []
      const diagonals = from[operand].parts.map(
        (columns): Constant => ({
          kind: 'diagonals',
          matrix: matrices[operand],
          rows: pattern,
          columns,
          gain: 1 / copies,
          withinBlock,
        }),
      )
      const rotate = (value: Value, step: number): Value =>
        hopsOf(step).reduce((rotated, hop) => math.rotate(rotated, hop), value)
      return rotateAndSum(
        math,
        multiplyMatrix(math, operands[operand], diagonals, groups, rotate),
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
}
