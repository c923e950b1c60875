// The two kinds of ZIP archive that hold inputs: workbooks and NumPy's .npz.

import { refusal } from '../../common/errors.js'
import type { InputDescription } from '../../common/models/description.js'
import type { ByteReader } from './bytes.js'
import { readNpz } from './npz.js'
import type { ReadOptions, Samples } from './sample.js'
import { readWorkbook, WORKBOOK_PART } from './table/workbook.js'
import { openZip } from './zip.js'

/** An archive's index is at its end, so it is held whole. There is room for CIFAR-10 in bytes. */
const MAX_ARCHIVE_BYTES = 2 ** 28

export async function* readArchive(
  name: string,
  bytes: ByteReader,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  const file = await bytes.whole('archive', MAX_ARCHIVE_BYTES)
  const members = await openZip(file)
  if (members.some(({ path }) => path === WORKBOOK_PART))
    return yield* readWorkbook(name, members, input, options)
  if (members.every(({ path }) => path.endsWith('.npy'))) return yield* readNpz(name, members, input, options)
  throw refusal(
    'It is a ZIP archive, and neither .xlsx nor .npz. Unpack it, or save a workbook as .xlsx or CSV.',
  )
}
