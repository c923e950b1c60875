// Finds a table's header among its first rows.

import type { InputDescription } from '../../../common/models/description.js'
import type { ReadOptions } from '../sample.js'
import { LABEL_COLUMN } from './columns.js'
import { columnKeys, nameKey } from './names.js'
import { type Cell, isNumber } from './numbers.js'

/** The header must lie in the first rows, and they decide the delimiter and the decimal mark. */
export const SURVEYED_ROWS = 200
/** How NumPy, pandas, R and databases write a missing value. */
export const MISSING = /^(|#?n\/?a|nan|null|<na>|\?)$/i

export interface TableRow {
  /** The line on which it starts, from 1. */
  readonly line: number
  readonly cells: readonly Cell[]
}

export interface Survey {
  /** The names of the columns, if a row gives them. */
  readonly header?: TableRow
  readonly body: readonly TableRow[]
  /** How well the rows suit the model: expected names in the header, and numbers in the fullest row. */
  readonly named: number
  readonly numbers: number
}

/** Finds the header among a table's first rows, which must not include empty ones. */
export function survey(rows: readonly TableRow[], input: InputDescription, options: ReadOptions): Survey {
  const wanted = new Set([...(input.features ?? []), LABEL_COLUMN].map(nameKey))
  const namesIn = rows.map(
    ({ cells }) => cells.filter((cell) => columnKeys(`${cell}`).some((key) => wanted.has(key))).length,
  )
  const numbersIn = rows.map(({ cells }) => cells.filter(isNumber).length)
  const [named, numbers] = [Math.max(0, ...namesIn), Math.max(0, ...numbersIn)]
  if (options.header === false) return { body: rows, named: 0, numbers }
  if (named > 0) {
    const index = namesIn.indexOf(named)
    return { header: rows[index], body: rows.slice(index + 1), named, numbers }
  }

  // A row with gaps is bad data, and must not be passed over as a title.
  const isData = ({ cells }: TableRow, index: number): boolean =>
    cells[0] !== '#' &&
    (numbersIn[index] > numbers / 2 ||
      (cells.length >= numbers && cells.every((cell) => isNumber(cell) || MISSING.test(`${cell}`))))
  const first = Math.max(0, rows.findIndex(isData))
  const above: TableRow | undefined = rows[first - 1]
  const isHeader = above && above.cells.filter((cell) => cell !== '').length > numbers / 2
  return { header: isHeader ? above : undefined, body: rows.slice(first), named, numbers }
}

export function isFilled({ cells }: TableRow): boolean {
  return cells.some((cell) => cell !== '')
}
