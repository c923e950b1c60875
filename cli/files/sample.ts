// What every reader gives, and what it is told about the model.

import { VeilError } from '../../common/errors.js'
import { featureCount, type InputDescription } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import type { ByteReader } from './bytes.js'

export interface Sample {
  /** The file, followed by the line or index when it holds several inputs. */
  readonly name: string
  readonly input: Float32Array
  /** A class index, or text that names a class. */
  readonly label?: number | string
  /** The label as a number, where a table's decimal mark settles it. */
  readonly target?: number
  /** The cells that `keep` asks for. */
  readonly kept?: readonly string[]
  /** For a table's row, the column that each value came from. */
  readonly columns?: readonly string[]
  /** What the reader had to assume, or finds suspect. */
  readonly warning?: string
  /** An image that is blank because it was saved in one colour, and not because of how it was read. */
  readonly isPlain?: boolean
}

/** The error's message gives the cause; `name` says where. */
export interface BadSample extends Pick<Sample, 'name' | 'kept'> {
  readonly error: VeilError
  /** Set when the input has the model's shape, and is refused only for what its values are. */
  readonly hasShape?: boolean
}

export type Samples = AsyncGenerator<Sample | BadSample>

/** What a file may leave open, and the user can settle. Each is a flag. */
export interface ReadOptions {
  readonly decimal?: 'point' | 'comma'
  readonly encoding?: string
  /** False when a table's first row is data. */
  readonly header?: boolean
  readonly sheet?: string
  readonly array?: string
  readonly transparency?: 'black' | 'white' | 'ink'
  readonly whiteLevel?: number
  /** Columns to pass through, such as an id. */
  readonly keep?: readonly string[]
}

export type Reader = (
  name: string,
  bytes: ByteReader,
  input: InputDescription,
  options: ReadOptions,
) => Samples

export function warned(sample: Sample, ...warnings: (string | undefined)[]): Sample {
  if (!warnings.some(Boolean)) return sample
  return { ...sample, warning: [...warnings, sample.warning].filter(Boolean).join(' ') }
}

export function refusal(message: string, options?: ErrorOptions): VeilError {
  return new VeilError('INVALID_ARGUMENT', message, options)
}

export interface ImageShape {
  readonly channels: number
  readonly height: number
  readonly width: number
}

/** The image that a model takes, if any. A flat input without feature names counts as a flattened square. */
export function imageShapeOf({ shape, features }: InputDescription): ImageShape | undefined {
  if (!isFlat(shape)) {
    const [channels, height, width] = [1, ...shape].slice(-3)
    return channels === 1 || channels === 3 ? { channels, height, width } : undefined
  }
  if (features) return undefined
  return [1, 3]
    .map((channels) => ({
      channels,
      height: Math.sqrt(featureCount(shape) / channels),
      width: Math.sqrt(featureCount(shape) / channels),
    }))
    .find(({ width }) => Number.isInteger(width))
}

/** Whether an array of this shape is one input. Axes of size 1 do not count, and either side may be flat. */
export function fitsShape(given: readonly number[], input: InputDescription): boolean {
  const image = imageShapeOf(input)
  const forms = [input.shape, [featureCount(input.shape)]]
  if (image) forms.push([image.channels, image.height, image.width])
  const key = (shape: readonly number[]): string => shape.filter((size) => size !== 1).join()
  return forms.some((form) => key(form) === key(given))
}

export function wrongShape(what: string, given: readonly number[], { shape }: InputDescription): VeilError {
  return refusal(`It holds ${what} of shape ${given.join(' × ')}, and the model takes ${shape.join(' × ')}.`)
}
