// Prints for the commands. File names, labels and a server's messages are other people's text, and must not move the
// cursor, recolour the screen or forge a line.

import { once } from 'node:events'
import { messageOf } from '../common/errors.js'
import { isSystemError } from '../common/files.js'
import { FAILURE } from './exit-status.js'

const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu

/** Escapes control characters. The escapes are JSON's, so a line of JSON keeps its meaning. */
function plain(text: string): string {
  return text.replace(
    UNPRINTABLE,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

/** One line of results, on standard output. */
export function print(line = ''): void {
  process.stdout.write(`${plain(line)}\n`)
}

/** One line about the run, on standard error. */
export function note(line: string): void {
  process.stderr.write(`${plain(line)}\n`)
}

/** Waits for a slow reader. A loop that prints calls this, or else its lines pile up in memory. */
export async function drained(): Promise<void> {
  for (const stream of [process.stdout, process.stderr])
    if (stream.writableNeedDrain) await once(stream, 'drain')
}

/** Ends the process when standard output fails. A reader such as `head` may leave early, which is no fault. */
export function exitOnOutputError(error: Error): never {
  if (isSystemError(error, 'EPIPE')) process.exit()
  note(`veil: Cannot write to standard output: ${messageOf(error)}`)
  process.exit(FAILURE)
}

export function printTable(rows: readonly (readonly string[])[]): void {
  const cells = rows.map((row) => row.map(plain))
  const widths = cells[0].map((_, column) => Math.max(...cells.map((row) => row[column].length)))
  for (const row of cells)
    print(
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join('  ')
        .trimEnd(),
    )
}

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3))
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${['B', 'kB', 'MB', 'GB'][power]}`
}

export function formatNumber(value: number): string {
  return String(Number(value.toPrecision(4)))
}
