// What `veil predict` reads.

import type { VeilError } from '../../common/errors.js'
import type { InputDescription } from '../../common/models/description.js'
import { note } from '../terminal.js'
import { readPath } from './folder.js'
import { checkValues } from './pixels.js'
import type { BadSample, ReadOptions, Sample } from './sample.js'

export type NamedInput = Pick<Sample, 'name' | 'input' | 'warning'> | BadSample

/**
 * Expands folders, `-` and files of many inputs. A bad input is an entry with an error, and the rest go on.
 * Warnings are printed here, so that no command can answer without them.
 */
export async function* readInputs(
  paths: readonly string[],
  input: InputDescription,
  options: ReadOptions = {},
): AsyncGenerator<NamedInput> {
  for (const path of paths)
    for await (const sample of readPath(path, input, options))
      yield 'error' in sample ? sample : checked(sample, input)
}

function checked({ name, input, warning }: Sample, description: InputDescription): NamedInput {
  try {
    checkValues(description, input)
    if (warning) note(`Warning: ${name}: ${warning}`)
    return { name, input, warning }
  } catch (error) {
    return { name, error: error as VeilError }
  }
}
