// A pipeline's columns as expressions. Encoders and imputers are functions of one column, so each is affine in that
// column's indicators. The table allots a unit of the input to each indicator when it is first needed, and puts them in
// order once the whole graph is read.
//
// Each text gets a number when it is first met. NaN is one more unit, carried by every value that a missing number
// would spoil, and taken out by an imputer or a tree. A column whose NaN reaches a linear map accepts no missing cell.
//
// A bin's edge or a power transform is a unit too, which the client computes from the column's number.

import { dequal } from 'dequal'
import { FLOAT32_INTEGERS } from '../../../common/models/columns.js'
import {
  type Column,
  forFeature,
  type InputDescription,
  MAX_SLOTS,
  MAX_TRANSFORMS,
  type Transform,
} from '../../../common/models/description.js'
import { transformed } from '../../../common/models/transforms.js'
import { forEachWeight, type Matrix, movedColumns } from '../../../engine/math/matrix.js'
import { type Graph, linear, type Node, node, nodesOf, withOperands } from '../../graph/graph.js'
import { type Cell, CellAlgebra, isSum, scaled, shifted, unitOf } from './cell-expressions.js'

export type ColumnKind = 'text' | 'boolean' | 'integer' | 'float' | 'double'
export type Bounds = Pick<InputDescription, 'min' | 'max'>

/** (`cell` − `offset`) × `scale`, which the pipeline computes in 32-bit floats. */
export interface Scaling {
  readonly cell: Cell
  readonly offset: number
  readonly scale: number
}

interface ColumnUnits {
  readonly kind: ColumnKind
  /** The input's units for the column's number, its NaN, its missing indicator, and each category's indicator. */
  readonly number: number
  readonly nan: number
  missing?: number
  readonly categories: Map<number, number>
  /** The column's transforms, by their units. */
  readonly transforms: Map<number, Transform>
  /** A missing number reaches a step that has no rule for it, though no weight reads its NaN. */
  refusesMissing?: boolean
  /** Set if an encoder fails on a value that it does not know. */
  isStrict: boolean
}

/** A cell that depends on one column alone: `slope` × its number + `bias` + the weights of its other units. */
interface Cases {
  readonly owner: ColumnUnits
  readonly slope: number
  readonly bias: number
  readonly weights: ReadonlyMap<number, number>
}

/** The most characters in all category names, since a description must fit in one message. */
const MAX_CATEGORY_CHARACTERS = 2 ** 17
const MAX_CATEGORY_LENGTH = 256

export class Table {
  /** Wide enough for a NaN beside each unit that is sent. */
  readonly #input = node({ kind: 'input', shape: [2 * MAX_SLOTS] })
  readonly #columns: ColumnUnits[] = []
  readonly #owners: ColumnUnits[] = []
  readonly #texts = new Map<string, number>()

  /** The scalings so far, keyed by the bias and weights of the cell that each gives. */
  readonly #scalings = new Map<string | undefined, Scaling>()

  readonly algebra = new CellAlgebra()

  constructor(private readonly bounds: Bounds = { min: [0], max: [1] }) {}

  /** True for a network that is not a pipeline. */
  get isEmpty(): boolean {
    return this.#columns.length === 0
  }

