// UTF-8 text, one numbered line at a time.

import { StringDecoder } from 'node:string_decoder'
import type { ByteReader } from './bytes.js'
import { refusal } from './sample.js'

/** A row of 3,072 doubles takes under a tenth of this. It also stops an unclosed quote from swallowing a file. */
export const MAX_ROW_LENGTH = 2 ** 20
export const LINE_BREAK = /\r\n|\n|\r/

export interface Line {
  /** From 1, as an editor counts. */
  readonly line: number
  readonly text: string
}

/** `node:readline` would hold a line of any length. */
export async function* readLines(utf8: ByteReader): AsyncGenerator<Line> {
  const decoder = new StringDecoder()
  let [line, unfinished, endedInReturn] = [1, '', false]
  for await (const bytes of utf8.rest()) {
    const chunk = decoder.write(bytes)
    const texts: string[] = (endedInReturn ? chunk.replace(/^\n/, '') : chunk).split(LINE_BREAK)
    endedInReturn = chunk.endsWith('\r')
    texts[0] = unfinished + texts[0]
    for (const [index, text] of texts.entries()) {
      checkRowLength(line, text.length)
      if (index < texts.length - 1) yield { line: line++, text }
      else unfinished = text
    }
  }
  if (unfinished) yield { line, text: unfinished }
}

export function checkRowLength(line: number, length: number): void {
  if (length > MAX_ROW_LENGTH)
    throw refusal(
      `The row on line ${line} has ${length} characters or more, and the limit is ${MAX_ROW_LENGTH}.`,
    )
}
