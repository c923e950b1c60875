// UTF-8 text, one numbered line at a time.

import { StringDecoder } from 'node:string_decoder'
import type { ByteReader } from './bytes.js'

/**
 * The longest row. One of 3,072 doubles takes under a tenth of this. It also stops an unclosed quote from swallowing a
 * file.
 */
export const MAX_ROW_LENGTH = 2 ** 20
export const TOO_LONG = `The row is too long: the limit is ${MAX_ROW_LENGTH} characters.`
export const LINE_BREAK = /\r\n|\n|\r/

export interface Line {
  /** From 1, as an editor counts. */
  readonly line: number
  readonly text: string
  /** The line is past the limit, and its text is left out. */
  readonly isTooLong?: boolean
}

/** Yields lines, and skips the text of any that is too long. `node:readline` would hold a line of any length. */
export async function* readLines(utf8: ByteReader): AsyncGenerator<Line> {
  const decoder = new StringDecoder()
  let [line, unfinished, endedInReturn, isSkipping] = [1, '', false, false]
  for await (const bytes of utf8.rest()) {
    const chunk = decoder.write(bytes)
    const texts: string[] = (endedInReturn ? chunk.replace(/^\n/, '') : chunk).split(LINE_BREAK)
    endedInReturn = chunk.endsWith('\r')
    texts[0] = unfinished + texts[0]
    for (const [index, text] of texts.entries()) {
      const isWhole = index < texts.length - 1
      if (!isSkipping && text.length > MAX_ROW_LENGTH) {
        isSkipping = true
        yield { line, text: '', isTooLong: true }
      }
      if (!isWhole) {
        unfinished = isSkipping ? '' : text
        break
      }
      if (!isSkipping) yield { line, text }
      line++
      isSkipping = false
    }
  }
  if (unfinished) yield { line, text: unfinished }
}