  /** Adds the next column, and gives its cell as the file's input holds it. */
  column(kind: ColumnKind): Cell {
    const number = this.#owners.length
    const owner: ColumnUnits = {
      kind,
      number,
      nan: number + 1,
      categories: new Map(),
      transforms: new Map(),
      isStrict: false,
    }
    this.#columns.push(owner)
    const units = [this.#allot(owner), this.#allot(owner)].map((unit) => unitOf(this.#input, unit))
    const cell = this.algebra.dot(units, [1, Number(kind === 'float' || kind === 'double')])
    if (kind !== 'boolean') return cell
    this.tellApart(cell, [0, 1], true)
    return this.byCases([cell], (value) => value, 0)
  }

  numberOf(text: string): number {
    if (!this.#texts.has(text)) this.#texts.set(text, this.#texts.size)
    return this.#texts.get(text) as number
  }

  /** Whether the cell takes only the values that a column's categories or bins give it. */
  isCategorical(cell: Cell): boolean {
    const cases = this.#casesOf(cell)
    return cases?.slope === 0 && transformsIn(cases).every(([, { kind }]) => kind === 'threshold')
  }

  /** Whether the cell is a column's own number, except for categories that were given another value. */
  isRaw(cell: Cell): boolean {
    const cases = this.#casesOf(cell)
    return cases?.slope === 1 && cases.bias === 0 && transformsIn(cases).length === 0
  }

  /** Applies a `Scaler` to a cell, and remembers it, so that a tree's split can reproduce its rounding. */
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

  refuseMissing(cell: Cell): void {
    if (this.takesNaN(cell)) (this.#casesOf(cell) as Cases).owner.refusesMissing = true
  }

  /**
   * Gives each of these values an indicator in the cell's column. With `isStrict`, the column accepts no other value.
   */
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
   * Applies a function to cells that all depend on the same column, by working it out for each of that column's
   * indicators. `otherwise` is its value where none is set.
   */
  byCases(cells: readonly Cell[], apply: (...values: number[]) => number, otherwise: Cell): Cell {
    const owners = new Set([...cells, otherwise].filter(isSum).map((cell) => this.#casesOf(cell)?.owner))
    const [owner] = owners
    if (owners.size === 0) return apply(...(cells as number[]))
    if (owners.size > 1 || !owner)
      throw new Error('it mixes columns, where Veil can look up only one at a time')
    const usual = this.#byBins(cells, apply) ?? otherwise
    const cases = [...owner.categories, ...(owner.missing === undefined ? [] : [[Number.NaN, owner.missing]])]
    const changes = cases.map(([value, unit]) => {
      const change =
        apply(...cells.map((cell) => this.#valueOf(cell, value, unit))) - this.#valueOf(usual, value, unit)
      // A number that stays missing is still marked by its NaN.
      return Number.isNaN(change) ? 0 : change
    })
    const indicators = cases.map(([, unit]) => unitOf(this.#input, unit))
    return this.algebra.dot([usual, ...indicators], [1, ...changes])
  }

  /** A power transform of a column that is at most scaled. */
  power(cell: Cell, kind: 'box-cox' | 'yeo-johnson', lambda: number): Cell {
    const apply = (value: number): number => transformed({ kind, lambda, offset: 0, scale: 1 }, value)
    if (!isSum(cell) || this.isCategorical(cell))
      return this.byCases([cell], apply, apply(this.otherValue(cell)) || 0)
    const cases = this.#casesOf(cell)
    if (!cases || transformsIn(cases).length > 0)
      throw new Error(
        'it transforms a value that is computed. Transform each column as it comes, or once it is scaled',
      )
    const { slope, bias } = cases
    return this.byCases(
      [cell],
      apply,
      this.#transform(cases, { kind, lambda, offset: -bias / slope || 0, scale: slope }),
    )
  }

  /** A cell as a function of its column's number, where no indicator is set. Undefined unless that is monotone. */
  curveOf(cell: Cell): ((value: number) => number) | undefined {
    const cases = this.#casesOf(cell)
    if (!cases || transformsIn(cases).length + Number(cases.slope !== 0) !== 1) return undefined
    return (value) => this.#valueOf(cell, value)
  }

  /** 1 where the number of the cell's column is at least `at`, and 0 where it is less or missing. */
  threshold(cell: Cell, at: number): Cell {
    return this.#transform(this.#casesOf(cell) as Cases, { kind: 'threshold', at })
  }

  /** The value of a categorical cell where no indicator is set, in the first bin. */
  otherValue(cell: Cell): number {
    return isSum(cell) ? cell.bias : cell
  }

  /** The greatest magnitude that a cell of one column takes over that column's range. */
  magnitudeOf(cell: Cell): number | undefined {
    const cases = this.#casesOf(cell)
    if (!cases) return undefined
    const feature = this.#columns.indexOf(cases.owner)
    const ends = [this.bounds.min, this.bounds.max].map((bounds) => forFeature(bounds, feature))
    return Math.max(...ends.map((end) => Math.abs(this.#valueOf(cell, end))))
  }

  /** The cell with this value in place of NaN. One that mixes columns is left as it is. */
  imputed(cell: Cell, value: number): Cell {
    const cases = this.#casesOf(cell)
    const spoilt = cases?.weights.get(cases.owner.nan)
    if (!cases || !spoilt) return cell
    const { owner, bias, weights } = cases
    owner.missing ??= this.#allot(owner)
    const units = [owner.nan, owner.missing].map((unit) => unitOf(this.#input, unit))
    return this.algebra.dot([cell, ...units], [1, -spoilt, value - bias - (weights.get(owner.missing) ?? 0)])
  }

  /** Reorders the network's input as `encodeRow` lays out a row, and gives the columns that describe that. */
  finish(network: Graph): { network: Graph; columns: Column[] } {
    const read = new Set<number>()
    for (const matrix of this.#readersIn(network)) forEachWeight(matrix, (_, unit) => read.add(unit))
    const texts = [...this.#texts.keys()]
    const order = this.#columns.map(({ number }) => number)
    const columns = this.#columns.map((owner): Column => {
      const { kind, categories, missing, isStrict } = owner
      if (kind === 'text' && read.has(owner.number))
        throw new Error('it computes with a text column that it has not encoded')
      const takesMissing = missing !== undefined && !read.has(owner.nan) && !owner.refusesMissing
      const transforms = [...owner.transforms].filter(([unit]) => read.has(unit))
      order.push(
        ...categories.values(),
        ...(takesMissing ? [missing] : []),
        ...transforms.map(([unit]) => unit),
      )
      return {
        isText: kind === 'text',
        categories: Array.from(categories.keys(), (value) =>
          kind === 'text' ? texts[value] : String(value),
        ),
        takesOthers: !isStrict,
        takesMissing,
        isIgnored: false,
        step: 0,
        ...(hasLongCodes(owner) && { isExact: true }),
        ...(transforms.length > 0 && { transforms: transforms.map(([, transform]) => transform) }),
      }
    })
    checkSize(order.length, columns)
    return { network: this.#reordered(network, order), columns }
  }

  #allot(owner: ColumnUnits): number {
    if (this.#owners.length === this.#input.width) checkSize(MAX_SLOTS + 1, [])
    return this.#owners.push(owner) - 1
  }

  #transform({ owner, weights }: Cases, transform: Transform): Cell {
    owner.refusesMissing ||= Boolean(weights.get(owner.nan))
    const [unit] = [...owner.transforms].find(([, other]) => dequal(other, transform)) ?? [this.#allot(owner)]
    if (owner.transforms.set(unit, transform).size > MAX_TRANSFORMS)
      throw new Error(`it cuts a column into more than ${MAX_TRANSFORMS} bins. Use fewer`)
    return unitOf(this.#input, unit)
  }

  /** The function's value in the first bin, plus its jump at each edge. Undefined where the cells have no bins. */
  #byBins(cells: readonly Cell[], apply: (...values: number[]) => number): Cell | undefined {
    const edges = new Map(
      cells.flatMap((cell) => {
        const cases = this.#casesOf(cell)
        return (cases ? transformsIn(cases) : []).flatMap(([unit, each]) =>
          each.kind === 'threshold' ? [[unit, each.at] as const] : [],
        )
      }),
    )
    if (edges.size === 0) return undefined
    if (cells.some((cell) => isSum(cell) && !this.isCategorical(cell)))
      throw new Error("it chooses by a column's bin between values that are no constants")
    const rising = [...edges].sort(([, a], [, b]) => a - b)
    const values = [-Number.MAX_VALUE, ...rising.map(([, at]) => at)].map((at) =>
      apply(...cells.map((cell) => this.#valueOf(cell, at))),
    )
    const jumps = rising.map((_, bin) => values[bin + 1] - values[bin])
    return this.algebra.dot([values[0], ...rising.map(([unit]) => unitOf(this.#input, unit))], [1, ...jumps])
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

  /** The cell's value when its column has this value, whose indicator is `unit` if it has one. */
  #valueOf(cell: Cell, value: number, unit = -1): number {
    if (!isSum(cell)) return cell
    const cases = this.#casesOf(cell) as Cases
    const { owner, slope, bias, weights } = cases
    const weightOf = (each: number): number => weights.get(each) ?? 0
    if (Number.isNaN(value)) return weightOf(owner.nan) ? Number.NaN : bias + weightOf(unit)
    return transformsIn(cases).reduce(
      (total, [each, transform]) => total + weightOf(each) * transformed(transform, value),
      slope * value + bias + weightOf(unit),
    )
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

/** The transforms that the cell depends on, each with its unit. */
function transformsIn({ owner, weights }: Cases): [number, Transform][] {
  return [...owner.transforms].filter(([unit]) => weights.get(unit))
}

/**
 * Whether a column has integer categories that need 64 bits. In a float column, a code that a 32-bit float holds
 * exactly does not count, since training may have rounded to it.
 */
function hasLongCodes({ kind, categories }: ColumnUnits): boolean {
  const long = [...categories.keys()].filter(
    (code) => Number.isInteger(code) && Math.abs(code) >= FLOAT32_INTEGERS,
  )
  const codes = kind === 'float' ? long.filter((code) => Math.fround(code) !== code) : long
  if (codes.every(Number.isSafeInteger)) return codes.length > 0
  throw new Error('a column has integer categories of 2⁵³ or more. Train with that column as text')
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
