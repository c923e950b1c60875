// The DATA of `veil compile` and `veil evaluate`. Unlike a batch to predict, it stops at the first bad input,
// because figures from the rest would mislead.

import { join } from 'node:path'
import { messageOf, type VeilError } from '../../common/errors.js'
import type { InputDescription } from '../../common/models/description.js'
import { note } from '../terminal.js'
import { isFolder, listFolder, readPath } from './folder.js'
import { type ReadOptions, refusal, type Sample } from './sample.js'

/** What is odd about one input of a dataset is often odd about thousands. */
const MAX_WARNINGS = 5

export async function* readDataset(
  path: string,
  input: InputDescription,
  options: ReadOptions,
): AsyncGenerator<Sample> {
  const classNames = await classFoldersOf(path)
  const samples =
    classNames.length > 0 ? readClasses(path, classNames, input, options) : readStrictly(path, input, options)
  let warnings = 0
  try {
    for await (const sample of samples) {
      if (sample.warning && !sample.isPlain && ++warnings <= MAX_WARNINGS)
        note(`Warning: ${sample.name}: ${sample.warning}`)
      yield sample
    }
  } finally {
    if (warnings > MAX_WARNINGS)
      note(`Warning: ${warnings} inputs have warnings; the first ${MAX_WARNINGS} are above.`)
  }
}

export function faultIn(name: string, cause: unknown): VeilError {
  return refusal(`${name}: ${messageOf(cause)}`, { cause })
}

/** The subfolders of `path`, if it has any, as the training recipes order classes: numbers, then names. */
export async function classFoldersOf(path: string): Promise<string[]> {
  if (!(await isFolder(path))) return []
  const names: string[] = []
  for (const name of await listFolder(path)) if (await isFolder(join(path, name))) names.push(name)
  const numbers = names.filter((name) => /^\d+$/.test(name))
  return [...numbers, ...names.filter((name) => !numbers.includes(name)).sort()]
}

async function* readStrictly(
  path: string,
  input: InputDescription,
  options: ReadOptions,
): AsyncGenerator<Sample> {
  for await (const sample of readPath(path, input, options)) {
    if ('error' in sample) throw faultIn(sample.name, sample.error)
    if (!sample.input.every(Number.isFinite)) throw faultIn(sample.name, 'It holds NaN or infinity.')
    yield sample
  }
}

/** Takes one input from each class in turn, so that the first few are a fair sample. */
async function* readClasses(
  folder: string,
  classNames: readonly string[],
  input: InputDescription,
  options: ReadOptions,
): AsyncGenerator<Sample> {
  const open = new Map(classNames.map((name) => [name, readStrictly(join(folder, name), input, options)]))
  try {
    while (open.size > 0) {
      for (const [label, samples] of open) {
        const { done, value } = await samples.next()
        if (done) open.delete(label)
        else yield { ...value, label }
      }
    }
  } finally {
    for (const samples of open.values()) await samples.return(undefined)
  }
}
