// A text file, as JSON or as a table.

import { pipeline } from 'node:stream'
import type { InputDescription } from '../../common/models/description.js'
import { ByteReader } from './bytes.js'
import { readJson } from './json.js'
import type { ReadOptions, Samples } from './sample.js'
import { readDelimited } from './table/delimited.js'

/** Looks past the opening bracket, since a table's title may start with one too. */
const JSON_START =
  /^\s*(\{\s*["}]|\[\s*([[{"\]]|(-?[\d.]+(e[+-]?\d+)?|true|false|null|NaN)\s*(,|\][ \t]*(\r|\n|$))))/i

export async function* readText(
  name: string,
  bytes: ByteReader,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  const { DecodeStream } = await import('encoding-sniffer')
  // A byte-order mark overrides the encoding. The pipeline's errors reach whoever reads its last stream.
  const decoded = pipeline(
    bytes.rest(),
    new DecodeStream({ userEncoding: options.encoding ?? 'utf-8' }),
    () => {},
  )
  const utf8 = new ByteReader(decoded.map((text: string) => Buffer.from(text)))
  try {
    const read = JSON_START.test((await utf8.peek(4096)).toString()) ? readJson : readDelimited
    yield* read(name, utf8, input, options)
  } finally {
    await utf8.close()
  }
}
