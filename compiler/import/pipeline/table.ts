// A pipeline's columns as expressions. Encoders and imputers are functions of one column, so each is affine in that
// column's indicators, which the table hands out as they are asked for. They are laid out once the whole graph is read.
//
// Text is a number of its own, given as it is first met. NaN is one more unit, carried along by whatever a missing
// number would spoil, and taken out by an imputer or a tree. A column whose NaN reaches a linear map takes no missing cell.

import {
  type Column,
  forFeature,
  type InputDescription,
  MAX_SLOTS,
} from '../../../common/models/description.js'
import { forEachWeight, type Matrix, movedColumns } from '../../../engine/math/matrix.js'
import { type Graph, linear, type Node, node, nodesOf, withOperands } from '../../graph/graph.js'
import { type Cell, CellAlgebra, isSum, scaled, shifted, unitOf } from './cells.js'

export type ColumnKind = 'text' | 'integer' | 'real'
export type Bounds = Pick<InputDescription, 'min' | 'max'>

/** (`cell` − `offset`) × `scale`, which the pipeline computes in 32-bit floats. */
export interface Scaling {
  readonly cell: Cell
  readonly offset: number
  readonly scale: number
}

interface ColumnUnits {
  readonly kind: ColumnKind
  /** Each of these is a unit. */
  readonly number: number
  readonly nan: number
  missing?: number
  readonly categories: Map<number, number>
  /** An encoder fails on a value that it does not know. */
  isStrict: boolean
}

/** A cell that depends on one column alone: `slope` × its number + `bias` + the weights of its indicators. */
interface Cases {
  readonly owner: ColumnUnits
  readonly slope: number
  readonly bias: number
  readonly weights: ReadonlyMap<number, number>
}

/** A description must fit in one message. */
const MAX_CATEGORY_CHARACTERS = 2 ** 17
const MAX_CATEGORY_LENGTH = 256

export class Table {
  /** Wide enough for a NaN beside each unit that is sent. */
  readonly #input = node({ kind: 'input', shape: [2 * MAX_SLOTS] })
  readonly #columns: ColumnUnits[] = []
  readonly #owners: ColumnUnits[] = []
  readonly #texts = new Map<string, number>()

  /** By the bias and the weights of the cell that each gives. */
  readonly #scalings = new Map<string | undefined, Scaling>()

  readonly algebra = new CellAlgebra()

  constructor(private readonly bounds: Bounds = { min: [0], max: [1] }) {}

  /** As it is for a network that is no pipeline. */
  get isEmpty(): boolean {
    return this.#columns.length === 0
  }

