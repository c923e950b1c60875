// A table's rows as inputs. Errors name the line and the column, never the value.

import type { InputDescription } from '../../../common/models/description.js'
import { numberSample } from '../pixels.js'
import { type BadSample, type ReadOptions, refusal, type Sample, type Samples, warned } from '../sample.js'
import { type Columns, ENCODING_HINT, UNDECODED } from './columns.js'
import type { TableLayout } from './layout.js'
import { listed } from './names.js'
import { type Cell, type DecimalMark, readNumber } from './numbers.js'
import { isFilled, type Row } from './survey.js'

export interface CheckedRow extends Row {
  /** Why its cells may not be in their columns. */
  readonly fault?: string
  readonly warning?: string
}

type Rows = AsyncIterable<CheckedRow> | Iterable<CheckedRow>
type Format = Columns & { readonly mark?: DecimalMark }

export async function* readRows(
  name: string,
  rows: Rows,
  layout: TableLayout,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  if (layout.height) return yield await readMatrix(name, rows, layout, input, options)
  let { warnings } = layout
  for await (const row of rows) {
    if (!isData(row, layout)) continue
    const rowName = `${name}:${row.line}`
    const fault = faultOfRow(row, layout)
    const sample = fault
      ? { name: rowName, error: refusal(fault) }
      : readRow(rowName, row.cells, layout, input, options)
    if ('error' in sample) {
      yield row.warning ? { name: rowName, error: refusal(`${sample.error.message} ${row.warning}`) } : sample
      continue
    }
    yield warned(sample, ...warnings, row.warning)
    warnings = []
  }
}

export function readRow(
  name: string,
  cells: readonly Cell[],
  format: Format,
  input: InputDescription,
  options: ReadOptions,
): Sample | BadSample {
  const values = valuesOf(cells, format)
  if (typeof values === 'string') return { name, error: refusal(values) }
  const label = format.labelPosition === undefined ? undefined : `${cells[format.labelPosition] ?? ''}`
  return { ...numberSample(name, values, input, options), label, columns: format.names }
}

async function readMatrix(
  name: string,
  rows: Rows,
  layout: TableLayout,
  input: InputDescription,
  options: ReadOptions,
): Promise<Sample> {
  const { height = 1, positions, warnings } = layout
  const matrix = new Float32Array(height * positions.length)
  let count = 0
  for await (const row of rows) {
    if (!isData(row, layout)) continue
    if (++count > height) break
    const values = faultOfRow(row, layout) ?? valuesOf(row.cells, layout)
    if (typeof values === 'string') throw refusal(`Line ${row.line}: ${values}`)
    matrix.set(values, (count - 1) * positions.length)
  }
  if (count === height) return warned(numberSample(name, matrix, input, options), ...warnings)
  throw refusal(
    `The table has ${positions.length} columns and ${count > height ? `more than ${height}` : count} rows. ` +
      `The model takes ${matrix.length} values: one row of them for each input, or ${height} such rows for one.`,
  )
}

function isData(row: Row, { headerLine }: TableLayout): boolean {
  return row.line > headerLine && isFilled(row)
}

function faultOfRow({ cells, fault }: CheckedRow, { width }: TableLayout): string | undefined {
  const isLong = cells.slice(width).some((cell) => cell !== '')
  if (!isLong && !fault) return undefined
  return `The row has ${cells.length} cells, and the table has ${width} columns.${fault ? ` ${fault}` : ''}`
}

/** The values, or what is wrong with them. */
function valuesOf(cells: readonly Cell[], { positions, names, mark }: Format): Float32Array | string {
  const values = new Float32Array(positions.length)
  for (const [feature, position] of positions.entries()) {
    const cell = cells[position] ?? ''
    const value = readNumber(cell, mark)
    if (typeof value !== 'number')
      return `Column ${names ? listed([names[feature]]) : position + 1} ${faultOfCell(`${cell}`, value)}`
    values[feature] = value
  }
  return values
}

function faultOfCell(cell: string, reading: 'ambiguous' | undefined): string {
  if (cell === '') return 'is empty.'
  if (cell.includes(UNDECODED)) return `is not UTF-8. ${ENCODING_HINT}`
  if (!reading) return 'is not a number.'
  return (
    'has a number like 1,234 or 1.234, and nothing shows whether its mark is for decimals or thousands. ' +
    'Give --decimal point or --decimal comma.'
  )
}
