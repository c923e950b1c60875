import { note } from '../terminal.js'
import type { BadSample, Sample } from './sample.js'

/** One cause often gives thousands of inputs the same warning, so only this many are printed. */
const MAX_WARNINGS = 5

/** Passes the inputs on, and prints the first of the warnings that `matters` picks. */
export async function* withWarnings<Entry extends Sample | BadSample>(
  entries: AsyncIterable<Entry>,
  matters: (sample: Sample) => boolean = () => true,
): AsyncGenerator<Entry> {
  let count = 0
  try {
    for await (const entry of entries) {
      if ('warning' in entry && entry.warning && matters(entry) && ++count <= MAX_WARNINGS)
        note(`Warning: ${entry.name}: ${entry.warning}`)
      yield entry
    }
  } finally {
    if (count > MAX_WARNINGS)
      note(`Warning: ${count} inputs have warnings; the first ${MAX_WARNINGS} are above.`)
  }
}
