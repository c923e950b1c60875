// NumPy's .npz: the array that fits the model, with the labels that are saved beside it.

import { refusal } from '../../common/errors.js'
import { featureCount, type InputDescription } from '../../common/models/description.js'
import { arrayLayout } from './array.js'
import { ByteReader } from './bytes.js'
import { MAX_ARRAY_BYTES, readNpy, readNpyHeader } from './npy.js'
import type { ReadOptions, Samples } from './sample.js'
import { listed } from './table/names.js'
import { checkUnpackedSize, type Member } from './zip.js'

interface NamedArray {
  readonly name: string
  readonly member: Member
  /** Undefined if it does not hold plain numbers. */
  readonly shape?: number[]
}

export async function* readNpz(
  name: string,
  members: readonly Member[],
  input: InputDescription,
  options: ReadOptions,
): Samples {
  checkUnpackedSize('archive', members, MAX_ARRAY_BYTES)
  const arrays: NamedArray[] = []
  for (const member of members) {
    const bytes = new ByteReader(member.unpack())
    const header = await readNpyHeader(bytes).catch(() => undefined)
    await bytes.close()
    arrays.push({ name: member.path.slice(0, -'.npy'.length), member, shape: header?.shape })
  }
  const chosen = choose(arrays, input, options)
  const found = labelsFor(chosen, arrays, input)
  const labels = found && readArray(name, found.array, { shape: [found.width], min: [0], max: [1] }, {})
  try {
    for await (const sample of readArray(name, chosen, input, options)) {
      const label = (await labels?.next())?.value
      const row = label && 'input' in label ? [...(label.unrounded ?? label.input)] : []
      yield {
        ...sample,
        ...(row.length === 1 && { label: `${row[0]}` }),
        ...(row.length > 1 && { labelRow: row }),
      }
    }
  } finally {
    await labels?.return(undefined)
  }
}

function choose(arrays: readonly NamedArray[], input: InputDescription, { array }: ReadOptions): NamedArray {
  if (array === undefined && arrays.length === 1) return arrays[0]
  const found = arrays.filter(({ name, shape }) =>
    array === undefined ? shape && arrayLayout(shape, input) : name === array,
  )
  if (found.length === 1) return found[0]
  const names = listed((found.length > 0 ? found : arrays).map(({ name }) => name))
  if (found.length > 0) throw refusal(`Its arrays ${names} all fit the model. Choose one with --array.`)
  const wanted = array === undefined ? `of the model's shape, ${input.shape.join(' × ')}` : listed([array])
  throw refusal(`It has no array ${wanted}. Its arrays are ${names}.`)
}

/**
 * Finds the array of labels: `y_test` goes with `x_test`, `train_labels` with `train_images`, and `y`, `label` or
 * `labels` with any.
 */
function labelsFor(
  chosen: NamedArray,
  arrays: readonly NamedArray[],
  input: InputDescription,
): { array: NamedArray; width: number } | undefined {
  const count = chosen.shape && arrayLayout(chosen.shape, input)?.count
  const own = chosen.name.toLowerCase()
  const names = [own.replace(/(?<![a-z])x/, 'y'), own.replace('image', 'label'), 'y', 'label', 'labels']
  const candidates = arrays.flatMap((array) => {
    const { shape } = array
    if (array === chosen || !shape) return []
    if (featureCount(shape) === count) return { array, width: 1 }
    return shape.length === 2 && shape[0] === count && shape[1] > 0 ? { array, width: shape[1] } : []
  })
  return names.flatMap((wanted) => candidates.filter(({ array }) => array.name.toLowerCase() === wanted))[0]
}

async function* readArray(
  name: string,
  { member }: NamedArray,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  // ZIP's checksum is known only at the member's end, so it is checked before any input is given out.
  for await (const _ of member.unpack());
  const bytes = new ByteReader(member.unpack())
  try {
    yield* readNpy(name, bytes, input, options)
  } finally {
    await bytes.close()
  }
}