  /** The next column, as the file's input holds it. */
  column(kind: ColumnKind): Cell {
    const number = this.#owners.length
    const owner: ColumnUnits = { kind, number, nan: number + 1, categories: new Map(), isStrict: false }
    this.#columns.push(owner)
    const units = [this.#allot(owner), this.#allot(owner)].map((unit) => unitOf(this.#input, unit))
    return this.algebra.dot(units, [1, Number(kind === 'real')])
  }

  numberOf(text: string): number {
    if (!this.#texts.has(text)) this.#texts.set(text, this.#texts.size)
    return this.#texts.get(text) as number
  }

  /** Whether the cell takes only the values that a column's categories give it. */
  isCategorical(cell: Cell): boolean {
    return this.#casesOf(cell)?.slope === 0
  }

  /** Whether the cell is a column as it came, but for categories that were given another value. */
  isRaw(cell: Cell): boolean {
    const cases = this.#casesOf(cell)
    return cases?.slope === 1 && cases.bias === 0
  }

  /** The cell after a `Scaler`. A tree that splits on it can ask how it was rounded. */
  scale(scaling: Scaling): Cell {
    const { cell, offset, scale } = scaling
    const result = scaled(shifted(cell, -offset), scale)
    if (this.isRaw(cell)) this.#scalings.set(this.#nameOf(result), scaling)
    return result
  }

  scalingOf(cell: Cell): Scaling | undefined {
    return this.#scalings.get(this.#nameOf(cell))
  }

  takesNaN(cell: Cell): boolean {
    const cases = this.#casesOf(cell)
    return Boolean(cases?.weights.get(cases.owner.nan))
  }

  /** Gives each of these values an indicator in the cell's column. Under `isStrict`, it takes no other. */
  tellApart(cell: Cell, values: readonly number[], isStrict = false): void {
    if (!isSum(cell) || this.isCategorical(cell)) return
    if (!this.isRaw(cell))
      throw new Error('it looks up a value that is computed. Encode the column as it comes')
    const { owner } = this.#casesOf(cell) as Cases
    owner.isStrict ||= isStrict
    for (const value of values) {
      if (Number.isNaN(value)) owner.missing ??= this.#allot(owner)
      else if (!owner.categories.has(value)) owner.categories.set(value, this.#allot(owner))
    }
  }

  /**
   * A function of cells that all depend on the same column, worked out for each of its indicators. `otherwise` is its
   * value where none is set.
   */
  byCases(cells: readonly Cell[], apply: (...values: number[]) => number, otherwise: Cell): Cell {
    const owners = new Set([...cells, otherwise].filter(isSum).map((cell) => this.#casesOf(cell)?.owner))
    const [owner] = owners
    if (owners.size === 0) return apply(...(cells as number[]))
    if (owners.size > 1 || !owner)
      throw new Error('it mixes columns, where Veil can look up only one at a time')
    const cases = [...owner.categories, ...(owner.missing === undefined ? [] : [[Number.NaN, owner.missing]])]
    const changes = cases.map(([value, unit]) => {
      const change =
        apply(...cells.map((cell) => this.#valueOf(cell, value, unit))) -
        this.#valueOf(otherwise, value, unit)
      // A missing number that stays so is still marked by its NaN.
      return Number.isNaN(change) ? 0 : change
    })
    const indicators = cases.map(([, unit]) => unitOf(this.#input, unit))
    return this.algebra.dot([otherwise, ...indicators], [1, ...changes])
  }

  /** The value of a categorical cell where no indicator is set. */
  otherValue(cell: Cell): number {
    return isSum(cell) ? cell.bias : cell
  }

  /** The furthest that a cell of one column gets from 0, over that column's range. */
  magnitudeOf(cell: Cell): number | undefined {
    const cases = this.#casesOf(cell)
    if (!cases) return undefined
    const feature = this.#columns.indexOf(cases.owner)
    const ends = [this.bounds.min, this.bounds.max].map((bounds) => forFeature(bounds, feature))
    return Math.max(...ends.map((end) => Math.abs(cases.slope * end + cases.bias)))
  }

  /** The cell, with this value where it would be NaN. One that mixes columns is left as it is. */
  imputed(cell: Cell, value: number): Cell {
    const cases = this.#casesOf(cell)
    const spoilt = cases?.weights.get(cases.owner.nan)
    if (!cases || !spoilt) return cell
    const { owner, bias, weights } = cases
    owner.missing ??= this.#allot(owner)
    const units = [owner.nan, owner.missing].map((unit) => unitOf(this.#input, unit))
    return this.algebra.dot([cell, ...units], [1, -spoilt, value - bias - (weights.get(owner.missing) ?? 0)])
  }

  /** The network over rows as `encodeRow` lays them out, and the columns that say how. */
  finish(network: Graph): { network: Graph; columns: Column[] } {
    const read = new Set<number>()
    for (const matrix of this.#readersIn(network)) forEachWeight(matrix, (_, unit) => read.add(unit))
    const texts = [...this.#texts.keys()]
    const order = this.#columns.map(({ number }) => number)
    const columns = this.#columns.map((owner): Column => {
      const { kind, categories, missing, isStrict } = owner
      if (kind === 'text' && read.has(owner.number))
        throw new Error('it computes with a text column that it has not encoded')
      const takesMissing = missing !== undefined && !read.has(owner.nan)
      order.push(...categories.values(), ...(takesMissing ? [missing] : []))
      return {
        isText: kind === 'text',
        categories: Array.from(categories.keys(), (value) =>
          kind === 'text' ? texts[value] : String(value),
        ),
        takesOthers: !isStrict,
        takesMissing,
        isIgnored: false,
        step: 0,
      }
    })
    checkSize(order.length, columns)
    return { network: this.#reordered(network, order), columns }
  }

  #allot(owner: ColumnUnits): number {
    if (this.#owners.length === this.#input.width) checkSize(MAX_SLOTS + 1, [])
    return this.#owners.push(owner) - 1
  }

  #nameOf(cell: Cell): string | undefined {
    const cases = this.#casesOf(cell)
    return cases && [cases.bias, ...cases.weights].join()
  }

  #casesOf(cell: Cell): Cases | undefined {
    if (!isSum(cell) || cell.terms.some(({ source }) => source !== this.#input)) return undefined
    const [{ first, offsets, weights: values, gain }] = cell.terms
    const weights = new Map(Array.from(offsets, (offset, at) => [first + offset, gain * values[at]]))
    const owner = this.#owners[first + offsets[0]]
    if ([...weights.keys()].some((unit) => this.#owners[unit] !== owner)) return undefined
    return { owner, slope: weights.get(owner.number) ?? 0, bias: cell.bias, weights }
  }

  /** Where the column has this value, whose indicator is `unit`. */
  #valueOf(cell: Cell, value: number, unit: number): number {
    if (!isSum(cell)) return cell
    const { owner, slope, bias, weights } = this.#casesOf(cell) as Cases
    const isMissing = Number.isNaN(value)
    if (isMissing && weights.get(owner.nan)) return Number.NaN
    return (isMissing ? 0 : slope * value) + bias + (weights.get(unit) ?? 0)
  }

  #readersIn(network: Graph): Matrix[] {
    return nodesOf(network).flatMap((each) =>
      each.kind === 'linear' ? each.map.matrices.filter((_, at) => each.operands[at] === this.#input) : [],
    )
  }

  #reordered(network: Graph, order: readonly number[]): Graph {
    const copies = new Map<Node, Node>([[this.#input, node({ kind: 'input', shape: [order.length] })]])
    for (const each of nodesOf(network).filter((other) => other !== this.#input)) {
      const operands = each.operands.map((operand) => copies.get(operand) as Node)
      const moved = (matrix: Matrix, at: number): Matrix =>
        each.operands[at] === this.#input ? movedColumns(matrix, order) : matrix
      copies.set(
        each,
        each.kind === 'linear'
          ? linear(operands, { matrices: each.map.matrices.map(moved), bias: each.map.bias })
          : withOperands(each, operands),
      )
    }
    return copies.get(network) as Graph
  }
}

function checkSize(width: number, columns: readonly Column[]): void {
  const names = columns.flatMap(({ categories }) => categories)
  if (width > MAX_SLOTS)
    throw new Error(
      `its columns and categories come to more than the ${MAX_SLOTS} values of a ciphertext. Merge rare categories`,
    )
  if (
    names.some(({ length }) => length > MAX_CATEGORY_LENGTH) ||
    names.join('').length > MAX_CATEGORY_CHARACTERS
  )
    throw new Error(
      `a category has more than ${MAX_CATEGORY_LENGTH} characters, or all have more than ${MAX_CATEGORY_CHARACTERS}`,
    )
}
