// From a row of a table to what is encrypted. A row has one number for each feature: text is its category's position,
// and a missing number is NaN. Encoded, it has those numbers and then, column by column, an indicator for each category,
// one for a missing number, and the column's transforms. What the model makes of an indicator, such as an imputed
// median, stays on the server.

import { type Column, featureCount, forFeature, type InputDescription } from './description.js'
import { transformed } from './transforms.js'

/** The value that a row holds for a text that is none of its column's categories. */
export const OTHER = -1
/** From here on, 32-bit floats skip whole numbers. */
export const FLOAT32_INTEGERS = 2 ** 24
/** How converters spell the category of cells that were empty in training. "None" may be a real one. */
const MISSING_CATEGORIES = ['nan', '']

/** One row of a table. It is a Float64Array only if the model has an exact column. */
export type Row = Float32Array | Float64Array

const PLAIN_COLUMN: Column = {
  isText: false,
  categories: [],
  takesOthers: true,
  takesMissing: false,
  isIgnored: false,
  step: 0,
}

export function columnOf({ columns }: Pick<InputDescription, 'columns'>, feature: number): Column {
  return columns?.[feature] ?? PLAIN_COLUMN
}

export function hasCategories({ categories }: Column): boolean {
  return categories.length > 0
}

/** How many values of an encoded row the column has, besides its number. */
export function extraWidth({ categories, takesMissing, transforms = [] }: Column): number {
  return categories.length + Number(takesMissing) + transforms.length
}

export function encodedWidth({ shape, columns = [] }: Pick<InputDescription, 'shape' | 'columns'>): number {
  return columns.reduce((width, column) => width + extraWidth(column), featureCount(shape))
}

/** A copy of the values, rounded to 32 bits in every column that is not exact. */
export function toRow({ columns }: Pick<InputDescription, 'columns'>, values: ArrayLike<number>): Row {
  if (!columns?.some(({ isExact }) => isExact)) return new Float32Array(values)
  return Float64Array.from(values, (value, feature) =>
    columns[feature]?.isExact ? value : Math.fround(value),
  )
}

export function inFloat32(row: Row): Float32Array {
  return row instanceof Float32Array ? row : new Float32Array(row)
}

/**
 * A text cell's value in a row: its category's position, or `OTHER`. Null is a missing cell, which is `OTHER` unless it
 * has a category of its own, as in scikit-learn.
 */
export function valueOfText({ categories }: Column, text: string | null): number {
  return categories.indexOf(text ?? MISSING_CATEGORIES.find((name) => categories.includes(name)) ?? '')
}

/**
 * Whether a missing cell is ambiguous: it has no category of its own, but there is a "None", which is also how
 * converters write Python's None.
 */
export function isMissingUnclear(column: Column): boolean {
  return valueOfText(column, null) === OTHER && column.categories.includes('None')
}

/** The position of a value among its column's categories, or `OTHER`. */
export function categoryOf({ isText, isExact, categories }: Column, value: number): number {
  if (isText) return categories[value] === undefined ? OTHER : value
  const rounded = isExact ? Number : Math.fround
  return categories.findIndex((category) => rounded(Number(category)) === rounded(value))
}

export function encodeRow(input: Pick<InputDescription, 'shape' | 'columns'>, row: Row): Float32Array {
  if (!input.columns) return inFloat32(row)
  const encoded = new Float32Array(encodedWidth(input))
  let end = row.length
  for (const [feature, column] of input.columns.entries()) {
    const { categories, isIgnored, transforms = [] } = column
    const [first, value] = [end, row[feature]]
    end += extraWidth(column)
    if (isIgnored) continue
    if (Number.isNaN(value)) {
      encoded[first + categories.length] = 1
      continue
    }
    encoded[feature] = value
    const category = categoryOf(column, value)
    if (category !== OTHER) encoded[first + category] = 1
    encoded.set(
      transforms.map((transform) => transformed(transform, encoded[feature])),
      end - transforms.length,
    )
  }
  return encoded
}

/** The range of an encoded row: one bound for all its values, or one for each. */
export function encodedBounds(input: InputDescription): Pick<InputDescription, 'min' | 'max'> {
  const { columns, min, max } = input
  if (!columns) return { min, max }
  const [numbers, extras]: number[][][] = [[], []]
  for (const [feature, { categories, takesMissing, isIgnored, transforms = [] }] of columns.entries()) {
    const ends = [forFeature(min, feature), forFeature(max, feature)]
    const absent = takesMissing || isIgnored ? [0] : []
    numbers.push([...ends, ...absent])
    extras.push(
      ...new Array<number[]>(categories.length + Number(takesMissing)).fill([0, 1]),
      ...transforms.map((transform) => [
        ...ends.map((end) => transformed(transform, Math.fround(end))),
        ...absent,
      ]),
    )
  }
  const extremes = [...numbers, ...extras]
  return { min: extremes.map((each) => Math.min(...each)), max: extremes.map((each) => Math.max(...each)) }
}
