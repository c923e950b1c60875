// Numbers as spreadsheets write them: with a decimal point or comma, and perhaps in groups of three digits.

/** Trimmed text, or a number that a workbook or JSON holds as one. */
export type Cell = string | number
export type DecimalMark = '.' | ','

export const MARKS = { point: '.', comma: ',', unknown: undefined } as const

const FORMS = {
  '.': /^[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([,'’\s]\d{3})+)(\.\d*)?(e[+-]?\d+)?$/i,
  ',': /^[+-]?(?=,?\d)(\d*|[1-9]\d{0,2}([.'’\s]\d{3})+)(,\d*)?(e[+-]?\d+)?$/i,
}
const GROUPING = { '.': /[,'’\s]/g, ',': /[.'’\s]/g }
const WHOLE = /^-?\d+$/

function readWith(mark: DecimalMark, cell: string): number | undefined {
  const text = cell.replace('−', '-')
  return FORMS[mark].test(text) ? Number(text.replace(GROUPING[mark], '').replace(',', '.')) : undefined
}

/** Reads a cell as a number. `mark` decides only one that could be read both ways, such as 1,234. */
export function readNumber(cell: Cell, mark?: DecimalMark): number | 'ambiguous' | undefined {
  if (typeof cell === 'number') return cell
  if (WHOLE.test(cell)) return Number(cell)
  if (/^(true|false)$/i.test(cell)) return Number(cell.length === 'true'.length)
  const [point, comma] = [readWith('.', cell), readWith(',', cell)]
  if (point === undefined || comma === undefined || point === comma) return point ?? comma
  return mark ? { '.': point, ',': comma }[mark] : 'ambiguous'
}

/** The marks that these cells show to be in use, by numbers that can be read only one way. */
export function decimalMarksIn(cells: readonly Cell[]): DecimalMark[] {
  const marked = cells.filter((cell) => typeof cell === 'string').filter((cell) => /[.,]/.test(cell))
  const settled = marked.filter((cell) => typeof readNumber(cell) === 'number')
  return (['.', ','] as const).filter((mark) => settled.some((cell) => readWith(mark, cell) !== undefined))
}

export function isNumber(cell: Cell | undefined): boolean {
  return cell !== undefined && readNumber(cell) !== undefined
}

export function cellOf(value: unknown): Cell {
  if (typeof value === 'number') return value
  // As text it is a number or a category, whichever its column takes.
  if (typeof value === 'boolean') return `${value}`
  if (typeof value === 'string') return value.trim()
  if (value instanceof Date) return value.toISOString()
  // Keeps a list such as [1] from being read as the number 1.
  return value === null || value === undefined ? '' : Object.prototype.toString.call(value)
}
