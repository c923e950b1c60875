// Excel's .xlsx: the sheet that suits the model, as a table.

import { buffer } from 'node:stream/consumers'
import { refusal, VeilError } from '../../../common/errors.js'
import type { InputDescription } from '../../../common/models/description.js'
import type { ReadOptions, Samples } from '../sample.js'
import { checkUnpackedSize, type Member } from '../zip.js'
import { isFilled, SURVEYED_ROWS, survey, type TableRow } from './header.js'
import { findLayout, type TableLayout } from './layout.js'
import { listed, positionsOf } from './names.js'
import { cellOf } from './numbers.js'
import { readRows } from './rows.js'
import { awaitsCalculation, markUnusableCells } from './unusable-cells.js'

export const WORKBOOK_PART = 'xl/workbook.xml'
/** A workbook is parsed whole. */
const MAX_WORKBOOK_BYTES = 2 ** 27
/** Counts empty cells too, since the parser allocates all those above and to the left of the last filled one. */
const MAX_WORKBOOK_CELLS = 2 ** 24

interface Sheet {
  readonly name: string
  readonly rows: readonly TableRow[]
}

export async function* readWorkbook(
  name: string,
  members: readonly Member[],
  input: InputDescription,
  options: ReadOptions,
): Samples {
  checkUnpackedSize('workbook', members, MAX_WORKBOOK_BYTES)
  const parts = await unpacked(members)
  checkCellCount(parts)
  const { default: parseWorkbook } = await import('read-excel-file/universal')
  const sheets = (await parseWorkbook(await repacked(parts))).map(({ sheet, data }) => ({
    name: sheet,
    rows: data.map((cells, index) => ({ line: index + 1, cells: cells.map(cellOf) })).filter(isFilled),
  }))
  const layoutOf = ({ rows }: Sheet): TableLayout =>
    findLayout(survey(rows.slice(0, SURVEYED_ROWS), input, options), input, options)
  const sheet =
    options.sheet === undefined ? suitableSheet(sheets, layoutOf) : namedSheet(sheets, options.sheet)
  yield* readRows(name, sheet.rows, layoutOf(sheet), input, options)
}

/** The archive's members as text, by path. Latin-1 keeps every byte as it is. */
async function unpacked(members: readonly Member[]): Promise<Map<string, string>> {
  const parts = new Map<string, string>()
  for (const member of members) parts.set(member.path, (await buffer(member.unpack())).toString('latin1'))
  return parts
}

/** The workbook for the parser, with its unusable cells marked. */
async function repacked(parts: ReadonlyMap<string, string>): Promise<Blob> {
  const { zipSync } = await import('fflate')
  const isAwaiting = awaitsCalculation(parts.get(WORKBOOK_PART) ?? '')
  const entries = Array.from(parts, ([path, xml]) => [
    path,
    Buffer.from(markUnusableCells(xml, isAwaiting), 'latin1'),
  ])
  return new Blob([zipSync(Object.fromEntries(entries), { level: 0 }) as Uint8Array<ArrayBuffer>])
}

function checkCellCount(parts: ReadonlyMap<string, string>): void {
  let cells = 0
  for (const xml of parts.values()) {
    let [rows, columns] = [0, 0]
    for (const [, letters, row] of xml.matchAll(/<(?:\w+:)?c\s[^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!\/)>/g)) {
      rows = Math.max(rows, Number(row))
      columns = Math.max(
        columns,
        [...letters].reduce((column, letter) => 26 * column + letter.charCodeAt(0) - 64, 0),
      )
    }
    cells += rows * columns
  }
  if (cells > MAX_WORKBOOK_CELLS)
    throw refusal(
      `The workbook's sheets span ${cells} cells, and the limit is ${MAX_WORKBOOK_CELLS}. Save the table as CSV.`,
    )
}

function namedSheet(sheets: readonly Sheet[], wanted: string): Sheet {
  const names = sheets.map(({ name }) => name)
  const positions = positionsOf(wanted, names)
  if (positions.length !== 1)
    throw refusal(`The workbook has no sheet ${listed([wanted])}. Its sheets are ${listed(names)}.`)
  return sheets[positions[0]]
}

function suitableSheet(sheets: readonly Sheet[], layoutOf: (sheet: Sheet) => TableLayout): Sheet {
  const filled = sheets.filter(({ rows }) => rows.length > 0)
  if (filled.length === 0) throw refusal('The workbook holds no rows.')
  if (filled.length === 1) return filled[0]
  const suitable = filled.filter((sheet) => {
    try {
      return layoutOf(sheet)
    } catch (error) {
      if (error instanceof VeilError) return false
      throw error
    }
  })
  if (suitable.length === 1) return suitable[0]
  const names = listed((suitable.length > 0 ? suitable : filled).map(({ name }) => name))
  const finding = suitable.length > 0 ? `The sheets ${names} all have` : `None of the sheets ${names} has`
  throw refusal(`${finding} the model's columns. Choose one with --sheet.`)
}
