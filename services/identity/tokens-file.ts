// Static bearer tokens. They are looked up by digest, so the time that a lookup takes says nothing about them.

import { isDeepStrictEqual } from 'node:util'
import { sha256 } from '../../common/key-sets.js'
import type { Reloader } from '../operations/reloader.js'
import { accessLines, type Caller } from './model-access.js'

/** The characters that gRPC metadata can carry. */
const TOKEN = /^[!-~]+$/

/** Parses lines of `caller token`, which may end in `models=A,B`. Gives the callers by their tokens' digests. */
export function parseTokens(text: string): Map<string, Caller> {
  const owners = new Map<string, Caller>()
  for (const { number, subject, models } of accessLines(text)) {
    const [name, token = '', ...rest] = subject.split(/\s+/)
    if (!TOKEN.test(token) || rest.length > 0) {
      throw new Error(
        `Line ${number} is not a caller, a space and a token of printable ASCII, in UTF-8. Only models=A,B may follow.`,
      )
    }
    const [digest, owner] = [sha256(token), { name, models }]
    if (!isDeepStrictEqual(owners.get(digest) ?? owner, owner)) {
      throw new Error(`Line ${number} repeats a token, for another caller or other models.`)
    }
    owners.set(digest, owner)
  }
  return owners
}

export async function openTokensFile(
  path: string,
  reloader: Reloader,
): Promise<(token: string) => Caller | undefined> {
  let owners: Map<string, Caller>
  await reloader.follow('tokens', [path], ([content]) => {
    owners = parseTokens(content.toString())
  })
  return (token) => owners.get(sha256(token))
}
