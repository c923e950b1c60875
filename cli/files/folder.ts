// The files in a folder, in the order that a file manager shows.

import { readdir, realpath, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { refusal } from '../../common/errors.js'
import type { InputDescription } from '../../common/models/description.js'
import { STANDARD_INPUT } from './bytes.js'
import { readFile, unreadable } from './file.js'
import type { ReadOptions, Samples } from './sample.js'

/** Hidden files, and what operating systems, archivers and an open Excel leave behind. */
const CLUTTER = /^(\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx)$/i

const byName = new Intl.Collator('en', { numeric: true }).compare

export async function listFolder(folder: string): Promise<string[]> {
  return (await readdir(folder)).filter((name) => !CLUTTER.test(name)).sort(byName)
}

export async function isFolder(path: string): Promise<boolean> {
  if (path === STANDARD_INPUT) return false
  // A path that cannot be examined is left to the file reader, which says why.
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false
}

/** Every input in a file, or in a folder and its subfolders. */
export async function* readPath(path: string, input: InputDescription, options: ReadOptions): Samples {
  let isEmpty = true
  for await (const sample of walk(path, input, options, new Set())) {
    isEmpty = false
    yield sample
  }
  if (isEmpty) yield { name: path, error: refusal('The folder holds no files.') }
}

/** `visited` keeps a link to a parent folder from looping. */
async function* walk(
  path: string,
  input: InputDescription,
  options: ReadOptions,
  visited: Set<string>,
): Samples {
  if (!(await isFolder(path))) return yield* readFile(path, input, options)
  try {
    const real = await realpath(path)
    if (visited.has(real)) return
    visited.add(real)
    for (const name of await listFolder(path)) yield* walk(join(path, name), input, options, visited)
  } catch (cause) {
    yield unreadable(path, cause)
  }
}
