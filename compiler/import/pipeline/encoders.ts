// The operators of `ai.onnx.ml` that prepare a table's columns, and the standard ones that converters use on text.

import { forFeature } from '../../../common/models/description.js'
import { DataType } from '../../../common/onnx/protobuf.js'
import type { Call, Operators } from '../operators/call.js'
import { Pointwise } from '../pointwise.js'
import { broadcast, concatenate, take } from '../rearrange.js'
import { broadcastShape, isConstant, numbersOf, reshape, sizeOf, type Tensor } from '../tensor.js'
import { type Cell, isSum, scaled, shifted, tensorOf } from './cell-expressions.js'
import { indicatorOf } from './splits.js'

function mapCells(call: Call, apply: (cell: Cell, column: number) => Cell): Tensor {
  const x = call.input(0)
  const width = x.shape.at(-1) ?? 1
  const cells = call.table.algebra.cellsOf(x).map((cell, position) => apply(cell, position % width))
  return tensorOf(cells, x.shape)
}

/**
 * Maps a cell through a table of entries. `fallback` is for a value that is not a key; without `takesOthers`, a client
 * refuses such a value.
 */
function lookUp(
  { table }: Call,
  cell: Cell,
  entries: ReadonlyMap<number, number>,
  fallback: number,
  takesOthers = true,
): Cell {
  table.tellApart(cell, [...entries.keys()], !takesOthers)
  const apply = (key: number): number => entries.get(key) ?? fallback
  return table.byCases([cell], apply, table.isRaw(cell) ? fallback : apply(table.otherValue(cell)))
}

function oneHot(call: Call): Tensor {
  const x = call.input(0)
  const categories = call.values('cats_strings', 'cats_int64s') ?? []
  const takesOthers = Boolean(call.int('zeros', 1))
  const cells = call.table.algebra.cellsOf(x).flatMap((cell) => {
    call.table.tellApart(cell, categories)
    return categories.map((category) => lookUp(call, cell, new Map([[category, 1]]), 0, takesOthers))
  })
  return tensorOf(cells, [...x.shape, categories.length])
}

/**
 * Maps each cell from keys to values. A converter leaves the default out where scikit-learn raises an error, so such a
 * value is refused here too.
 */
function mapped(call: Call, keys: readonly number[], values: readonly number[]): Tensor {
  const [fallback] = call.values('default_tensor', 'default_int64', 'default_float', 'default_string') ?? []
  const entries = new Map(keys.map((key, position) => [key, values[position]]))
  // NaN stands for an unknown category in some encoders, and no linear map can hold it.
  const takesOthers = Number.isFinite(fallback)
  return mapCells(call, (cell) => lookUp(call, cell, entries, takesOthers ? fallback : -1, takesOthers))
}

function labelEncoder(call: Call): Tensor {
  const classes = call.values('classes_strings')
  if (classes) return mapped(call, classes, [...classes.keys()])
  const [keys, values] = ['keys', 'values'].map(
    (side) =>
      call.values(...['tensor', 'strings', 'int64s', 'floats'].map((type) => `${side}_${type}`)) ?? [],
  )
  return mapped(call, keys, values)
}

function categoryMapper(call: Call): Tensor {
  const [texts = [], numbers = []] = [call.values('cats_strings'), call.values('cats_int64s')]
  return call.attribute('default_int64') ? mapped(call, texts, numbers) : mapped(call, numbers, texts)
}

function imputer(call: Call): Tensor {
  const { table } = call
  const values = call.values('imputed_value_floats', 'imputed_value_int64s') ?? []
  const [replaced = 0] =
    call.values(call.attribute('imputed_value_floats') ? 'replaced_value_float' : 'replaced_value_int64') ??
    []
  return mapCells(call, (cell, column) => {
    const value = values[values.length > 1 ? column : 0]
    if (Number.isNaN(replaced)) return table.imputed(cell, value)
    table.tellApart(cell, [replaced])
    return table.byCases([cell], (own) => (own === replaced ? value : own), cell)
  })
}

function scaler(call: Call): Tensor {
  const [offsets = [0], scales = [1]] = [call.values('offset'), call.values('scale')]
  return mapCells(call, (cell, column) =>
    call.table.scale({ cell, offset: forFeature(offsets, column), scale: forFeature(scales, column) }),
  )
}

const asRow = (x: Tensor): Tensor => reshape(x, [1, sizeOf(x.shape)])

