// A table's cells as affine expressions. Its encoders and trees treat each column in a way of its own, so they work cell
// by cell, where every other operator works on whole tensors.

import { ROW_FIELDS, type Stencil, sparseMatrix } from '../../../engine/math/matrix.js'
import { type AffineForm, formThrough, identityForm } from '../../graph/affine-form.js'
import { linear, type Node } from '../../graph/graph.js'
import { isLinear } from '../../graph/operators.js'
import type { Shape } from '../../graph/shape.js'
import { assertWithin, MAX_MERGE_STEPS } from '../limits.js'
import { isConstant, type Tensor, variable } from '../tensor.js'

const ONE_UNIT = { offsets: Int32Array.of(0), weights: Float64Array.of(1), gain: 1 }

/** A weighted sum of some of one node's units. */
export interface Term extends Stencil {
  readonly source: Node
}

/** An affine expression, with at most one term for each source. */
export interface Sum {
  readonly terms: readonly Term[]
  readonly bias: number
}

export type Cell = number | Sum

export function isSum(cell: Cell): cell is Sum {
  return typeof cell !== 'number'
}

export function unitOf(source: Node, first: number): Sum {
  return { terms: [{ source, first, ...ONE_UNIT }], bias: 0 }
}

export function scaled(cell: Cell, factor: number): Cell {
  if (!isSum(cell)) return cell * factor
  return {
    terms: cell.terms.map((term) => ({ ...term, gain: term.gain * factor })),
    bias: cell.bias * factor,
  }
}

export function shifted(cell: Cell, by: number): Cell {
  return isSum(cell) ? { terms: cell.terms, bias: cell.bias + by } : cell + by
}

/** The node that computes these cells, at least one of which is a sum. */
export function mapOf(cells: readonly Cell[], shape: Shape = [cells.length]): Node {
  const sources = new Set(cells.filter(isSum).flatMap(({ terms }) => terms.map(({ source }) => source)))
  const matrices = Array.from(sources, (source) =>
    sparseMatrix(
      source.width,
      cells.map((cell) => (isSum(cell) ? cell.terms.find((term) => term.source === source) : undefined)),
    ),
  )
  const bias = Float64Array.from(cells, (cell) => (isSum(cell) ? cell.bias : cell))
  return linear([...sources], { matrices, bias }, { shape })
}

export function tensorOf(cells: readonly Cell[], shape: Shape = [1, cells.length]): Tensor {
  return cells.some(isSum) ? variable(mapOf(cells, shape)) : { shape, values: cells as number[] }
}

export class CellAlgebra {
  readonly #forms = new Map<Node, AffineForm>()
  #steps = 0

  /** `seesThrough` picks the linear nodes that are multiplied out. Cells are sums of the other nodes' units. */
  constructor(private readonly seesThrough: (node: Node) => boolean = isLinear) {}

  cellsOf(tensor: Tensor): Cell[] {
    if (isConstant(tensor)) return Array.from(tensor.values)
    const form = this.#formOf(tensor.node)
    return Array.from(form.bias, (bias, row) => {
      const terms = [...form.terms].flatMap(([source, { rows, offsets, weights, rowGains }]): Term[] => {
        const [first, offsetsAt, weightsAt, length] = rows.subarray(ROW_FIELDS * row, ROW_FIELDS * (row + 1))
        const own = {
          offsets: offsets.subarray(offsetsAt, offsetsAt + length),
          weights: weights.subarray(weightsAt, weightsAt + length),
        }
        return length > 0 ? [{ source, first, ...own, gain: rowGains[row] }] : []
      })
      return terms.length > 0 ? { terms, bias } : bias
    })
  }

  /**
   * Σ cells[i] · factors[i]. A unit whose weights cancel is kept, so that the sum still shows which column it depends
   * on.
   */
  dot(cells: readonly Cell[], factors: readonly number[]): Cell {
    const totals = new Map<Node, Map<number, number>>()
    let bias = 0
    for (const [at, cell] of cells.entries()) {
      bias += factors[at] * (isSum(cell) ? cell.bias : cell)
      for (const { source, first, offsets, weights, gain } of isSum(cell) ? cell.terms : []) {
        const own = totals.get(source) ?? new Map<number, number>()
        for (const [k, offset] of offsets.entries())
          own.set(first + offset, (own.get(first + offset) ?? 0) + factors[at] * gain * weights[k])
        totals.set(source, own)
        this.#steps += offsets.length
      }
    }
    assertWithin('too many multiplications to merge its steps', this.#steps, MAX_MERGE_STEPS)
    const terms = Array.from(totals, ([source, own]): Term => {
      const offsets = Int32Array.from(own.keys()).sort()
      return {
        source,
        first: 0,
        offsets,
        weights: Float64Array.from(offsets, (unit) => own.get(unit) ?? 0),
        gain: 1,
      }
    })
    return terms.length > 0 ? { terms, bias } : bias
  }

  #formOf(node: Node): AffineForm {
    const form =
      this.#forms.get(node) ??
      (this.seesThrough(node)
        ? formThrough(
            node,
            node.operands.map((operand) => this.#formOf(operand)),
          )
        : identityForm(node))
    this.#forms.set(node, form)
    return form
  }
}
