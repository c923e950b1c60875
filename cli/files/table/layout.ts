// How to read a table's rows, decided from the first of them.

import { refusal } from '../../../common/errors.js'
import { featureCount, type InputDescription } from '../../../common/models/description.js'
import { fitsShape } from '../../../common/models/shapes.js'
import type { ReadOptions } from '../sample.js'
import { type Columns, namedColumns, numberPositions } from './columns.js'
import type { Survey, TableRow } from './header.js'
import { listed } from './names.js'
import { type DecimalMark, decimalMarksIn, MARKS, readNumber } from './numbers.js'

/** A first row that counts 0, 1, 2, … for this many cells is taken for a header without a warning. */
const SURE_NUMBERED_HEADER = 10

export interface TableLayout extends Columns {
  readonly mark?: DecimalMark
  /** The last line before the data. */
  readonly headerLine: number
  readonly width: number
  /** Set when the rows together are one input, such as an image. */
  readonly height?: number
  /** What was assumed for the whole table. */
  readonly warnings: readonly string[]
}

/**
 * Decides the columns and the decimal mark. `usualMark` is the default for this kind of file, if the numbers do not
 * show one.
 */
export function findLayout(
  survey: Survey,
  input: InputDescription,
  options: ReadOptions,
  usualMark?: DecimalMark,
): TableLayout {
  const { header, body } = survey
  if (!header && body.length === 0) throw refusal('The file holds no rows.')
  const layout = header ? namedLayout(header, input, options) : unnamedLayout(body, input, options)
  if (options.decimal) return { ...layout, mark: MARKS[options.decimal] }

  const cells = body.flatMap((row) => numberPositions(layout, input).map((column) => row.cells[column] ?? ''))
  const marks = decimalMarksIn(cells)
  if (marks.length > 0) return { ...layout, mark: marks.length === 1 ? marks[0] : undefined }
  const assumesThousands =
    usualMark && cells.some((cell) => `${cell}`.includes(',') && readNumber(cell) === 'ambiguous')
  const warning =
    'Commas in numbers such as 1,234 are read as marking thousands. --decimal point or --decimal comma settles it.'
  return {
    ...layout,
    mark: usualMark,
    warnings: [...layout.warnings, ...(assumesThousands ? [warning] : [])],
  }
}

function namedLayout({ cells, line }: TableRow, input: InputDescription, options: ReadOptions): TableLayout {
  return {
    ...namedColumns(cells.map(String), input, options),
    headerLine: line,
    width: cells.length,
    warnings: [],
  }
}

function unnamedLayout(
  body: readonly TableRow[],
  input: InputDescription,
  options: ReadOptions,
): TableLayout {
  if (options.keep) throw refusal('The table has no header row, so it has no columns to --keep.')
  const [{ cells, line }] = body
  const isNumbered = options.header !== false && hasNumberedHeader(body)
  const { features, shape } = input
  if (features && !isNumbered && options.header !== false) {
    throw refusal(
      `The table has no header row that names the columns ${listed(features)}. If it has just those, in that order, give --no-header.`,
    )
  }
  // Empty columns at the sides are a margin, a trailing delimiter, or the header of pandas' index.
  const sides = isNumbered ? [body[0]] : body
  const start = Math.min(...sides.map((row) => row.cells.findIndex((cell) => cell !== '')))
  const end = Math.max(...sides.map((row) => row.cells.findLastIndex((cell) => cell !== ''))) + 1
  const expected = featureCount(shape)
  const all = [...cells.keys()]
  const positions = cells.length === expected && !isNumbered ? all : all.slice(start, end)
  const height = expected / positions.length
  if (height !== 1 && !fitsShape([height, positions.length], input))
    throw refusal(
      `The table has no header and ${positions.length} columns, and the model takes ${expected} values.`,
    )

  const warnings: string[] = []
  if (isNumbered && start === 0 && end < SURE_NUMBERED_HEADER)
    warnings.push(`Line ${line} counts from 0, and is taken for a header. If it is data, give --no-header.`)
  if (isNumbered && features)
    warnings.push(`The columns have no names, and are taken to be ${listed(features)}.`)
  return {
    positions,
    headerLine: isNumbered ? line : line - 1,
    width: cells.length,
    height: height > 1 ? height : undefined,
    warnings,
  }
}

/** pandas names the columns of a plain array 0, 1, 2 and so on, after an empty cell if it writes the index. */
function hasNumberedHeader([first, ...rest]: readonly TableRow[]): boolean {
  const hasIndex = first.cells[0] === ''
  const names = first.cells.slice(Number(hasIndex))
  if (rest.length === 0 || !names.every((name, position) => `${name}` === `${position}`)) return false
  // In a table of whole numbers, a first row of 0,1 is more likely data than a header.
  const hasFractions = rest.every(({ cells }) => cells.some((cell) => /[.,]/.test(`${cell}`)))
  return hasIndex || names.length > 2 || (names.length === 2 && hasFractions)
}
