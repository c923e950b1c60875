// Splits lines of delimited text into rows. A quote that is open at the end of a line starts a cell with a line break,
// or else is a ditto or inch mark. A parser of the whole text would let such a mark swallow the rows below.

import { CsvError, parse } from 'csv-parse/sync'
import { type Line, MAX_ROW_LENGTH, TOO_LONG } from '../lines.js'
import type { CheckedRow } from './rows.js'

/** As a delimiter, any run of spaces and tabs. */
export const SPACES = ' '

export interface TextRow extends CheckedRow, Line {}

export class RowSplitter {
  /** The lines since a quote opened, their length, and how many would be rows by themselves. */
  #open: Line[] = []
  #length = 0
  #rowLike = 0

  /**
   * `looksLikeRow` helps to spot a stray quote. With `isProse` it is not used, since any line may be part of a cell.
   */
  constructor(
    private readonly delimiter: string,
    private readonly looksLikeRow: (row: CheckedRow) => boolean = () => false,
    private readonly isProse = false,
  ) {}

  /** The rows that this line completes. */
  push(line: Line): TextRow[] {
    if (line.isTooLong) return [...this.end(), { ...line, cells: [], refused: TOO_LONG }]
    const isInQuote = this.#open.length > 0
    const staysOpen = isInQuote && !line.text.includes('"')
    const cells = staysOpen ? undefined : this.#split(isInQuote ? `"${line.text}` : line.text)
    if (cells && !isInQuote) return [{ ...line, cells }]

    this.#open.push(line)
    this.#length += line.text.length + 1
    if (!this.isProse && this.looksLikeRow(this.#alone(line))) this.#rowLike++
    const swallowsRows =
      this.#rowLike > 1 || (isInQuote && (this.isProse || this.#rowLike > 0) && this.#closesInsideCell(line))
    if (swallowsRows || this.#length > MAX_ROW_LENGTH) {
      const [stray, ...rest] = this.#take()
      return [this.#alone(stray), ...rest.flatMap((next) => this.push(next))]
    }
    if (!cells) return []
    const lines = this.#take()
    return [this.#alone({ line: lines[0].line, text: lines.map(({ text }) => text).join('\n') })]
  }

  /** The rows after a quote that never closed. */
  end(): TextRow[] {
    return this.#take().map((line) => this.#alone(line))
  }

  /**
   * Whether the line's first quote has text after it, so that it opens a cell of its own instead of closing the open
   * one.
   */
  #closesInsideCell({ text }: Line): boolean {
    const [, after = ''] = text.replaceAll('""', '').split('"', 2)
    return after.trim() !== '' && ![after, after.trimStart()].some((rest) => rest.startsWith(this.delimiter))
  }

  #take(): Line[] {
    const lines = this.#open
    this.#open = []
    this.#length = this.#rowLike = 0
    return lines
  }

  #alone({ line, text }: Line): TextRow {
    const cells = this.#split(text)
    if (cells) return { line, text, cells }
    // The open quote is the last odd run of quotes. It becomes a look-alike character, so that a cut-off number is not
    // read.
    const at = [...text.matchAll(/"+/g)].findLast(([run]) => run.length % 2 === 1)?.index ?? 0
    return {
      line,
      text,
      cells: this.#split(`${text.slice(0, at)}″${text.slice(at + 1)}`) ?? [text],
      warning:
        'A quote is left open on this line, and is read as text. If the cell goes on below, remove its line breaks.',
    }
  }

  /** Splits one row into cells. Gives undefined if a quote is left open. */
  #split(line: string): string[] | undefined {
    const { delimiter } = this
    // R's write.table escapes a quote with a backslash.
    const text =
      delimiter === SPACES
        ? line
            .trim()
            .replace(/[ \t]+/g, ' ')
            .replaceAll('\\"', '""')
        : line
    if (!text.includes('"')) return text.split(delimiter).map((cell) => cell.trim())
    try {
      const [cells = []] = parse(text, { delimiter, record_delimiter: '\r', ltrim: true, relax_quotes: true })
      // The parser keeps a cell's quotes when a space follows them.
      return cells.map((cell) => cell.replace(/^"(.*)"\s+$/, '$1').trim())
    } catch (error) {
      if (error instanceof CsvError && error.code === 'CSV_QUOTE_NOT_CLOSED') return undefined
      throw error
    }
  }
}
