// Users' files as an encoder's inputs.

import { readFile } from 'node:fs/promises'
import { resolve } from 'node:path'
import type { Encoder, Encoding } from '../../common/encoder/encoder.js'
import {
  type IdentifiedEncoder,
  identifyEncoder,
  type Preparation,
  takesAnyScale,
} from '../../common/encoder/file.js'
import { encodeNoisy } from '../../common/encoder/noisy.js'
import { refusal } from '../../common/errors.js'
import { free } from '../../common/memory.js'
import { columnOf, inFloat32, type Row } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { UNKNOWN_PIXELS } from '../../common/models/pixels.js'
import { note } from '../terminal.js'
import { faultIn, readDataset } from './dataset.js'
import { canReread } from './inputs.js'
import { reasonOf } from './paths.js'
import { checkValues } from './pixels.js'
import type { ReadOptions, Sample } from './sample.js'

const TEXT_COLUMN = 'text'
/** An encoder has no range of its own. */
const ANY_VALUE = { min: [-Number.MAX_VALUE], max: [Number.MAX_VALUE] }

/** The description and options under which the file readers give a model's inputs. */
export interface ReaderSetup<Options extends ReadOptions = ReadOptions> {
  readonly input: InputDescription
  readonly options: Options
}

export function rawReading<Options extends ReadOptions>(
  raw: Preparation,
  given: Options,
): ReaderSetup<Options> {
  const options = { ...given, raw }
  if (raw.kind === 'values')
    return { options, input: { shape: raw.shape, ...ANY_VALUE, pixels: UNKNOWN_PIXELS } }
  if (raw.kind === 'image') {
    const range = takesAnyScale(raw) ? ANY_VALUE : { min: [0], max: [1] }
    return { options, input: { shape: raw.shape, ...range, pixels: { black: [0], white: [1] } } }
  }
  const column = { ...columnOf({}, 0), isText: true, takesOthers: true }
  return { options, input: { shape: [1], ...ANY_VALUE, features: [TEXT_COLUMN], columns: [column] } }
}

export function rawOf({ text, input }: Pick<Sample, 'text' | 'input'>): string | Row {
  return text ?? input
}

/** `readDataset`, with the encoder's output in the place of each input. */
export async function* readEncoded(
  path: string,
  encoder: Encoder,
  given: ReadOptions,
): AsyncGenerator<Sample> {
  const { input, options } = rawReading(encoder.terms.input, given)
  const { copying } = given
  let [count, cut] = [0, 0]
  try {
    for await (const { unrounded: _, columns: __, ...sample } of readDataset(path, input, options)) {
      const encode = async (): Promise<Encoding> => {
        checkValues(input, sample.input)
        return encoder.encode(sample.text ?? inFloat32(sample.input))
      }
      const { values, truncated } = await encode().catch((cause) =>
        Promise.reject(faultIn(sample.name, cause)),
      )
      const copies =
        copying &&
        (await encodeNoisy(
          encoder,
          encoder.prepare(inFloat32(sample.input)),
          copying.noise,
          copying.countFor(count),
          copying.random,
        ))
      count++
      if (truncated) cut++
      yield { ...sample, input: values, copies }
    }
  } finally {
    if (cut > 0) note(`Note: ${cut} of ${count} texts have more tokens than the encoder takes, and were cut.`)
  }
}

export async function readEncoderFile(path: string): Promise<IdentifiedEncoder & { bytes: Uint8Array }> {
  const title = `The encoder ${path}`
  const bytes = await readFile(path).catch((cause) => {
    throw refusal(`${title} cannot be read: ${reasonOf(cause)}.`, { cause })
  })
  return { ...(await identifyEncoder(bytes, title)), bytes }
}

/** Identifies an encoder that the SDK will open. It reads the file again, so only a pipe's bytes stay in memory here. */
export async function encoderForSdk(
  path: string,
): Promise<IdentifiedEncoder & { source: string | Uint8Array }> {
  const { bytes, ...identity } = await readEncoderFile(path)
  if (!(await canReread([path]))) return { ...identity, source: bytes }
  free(bytes)
  return { ...identity, source: resolve(path) }
}