function extractor(call: Call): Tensor {
  const x = call.input(0).shape.length > 1 ? call.input(0) : asRow(call.input(0))
  const index = call.input(1)
  if (isConstant(index) || !isConstant(x)) return take(x, x.shape.length - 1, numbersOf(index, 'index'))
  // As `CategoricalNB` looks up each class's likelihood, and fails on a category that its table lacks.
  const [values, width] = [numbersOf(x, 'table'), x.shape[x.shape.length - 1]]
  const keys = call.table.algebra.cellsOf(index)
  const cells = Array.from({ length: values.length / width }, (_, row) => {
    const entries = new Map(values.slice(row * width, (row + 1) * width).entries())
    return keys.map((key) => lookUp(call, key, entries, 0, false))
  })
  return tensorOf(cells.flat(), [...x.shape.slice(0, -1), keys.length])
}

export const ENCODERS: Operators = {
  ArrayFeatureExtractor: extractor,
  CategoryMapper: categoryMapper,
  FeatureVectorizer: (call) => concatenate(call.allInputs().map(asRow), 1),
  Imputer: imputer,
  LabelEncoder: labelEncoder,
  OneHotEncoder: oneHot,
  Scaler: scaler,
}

type CellRule = (call: Call, cells: Cell[]) => Cell | undefined

const ofCategory = (call: Call, cell: Cell, apply: (value: number) => number): Cell | undefined =>
  call.table.isCategorical(cell)
    ? call.table.byCases([cell], apply, apply(call.table.otherValue(cell)))
    : undefined

/** The rule that compares a column with a constant: this test, or its opposite. */
const comparison =
  (test: 'atLeast' | 'atMost', isOpposite: boolean): CellRule =>
  ({ table }, [cell, bound]) => {
    const holds = isSum(cell) && !isSum(bound) ? indicatorOf(table, cell, test, bound) : undefined
    return isOpposite && holds !== undefined ? shifted(scaled(holds, -1), 1) : holds
  }

const COMPARISONS: Record<string, CellRule> = {
  Greater: comparison('atMost', true),
  GreaterOrEqual: comparison('atLeast', false),
  Less: comparison('atLeast', true),
  LessOrEqual: comparison('atMost', false),
}

/** Whether a tensor has only affine steps pending, as after a scaler of doubles. */
const isAffine = (tensor: Tensor): boolean =>
  !(tensor instanceof Pointwise) || (tensor.isAffine && tensor.variables.every(isAffine))

const CELL_RULES: Record<string, CellRule | undefined> = {
  ...COMPARISONS,
  Cast(call, [cell]) {
    const to = call.int('to', 0)
    if (to === DataType.bool) return ofCategory(call, cell, (value) => Number(value !== 0))
    if (to !== DataType.int32 && to !== DataType.int64) return undefined
    // A cast of a raw column comes before an encoder, which knows only whole numbers, so it changes nothing.
    return call.table.isRaw(cell) ? cell : ofCategory(call, cell, Math.trunc)
  },
  Equal: (call, [cell, key]) =>
    !isSum(key) && (call.table.isRaw(cell) || call.table.isCategorical(cell))
      ? lookUp(call, cell, new Map([[key, 1]]), 0)
      : undefined,
  Not: (call, [cell]) => ofCategory(call, cell, (value) => Number(!value)),
  Where({ table }, cells) {
    if (!table.isCategorical(cells[0])) return undefined
    return table.byCases(
      cells,
      (condition, a, b) => (condition ? a : b),
      cells[table.otherValue(cells[0]) ? 1 : 2],
    )
  },
}

/** Computes a standard operator exactly if it is on categories, or compares a column. Otherwise gives undefined. */
export function onCategories(call: Call): Tensor | undefined {
  const rule = Object.hasOwn(CELL_RULES, call.node.opType) && CELL_RULES[call.node.opType]
  // Reading an activation's cells would make its node before all its steps are known.
  const isReadable = (tensor: Tensor): boolean =>
    call.node.opType in COMPARISONS ? isAffine(tensor) : !(tensor instanceof Pointwise)
  if (!rule || call.table.isEmpty || !call.allInputs().every(isReadable)) return undefined
  const operands = call.allInputs()
  const shape = operands.map((each) => each.shape).reduce(broadcastShape)
  const columns = operands.map((each) => call.table.algebra.cellsOf(broadcast(each, shape)))
  const cells = columns[0].map((_, at) =>
    rule(
      call,
      columns.map((own) => own[at]),
    ),
  )
  return cells.includes(undefined) ? undefined : tensorOf(cells as Cell[], shape)
}
