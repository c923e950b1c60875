// What every reader gives, and what it is told about the model.

import type { Preparation } from '../../common/encoder/file.js'
import type { Copying } from '../../common/encoder/noisy.js'
import { refusal, type VeilError } from '../../common/errors.js'
import type { Row } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import type { ByteReader } from './bytes.js'

export interface Sample {
  /** The file, followed by the line or index when it holds several inputs. */
  readonly name: string
  readonly input: Row
  /** For an encoder of text, the input itself. */
  readonly text?: string
  /** Where the client draws a certificate's noise: the encodings of noisy copies of the input. */
  readonly copies?: readonly Float32Array[]
  /** The numbers as the file has them. Absent for pixels. */
  readonly unrounded?: Float64Array
  /** A class index, or text that names a class. */
  readonly label?: number | string
  /** The label as a number, read with the table's decimal mark. */
  readonly target?: number
  /** A label for each tag or target, where the data has several. NaN stands for one that is no number. */
  readonly labelRow?: readonly number[]
  /** The cells that `keep` asks for. */
  readonly kept?: readonly string[]
  /** For a table's row, the column that each value came from. */
  readonly columns?: readonly string[]
  /** What the reader had to assume, or finds suspect. */
  readonly warning?: string
  /** An image that is blank because it was saved in one colour, and not because of how it was read. */
  readonly isPlain?: boolean
}

/** An input that could not be read. The error's message gives the cause, and `name` says where. */
export interface BadSample extends Pick<Sample, 'name' | 'kept'> {
  readonly error: VeilError
  /** Set when the input has the model's shape, and is refused only for what its values are. */
  readonly hasShape?: boolean
}

export type Samples = AsyncGenerator<Sample | BadSample>

/** How to read an ambiguous file. Each option is a flag, except where it says otherwise. */
export interface ReadOptions {
  readonly decimal?: 'point' | 'comma'
  readonly encoding?: string
  /** False when a table's first row is data. */
  readonly header?: boolean
  readonly sheet?: string
  readonly array?: string
  readonly transparency?: 'black' | 'white' | 'ink'
  readonly whiteLevel?: number
  /** For `veil predict`: texts that come before the files. */
  readonly text?: readonly string[]
  /** Columns to pass through, such as an id. */
  readonly keep?: readonly string[]
  /** Not a flag: the model's tags or targets, for each of which a table may have a column of labels. */
  readonly outputNames?: readonly string[]
  /** Not a flag: what the model's encoder takes. */
  readonly raw?: Preparation
  /** Not a flag: the noisy copies that the encoder is to make of each input. */
  readonly copying?: Copying
}

export type Reader = (
  name: string,
  bytes: ByteReader,
  input: InputDescription,
  options: ReadOptions,
) => Samples

export function warned(sample: Sample | BadSample, ...warnings: (string | undefined)[]): Sample | BadSample {
  if ('error' in sample || !warnings.some(Boolean)) return sample
  return { ...sample, warning: [...warnings, sample.warning].filter(Boolean).join(' ') }
}

export function wrongShape(what: string, given: readonly number[], { shape }: InputDescription): VeilError {
  return refusal(`It holds ${what} of shape ${given.join(' × ')}, and the model takes ${shape.join(' × ')}.`)
}
