// From a row of a table to what is encrypted. A row has one number for each feature: text is its category's position,
// and a missing number is NaN. Encoded, it has those numbers and then, column by column, an indicator for each category
// and one for a missing number. What the model makes of an indicator, such as an imputed median, stays on the server.

import { type Column, featureCount, forFeature, type InputDescription } from './description.js'

/** In a row, text that is none of its column's categories. */
export const OTHER = -1
/** How converters spell the category of cells that were empty in training. */
const MISSING_CATEGORIES = ['', 'nan', 'None']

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

export function indicatorCount({ categories, takesMissing }: Column): number {
  return categories.length + Number(takesMissing)
}

export function encodedWidth({ shape, columns = [] }: Pick<InputDescription, 'shape' | 'columns'>): number {
  return columns.reduce((width, column) => width + indicatorCount(column), featureCount(shape))
}

/** Null is a missing cell. Where that has no category of its own it is another value, as in scikit-learn. */
export function valueOfText({ categories }: Column, text: string | null): number {
  return text === null
    ? categories.findIndex((category) => MISSING_CATEGORIES.includes(category))
    : categories.indexOf(text)
}

/** The position of a value among its column's categories, or `OTHER`. */
export function categoryOf({ isText, categories }: Column, value: number): number {
  if (isText) return categories[value] === undefined ? OTHER : value
  return categories.findIndex((category) => Math.fround(Number(category)) === Math.fround(value))
}

export function encodeRow(
  input: Pick<InputDescription, 'shape' | 'columns'>,
  row: Float32Array,
): Float32Array {
  if (!input.columns) return row
  const encoded = new Float32Array(encodedWidth(input))
  let first = row.length
  for (const [feature, column] of input.columns.entries()) {
    const value = row[feature]
    const isMissing = Number.isNaN(value)
    const indicator = isMissing ? column.categories.length : categoryOf(column, value)
    if (!column.isIgnored) {
      encoded[feature] = isMissing ? 0 : value
      if (indicator !== OTHER) encoded[first + indicator] = 1
    }
    first += indicatorCount(column)
  }
  return encoded
}

/** Of an encoded row: one bound for all its values, or one for each. */
export function encodedBounds(input: InputDescription): Pick<InputDescription, 'min' | 'max'> {
  const { columns, min, max } = input
  if (!columns) return { min, max }
  const widened = (
    bounds: readonly number[],
    extreme: (a: number, b: number) => number,
    indicator: number,
  ) => [
    ...columns.map(({ takesMissing, isIgnored }, feature) =>
      takesMissing || isIgnored ? extreme(0, forFeature(bounds, feature)) : forFeature(bounds, feature),
    ),
    ...new Array<number>(encodedWidth(input) - columns.length).fill(indicator),
  ]
  return { min: widened(min, Math.min, 0), max: widened(max, Math.max, 1) }
}
