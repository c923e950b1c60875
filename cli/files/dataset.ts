// The DATA of `veil compile` and `veil evaluate`. Unlike a batch to predict, it stops at the first bad input,
// because figures from the rest would mislead.

import { join } from 'node:path'
import { messageOf, refusal, type VeilError } from '../../common/errors.js'
import { columnOf } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { isFolder, listFolder, readPath } from './folder.js'
import type { ReadOptions, Sample } from './sample.js'
import { withWarnings } from './warnings.js'

export async function* readDataset(
  path: string,
  input: InputDescription,
  options: ReadOptions,
): AsyncGenerator<Sample> {
  const classNames = await classFoldersOf(path)
  const samples =
    classNames.length > 0 ? readClasses(path, classNames, input, options) : readStrictly(path, input, options)
  yield* withWarnings(samples, (sample) => !sample.isPlain)
}

export function faultIn(name: string, cause: unknown): VeilError {
  return refusal(`${name}: ${messageOf(cause)}`, { cause })
}

/** The subfolders of `path` in the order that the training recipes give classes: numbers first, then names. */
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
  const isTaken = (value: number, feature: number): boolean =>
    Number.isFinite(value) || (Number.isNaN(value) && columnOf(input, feature).takesMissing)
  for await (const sample of readPath(path, input, options)) {
    if ('error' in sample) throw faultIn(sample.name, sample.error)
    if (!sample.input.every(isTaken)) throw faultIn(sample.name, 'It holds NaN or infinity.')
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
