// One cell as its column's value. Errors and warnings never quote it.

import { isMissingUnclear, OTHER, valueOfText } from '../../../common/models/columns.js'
import type { Column } from '../../../common/models/description.js'
import { ENCODING_HINT, UNDECODED } from './columns.js'
import { MISSING } from './header.js'
import { positionsOf } from './names.js'
import { type Cell, type DecimalMark, readNumber } from './numbers.js'
import { SPREADSHEET_ERROR, UNCALCULATED } from './unusable-cells.js'

/** A cell's value or fault. A warning or fault is the end of a sentence that starts with the column's name. */
export type CellReading = { readonly value: number; readonly warning?: string } | { readonly fault: string }

/**
 * Reads one cell. It is undefined if its row ends early, which is a fault and not a missing value, since the file may
 * be cut short.
 */
export function readCell(cell: Cell | undefined, column: Column, mark: DecimalMark | undefined): CellReading {
  if (column.isIgnored) return { value: 0 }
  if (cell === undefined) return { fault: 'is empty.' }
  const text = `${cell}`
  if (text.includes(UNDECODED)) return { fault: `is not UTF-8. ${ENCODING_HINT}` }
  if (text === UNCALCULATED)
    return {
      fault: 'is a formula with no stored value. Open the workbook in a spreadsheet program, and save it.',
    }
  if (SPREADSHEET_ERROR.test(text) && !column.categories.includes(text))
    return { fault: "holds a spreadsheet's error, and not a value." }
  if (column.isText) return readCategory(text, column)
  const value = readNumber(cell, mark)
  if (typeof value === 'number') return { value }
  if (column.takesMissing && MISSING.test(text)) return { value: Number.NaN }
  if (MISSING.test(text))
    return { fault: `is ${text ? 'missing' : 'empty'}, and the model takes no missing value there.` }
  if (!value) return { fault: 'is not a number.' }
  return {
    fault:
      'has a number like 1,234 or 1.234, and nothing shows whether its mark is for decimals or thousands. ' +
      'Give --decimal point or --decimal comma.',
  }
}

/** Categories match as names do, whatever their letter case. */
function readCategory(text: string, column: Column): CellReading {
  const matches = positionsOf(text, column.categories)
  if (matches.length === 1) return { value: matches[0] }
  if (matches.length > 1)
    return { fault: 'could be several of its categories, which differ only in case or spacing.' }
  const isMissing = MISSING.test(text)
  if (isMissing && isMissingUnclear(column))
    return {
      fault:
        'is missing, and the model does not say whether that is its category "None". If it is, write None.',
    }
  const value = isMissing ? valueOfText(column, null) : OTHER
  if (value !== OTHER || !column.takesOthers || column.categories.length === 0) return { value }
  return {
    value,
    warning: `${isMissing ? 'is missing' : 'has an unknown category'}, and counts as none of the model's.`,
  }
}
