// What `veil predict` reads.

import { stat } from 'node:fs/promises'
import type { VeilError } from '../../common/errors.js'
import type { InputDescription } from '../../common/models/description.js'
import { STANDARD_INPUT } from './bytes.js'
import { readPath } from './folder.js'
import { checkValues } from './pixels.js'
import type { BadSample, ReadOptions, Sample } from './sample.js'
import { withWarnings } from './warnings.js'

export type NamedInput = Pick<Sample, 'name' | 'input' | 'text' | 'warning' | 'kept'> | BadSample

/**
 * Expands folders, `-` and files of many inputs. A bad input is an entry with an error, and the rest go on.
 * Warnings are printed here, so that no command can answer without them.
 */
export function readInputs(
  paths: readonly string[],
  input: InputDescription,
  options: ReadOptions = {},
): AsyncGenerator<NamedInput> {
  return withWarnings(readQuietly(paths, input, options))
}

/** Whether all the paths can be read twice, which a pipe cannot. */
export async function canReread(paths: readonly string[]): Promise<boolean> {
  for (const path of paths) {
    const found = await stat(path).catch(() => undefined)
    if (path === STANDARD_INPUT || (found && !found.isFile() && !found.isDirectory())) return false
  }
  return true
}

/** Counts the inputs in a second pass. Gives undefined if they cannot be read twice. */
export async function countInputs(
  paths: readonly string[],
  input: InputDescription,
  options: ReadOptions,
): Promise<number | undefined> {
  if (!(await canReread(paths))) return undefined
  let count = 0
  for await (const _entry of readQuietly(paths, input, options)) count++
  return count
}

/** `readInputs` without its warnings, for a second pass. */
export async function* readQuietly(
  paths: readonly string[],
  input: InputDescription,
  options: ReadOptions,
): AsyncGenerator<NamedInput> {
  for (const [index, text] of (options.text ?? []).entries())
    yield { name: `text ${index + 1}`, input: new Float32Array(1), text }
  for (const path of paths)
    for await (const sample of readPath(path, input, options))
      yield 'error' in sample ? sample : checked(sample, input)
}

function checked({ name, input, text, warning, kept }: Sample, description: InputDescription): NamedInput {
  try {
    checkValues(description, input)
    return { name, input, ...(text !== undefined && { text }), warning, kept }
  } catch (error) {
    return { name, kept, error: error as VeilError, hasShape: true }
  }
}
