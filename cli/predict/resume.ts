// `--resume`: checks an earlier run's rows against the inputs, and redoes those that failed.

import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { pipeline } from 'node:stream'
import { parse } from 'csv-parse'
import { refusal } from '../../common/errors.js'
import type { NamedInput } from '../files/inputs.js'
import type { OutputTable } from './fields.js'
import type { Outcome } from './outcomes.js'

export interface StoredRow {
  readonly cells: readonly string[]
  /** As it is in the file, with its line break. */
  readonly text: string
  readonly line: number
  /** The offset just past it. */
  readonly end: number
}

export interface MatchedRow extends StoredRow {
  /** Absent for the header. */
  readonly entry?: NamedInput
}

/** The header and every whole row. A run that was killed may have left half of its last one. */
export async function* storedRows(path: string): AsyncGenerator<StoredRow> {
  const { size } = await stat(path)
  const parser = parse({
    info: true,
    raw: true,
    record_delimiter: '\n',
    relax_column_count: true,
    skip_records_with_error: true,
  })
  // The pipeline's errors reach whoever reads its last stream.
  for await (const { record, raw, info } of pipeline(createReadStream(path), parser, () => {})) {
    if (info.bytes === size && !raw.endsWith('\n')) return
    yield { cells: record, text: raw, line: info.lines, end: info.bytes }
  }
}

/** Takes each row's input from `entries`, and refuses a row that this run would not have written. */
export async function* matchedRows(
  path: string,
  entries: AsyncIterator<NamedInput>,
  table: OutputTable,
): AsyncGenerator<MatchedRow> {
  let isHeader = true
  for await (const row of storedRows(path)) {
    const entry: NamedInput | undefined = isHeader ? undefined : (await entries.next()).value
    const fault = isHeader ? table.faultOfHeader(row.cells) : table.faultOfRow(row.cells, entry)
    if (fault) {
      throw refusal(
        `Line ${row.line} of ${path} ${fault}, so the run cannot resume. Leave out --resume to start afresh.`,
      )
    }
    yield { ...row, entry }
    isHeader = false
  }
}

export interface Redoing {
  /** Scores one input in a call of its own. */
  redo(entry: NamedInput): Promise<Outcome>
  /** Counts a row that stays as it is. */
  keep(isFailed: boolean): void
}

/** The same rows, with a new one for each that had failed. After an outage the rest stay as they are. */
export async function* redoneLines(
  rows: AsyncIterable<MatchedRow>,
  table: OutputTable,
  { redo, keep }: Redoing,
): AsyncGenerator<string> {
  let hasEnded = false
  for await (const { cells, text, entry } of rows) {
    const isFailed = table.isFailed(cells)
    const outcome: Outcome | undefined = entry && isFailed && !hasEnded ? await redo(entry) : undefined
    hasEnded ||= Boolean(outcome?.endsRun)
    if (outcome && !hasEnded) {
      yield table.lineOf(outcome)
      continue
    }
    if (entry) keep(isFailed)
    yield text
  }
}
