// A workbook's cells that have no value: errors, and formulas that were never calculated. The parser gives both as empty,
// which a model may impute, so they are rewritten as text that no column takes.

/** Google Sheets' word for any error. Excel's own `#N/A` would be read as a missing value. */
const ERROR = '#ERROR!'
export const UNCALCULATED = '#UNCALCULATED!'
/** Errors as spreadsheets show them, and save them in CSV. */
export const SPREADSHEET_ERROR = /^#(ERROR!|DIV\/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)$/

const BEFORE_CELL = /(?=<(?:\w+:)?c[\s>])/
const CELL_START = /^<((?:\w+:)?)c(\s[^<>]*)?(?<!\/)>/
const TYPE = /\st=["'](\w+)["']/
const FORMULA = /<(?:\w+:)?f[\s>/]/
const VALUE = /<(?:\w+:)?v(?:\s[^<>]*)?(?:\/>|>([^<]*))/

/** Whether the program that wrote the workbook left its formulas to the next one that opens it. */
export function awaitsCalculation(workbookXml: string): boolean {
  return /\sfullCalcOnLoad=["'](1|true)["']/.test(workbookXml)
}

/**
 * Rewrites a sheet's unusable cells. If the workbook awaits calculation, a formula's 0 is only XlsxWriter's
 * placeholder.
 */
export function markUnusableCells(sheetXml: string, isAwaiting: boolean): string {
  return sheetXml
    .split(BEFORE_CELL)
    .map((piece) => {
      const [start, prefix, attributes = ''] = CELL_START.exec(piece) ?? []
      const end = piece.indexOf(`</${prefix}c>`)
      if (!start || end < 0) return piece
      const mark = markOf(TYPE.exec(attributes)?.[1], piece.slice(start.length, end), isAwaiting)
      if (!mark) return piece
      return `<${prefix}c${attributes.replace(TYPE, '')} t="str"><${prefix}v>${mark}</${prefix}v>${piece.slice(end)}`
    })
    .join('')
}

function markOf(type: string | undefined, content: string, isAwaiting: boolean): string | undefined {
  if (type === 'e') return ERROR
  if (type === 'inlineStr' || !FORMULA.test(content)) return undefined
  const [element, value = ''] = VALUE.exec(content) ?? []
  // A formula such as IF(A1, "", 5) may give empty text, and that is an empty cell.
  const isStored = type === 'str' ? element !== undefined : value !== '' && !(isAwaiting && value === '0')
  return isStored ? undefined : UNCALCULATED
}
