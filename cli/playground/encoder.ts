// The text example's encoder, for the page. Nothing is downloaded until a message needs it.

import { readFile } from 'node:fs/promises'
import type { ServerResponse } from 'node:http'
import { Mutex } from 'async-mutex'
import { messageOf } from '../../common/errors.js'
import { cachedPathOf, exampleRecipe, provideEncoder } from '../example-encoder.js'
import type { SiteFile } from './files.js'
import { SECURITY_HEADERS } from './guards.js'
import type { EncoderNews } from './settings.js'

/** A second tab waits for the first one's download, and then finds it in the cache. */
const downloads = new Mutex()

/** Answers with lines of `EncoderNews`. The download stops if the page leaves. */
export async function prepareEncoder(response: ServerResponse): Promise<void> {
  const left = new AbortController()
  response.once('close', () => left.abort())
  response.writeHead(200, { ...SECURITY_HEADERS, 'content-type': 'application/x-ndjson' })
  const lineOf = (news: EncoderNews): string => `${JSON.stringify(news)}\n`
  let percent = 0
  const onProgress = (fraction: number): void => {
    if (100 * fraction < percent) return
    percent = Math.floor(100 * fraction) + 1
    response.write(lineOf({ fraction }))
  }
  try {
    await downloads.runExclusive(() => provideEncoder(exampleRecipe(), { signal: left.signal, onProgress }))
    response.end(lineOf({ isReady: true }))
  } catch (error) {
    response.end(lineOf({ error: messageOf(error) }))
  }
}

export function cachedEncoder(): Promise<SiteFile | undefined> {
  return readFile(cachedPathOf(exampleRecipe())).then(
    (body) => ({ type: 'application/octet-stream', body }),
    () => undefined,
  )
}
