// CSV, TSV and text in columns, one row at a time.

import { featureCount, type InputDescription } from '../../../common/models/description.js'
import type { ByteReader } from '../bytes.js'
import { LINE_BREAK, readLines } from '../lines.js'
import type { ReadOptions, Samples } from '../sample.js'
import { numberPositions } from './columns.js'
import { isFilled, MISSING, SURVEYED_ROWS, type Survey, survey, type TableRow } from './header.js'
import { findLayout, type TableLayout } from './layout.js'
import { positionsOf } from './names.js'
import { isNumber } from './numbers.js'
import { RowSplitter, SPACES, type TextRow } from './quotes.js'
import { type CheckedRow, readRows } from './rows.js'

/** Enough for the header and first row of a table of 3 × 32 × 32 doubles. */
const SURVEYED_BYTES = 2 ** 18
const DELIMITERS = [',', ';', '\t', '|']
/** A delimiter that never occurs, for a table of one column. */
const NONE = '\0'

interface Dialect extends Survey {
  readonly delimiter: string
}

export async function* readDelimited(
  name: string,
  utf8: ByteReader,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  const head = await utf8.peek(SURVEYED_BYTES)
  const lines = head.toString().split(LINE_BREAK)
  // The head's last line may be cut off.
  if (head.length === SURVEYED_BYTES && lines.length > 2) lines.pop()
  const dialect = findDialect(lines, input, options)
  const { delimiter } = dialect
  const usualMark = delimiter === ',' || delimiter === SPACES ? '.' : undefined
  const layout = findLayout(
    { ...dialect, header: alignedHeader(dialect, lines, input) },
    input,
    options,
    usualMark,
  )
  yield* readRows(name, rowsOf(utf8, delimiter, layout, input, options), layout, input, options)
}

function findDialect(lines: readonly string[], input: InputDescription, options: ReadOptions): Dialect {
  function dialectOf(delimiter: string): Dialect {
    const splitter = new RowSplitter(delimiter)
    const rows: TableRow[] = []
    for (let index = 0; index < lines.length && rows.length < SURVEYED_ROWS; index++)
      rows.push(...splitter.push({ line: index + 1, text: lines[index] }).filter(isFilled))
    const all = [...rows, ...splitter.end().filter(isFilled)].slice(0, SURVEYED_ROWS)
    return { delimiter, ...survey(all, input, options) }
  }
  const byFit = (a: Dialect, b: Dialect): number => b.named - a.named || b.numbers - a.numbers
  const [best] = DELIMITERS.map(dialectOf).sort(byFit)
  // Texts alone, one to a line, need no quotes around their commas.
  if (options.raw?.kind === 'text') return (best.header?.cells.length ?? 1) > 1 ? best : dialectOf(NONE)
  // Spaces also separate words and thousands, so they are the delimiter only if no other fits.
  const spaced = dialectOf(SPACES)
  const isSplit = best.numbers >= Math.min(2, featureCount(input.shape))
  const isSpaced = isSplit ? spaced.named > Math.max(1, best.named) : byFit(spaced, best) < 0
  return isSpaced ? spaced : best
}

/**
 * The header, lined up with the body's columns. numpy.savetxt starts it with a #, and R's write.table gives its column
 * of row names no name.
 */
function alignedHeader(
  { header, body, delimiter }: Dialect,
  lines: readonly string[],
  input: InputDescription,
): TableRow | undefined {
  if (!header || body.length === 0) return header
  const { cells, line } = header
  if (delimiter === SPACES && cells[0] === '#' && cells.length !== body[0].cells.length) {
    const names = cells.slice(1)
    // Otherwise it is a comment.
    return names.length === body[0].cells.length ? { line, cells: names } : undefined
  }
  if (
    !body.every((row) => row.cells.length === cells.length + 1) ||
    body.every((row) => row.cells.at(-1) === '')
  )
    return header
  // An extra cell could also be an unquoted 1,000 or an unnamed last column, so look for R's quoted or counted row names.
  const startsQuoted = (row: TableRow): boolean => lines[row.line - 1].startsWith('"')
  const quotesTextOnly = lines[body[0].line - 1].split(delimiter).some(isNumber)
  const isQuoted = startsQuoted(header) && body.every(startsQuoted) && quotesTextOnly
  const isCounted =
    delimiter !== ',' &&
    [0, 1].some((start) => body.every((row, index) => row.cells[0] === `${start + index}`)) &&
    (delimiter === SPACES || (body.length > 1 && positionsOf(`${cells[0]}`, input.features ?? []).length > 0))
  return isQuoted || isCounted ? { line, cells: ['', ...cells] } : header
}

async function* rowsOf(
  utf8: ByteReader,
  delimiter: string,
  layout: TableLayout,
  input: InputDescription,
  { raw }: ReadOptions,
): AsyncGenerator<CheckedRow> {
  const isProse = raw?.kind === 'text'
  const splitter = new RowSplitter(delimiter, (row) => looksLikeRow(row, layout, input), isProse)
  const checked = (row: TextRow): CheckedRow =>
    row.cells.length < layout.width
      ? { ...row, fault: faultOfShortRow(row, delimiter) }
      : isProse && row.text === '""'
        ? { ...row, isEmptyText: true }
        : row
  const isComment = ({ text, cells }: TextRow): boolean =>
    !isProse && text.startsWith('# ') && (delimiter === SPACES || cells.length === 1)
  for await (const line of readLines(utf8))
    for (const row of splitter.push(line)) if (!isComment(row)) yield checked(row)
  yield* splitter.end().map(checked)
}

function looksLikeRow({ cells }: TableRow, layout: TableLayout, input: InputDescription): boolean {
  if (layout.positions.some((position) => position >= cells.length)) return false
  const values = numberPositions(layout, input).map((position) => cells[position])
  const plausible = values.filter((cell) => isNumber(cell) || MISSING.test(`${cell}`))
  return values.length === 0 || (values.some(isNumber) && plausible.length > values.length / 2)
}

/**
 * Says why a short row cannot be trusted, if so. It may leave out empty cells at its end, but cells lost in its middle
 * would shift the rest.
 */
function faultOfShortRow({ cells, text }: TextRow, delimiter: string): string | undefined {
  if (delimiter === SPACES) return 'Spaces do not show which cell is missing.'
  const hasDitto = text.split(delimiter).some((piece) => piece.trim() === '"')
  const hasInch = cells.some((cell) => `${cell}`.includes(delimiter) && `${cell}`.includes('"'))
  return hasDitto || hasInch ? 'A stray quote may have joined some.' : undefined
}
