// A tensor as an affine function of earlier ones. Linear operators are merged by carrying this form through them.

import { type Matrix, multiplyVector } from '../../engine/math/matrix.js'
import { addMatrices, compose, rowLength, selection } from '../math/stencils.js'
import type { Node } from './graph.js'
import { affineOf } from './operators.js'
import { indices } from './shape.js'

/** The sum of each matrix times its source, and the bias. */
export interface AffineForm {
  readonly terms: ReadonlyMap<Node, Matrix>
  readonly bias: Float64Array
}

export function identityForm(source: Node): AffineForm {
  const { width } = source
  return { terms: new Map([[source, selection(width, indices(width))]]), bias: new Float64Array(width) }
}

/** The form of a linear operator's result, given those of its operands. */
export function formThrough(node: Node, operands: readonly AffineForm[]): AffineForm {
  if (node.kind === 'reshape' || node.kind === 'barrier') return operands[0]
  const map = affineOf(node)
  const terms = new Map<Node, Matrix>()
  const bias = map.bias.slice()
  for (const [at, matrix] of map.matrices.entries()) {
    if (operands[at].bias.some((value) => value !== 0)) multiplyVector(matrix, operands[at].bias, bias)
    for (const [source, inner] of operands[at].terms) {
      const [earlier, term] = [terms.get(source), compose(matrix, inner)]
      if (term.rowGains.some((_, row) => rowLength(term, row) > 0))
        terms.set(source, earlier ? addMatrices(earlier, term) : term)
    }
  }
  return { terms, bias }
}

/** For each unit, how many values it reads. A constant reads none. */
export function readCounts({ terms, bias }: AffineForm): Int32Array {
  const counts = new Int32Array(bias.length)
  for (const matrix of terms.values())
    for (let unit = 0; unit < counts.length; unit++) counts[unit] += rowLength(matrix, unit)
  return counts
}
