// A table's rows as inputs. Errors name the line and the column, never the value.

import { refusal } from '../../../common/errors.js'
import { columnOf, toRow } from '../../../common/models/columns.js'
import type { InputDescription } from '../../../common/models/description.js'
import { numberSample } from '../pixels.js'
import { type BadSample, type ReadOptions, type Sample, type Samples, warned } from '../sample.js'
import { readCell } from './cells.js'
import type { Columns } from './columns.js'
import { isFilled, type TableRow } from './header.js'
import type { TableLayout } from './layout.js'
import { listed } from './names.js'
import { type Cell, type DecimalMark, readNumber } from './numbers.js'

export interface CheckedRow extends TableRow {
  /** Why its cells may not be in their columns. */
  readonly fault?: string
  readonly warning?: string
  /** Why the row was not read. It then has no cells. */
  readonly refused?: string
  /** The row is a lone pair of quotes, which is an empty text and not an empty row. */
  readonly isEmptyText?: boolean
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
      ? { name: rowName, kept: keptOf(row.cells, layout), error: refusal(fault) }
      : readRow(rowName, row.cells, layout, input, options)
    if ('error' in sample) {
      yield row.warning ? { ...sample, error: refusal(`${sample.error.message} ${row.warning}`) } : sample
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
  const kept = keptOf(cells, format)
  const read = valuesOf(cells, format, input)
  if (typeof read === 'string') return { name, kept, error: refusal(read), hasShape: true }
  const label = format.labelPosition === undefined ? undefined : `${cells[format.labelPosition] ?? ''}`
  const target = label && readNumber(cells[format.labelPosition as number], format.mark)
  const labelRow = format.labelPositions?.map((position) =>
    Number(readNumber(cells[position] ?? '', format.mark)),
  )
  const sample = {
    ...(options.raw?.kind === 'text'
      ? { name, input: toRow(input, read.values), text: `${cells[format.positions[0]]}` }
      : numberSample(name, read.values, input, options)),
    label,
    labelRow,
    kept,
    columns: format.names,
  }
  return warned({ ...sample, target: typeof target === 'number' ? target : undefined }, ...read.warnings)
}

async function readMatrix(
  name: string,
  rows: Rows,
  layout: TableLayout,
  input: InputDescription,
  options: ReadOptions,
): Promise<Sample | BadSample> {
  const { height = 1, positions, warnings } = layout
  const matrix = new Float64Array(height * positions.length)
  let count = 0
  for await (const row of rows) {
    if (!isData(row, layout)) continue
    if (++count > height) break
    const read = faultOfRow(row, layout) ?? valuesOf(row.cells, layout, input)
    if (typeof read === 'string') throw refusal(`Line ${row.line}: ${read}`)
    matrix.set(read.values, (count - 1) * positions.length)
  }
  if (count === height) return warned(numberSample(name, matrix, input, options), ...warnings)
  throw refusal(
    `The table has ${positions.length} columns and ${count > height ? `more than ${height}` : count} rows. ` +
      `The model takes ${matrix.length} values: one row of them for each input, or ${height} such rows for one.`,
  )
}

function isData(row: CheckedRow, { headerLine }: TableLayout): boolean {
  return row.line > headerLine && (isFilled(row) || row.isEmptyText || row.refused !== undefined)
}

function faultOfRow({ cells, fault, refused }: CheckedRow, { width }: TableLayout): string | undefined {
  if (refused) return refused
  const isLong = cells.slice(width).some((cell) => cell !== '')
  if (!isLong && !fault) return undefined
  return `The row has ${cells.length} cells, and the table has ${width} columns.${fault ? ` ${fault}` : ''}`
}

/** The values and any warnings, or what is wrong with them. */
function valuesOf(
  cells: readonly Cell[],
  { positions, names, mark }: Format,
  input: InputDescription,
): { values: Float64Array; warnings: string[] } | string {
  const values = new Float64Array(positions.length)
  const warnings: string[] = []
  for (const [feature, position] of positions.entries()) {
    const reading = readCell(cells[position], columnOf(input, feature), mark)
    const about = (finding: string): string =>
      `Column ${names ? listed([names[feature]]) : position + 1} ${finding}`
    if ('fault' in reading) return about(reading.fault)
    if (reading.warning) warnings.push(about(reading.warning))
    values[feature] = reading.value
  }
  return { values, warnings }
}

function keptOf(cells: readonly Cell[], { keptPositions }: Format): string[] | undefined {
  return keptPositions?.map((position) => `${cells[position] ?? ''}`)
}
