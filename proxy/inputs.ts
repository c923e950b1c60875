// From a request's tensors to the SDK's inputs. A request is refused only for its names, shapes and datatypes. What is
// wrong with a row's values is that row's error, and the SDK sends a decoy in its place.

import { isUtf8 } from 'node:buffer'
import type { Preparation } from '../common/encoder/file.js'
import { refuse } from '../common/errors.js'
import { columnOf } from '../common/models/columns.js'
import { featureCount, type InputDescription, type ModelDescription } from '../common/models/description.js'
import { exportedName } from '../common/models/names.js'
import { imageShapeOf } from '../common/models/pixels.js'
import { fitsShape } from '../common/models/shapes.js'
import type { Input } from '../sdk/index.js'
import { quoted } from './errors.js'
import type { Bytes, InputTensor, OutputType, TensorHeader } from './tensors.js'

/** Reads an image file as the input of the model, or of its encoder, or throws a VeilError that says why not. */
export type ReadImage = (file: Buffer, input: InputDescription, raw?: Preparation) => Promise<Input>

export interface Rows {
  readonly count: number
  /** Throws a VeilError for a row that cannot be read. */
  read(row: number): Input | Promise<Input>
}

/** The forms of input that a model takes. Where it has an encoder, they are the encoder's. */
interface Forms {
  /** What the numeric tensor named `input` must hold, if the model takes one. */
  readonly numbers?: InputDescription
  /** The name of the BYTES tensor that the model takes, if any. */
  readonly bytes?: 'text' | 'image'
}

function formsOf(input: InputDescription, raw?: Preparation): Forms {
  if (!raw) return { numbers: input, bytes: imageShapeOf(input) && 'image' }
  if (raw.kind === 'text') return { bytes: 'text' }
  // Only the shape counts here: the SDK checks the values.
  return {
    numbers: { shape: raw.shape, min: [], max: [] },
    bytes: raw.kind === 'image' ? 'image' : undefined,
  }
}

/**
 * The inputs that the model's metadata lists. Metadata can name only one form, though the model may take others too.
 */
export function declaredInputs(
  { input }: ModelDescription,
  raw?: Preparation,
): TensorHeader<OutputType | 'FP32'>[] {
  if (raw && raw.kind !== 'values') return [{ name: raw.kind, datatype: 'BYTES', shape: [-1, 1] }]
  const { features, columns = [] } = input
  if (raw || !features || !columns.some(({ isText, isExact }) => isText || isExact))
    return [{ name: 'input', datatype: 'FP32', shape: [-1, ...(raw ?? input).shape] }]
  return features.flatMap((name, feature) => {
    const { isText, isExact, isIgnored } = columnOf(input, feature)
    return isIgnored
      ? []
      : [{ name, datatype: isText ? 'BYTES' : isExact ? 'INT64' : 'FP32', shape: [-1, 1] }]
  })
}

export function rowsOf(
  tensors: readonly InputTensor[],
  description: ModelDescription,
  raw: Preparation | undefined,
  readImage: ReadImage,
): Rows {
  const { input } = description
  const forms = formsOf(input, raw)
  const advice = (): string => whatItTakes(description, forms)
  const [first] = tensors
  if (!first) refuse(`The request has no inputs. ${advice()}`)
  const count = first.shape[0]
  if (new Set(tensors.map(({ name }) => name)).size < tensors.length) refuse('Two inputs have the same name.')
  if (tensors.some(({ shape }) => shape[0] !== count)) refuse('The inputs differ in their number of rows.')

  const { numbers, bytes } = forms
  if (tensors.length === 1 && first.name === 'input' && first.datatype !== 'BYTES' && numbers) {
    if (!fitsShape(first.shape.slice(1), numbers))
      refuse(`Tensor "input" has the shape [${first.shape.join(', ')}]. ${advice()}`)
    const width = featureCount(numbers.shape)
    return { count, read: (row) => first.data.subarray(row * width, (row + 1) * width) }
  }
  if (tensors.length === 1 && first.name === bytes && first.datatype === 'BYTES') {
    assertOneCell(first)
    return bytes === 'text'
      ? { count, read: (row) => textOf('text', first.data[row]) ?? refuse('Its "text" is null.') }
      : { count, read: (row) => readImage(fileOf(first.data[row]), input, raw) }
  }
  if (!numbers?.features) {
    const given =
      tensors.length > 1 ? `${tensors.length} tensors` : `${quoted(first.name)} as ${first.datatype}`
    refuse(`The request has ${given}. ${advice()}`)
  }
  const columns = columnsOf(tensors, input, numbers.features)
  return {
    count,
    read: (row) => Object.fromEntries(columns.map(([name, tensor]) => [name, cellOf(tensor, row)])),
  }
}

function whatItTakes({ name, version }: ModelDescription, { numbers, bytes }: Forms): string {
  const forms = [
    numbers && `"input" as FP32 of shape [rows, ${numbers.shape.join(', ')}]`,
    numbers?.features && 'a tensor for each column',
    bytes && `"${bytes}" as BYTES`,
  ]
  return `Version ${version} of ${name} takes ${forms.filter(Boolean).join(', or ')}.`
}

function assertOneCell({ name, shape }: InputTensor): void {
  if (featureCount(shape.slice(1)) !== 1)
    refuse(`Tensor ${quoted(name)} must have the shape [rows] or [rows, 1].`)
}

/** Each column that the model reads, with its tensor. Further tensors, such as an id, are left out. */
function columnsOf(
  tensors: readonly InputTensor[],
  input: InputDescription,
  features: readonly string[],
): [string, InputTensor][] {
  const byName = new Map(tensors.map((tensor) => [tensor.name, tensor]))
  const byExportedName = new Map<string, InputTensor | undefined>()
  for (const tensor of tensors) {
    const name = exportedName(tensor.name)
    byExportedName.set(name, byExportedName.has(name) ? undefined : tensor)
  }
  return features.flatMap((name, feature): [string, InputTensor][] => {
    const { isText, isExact, isIgnored } = columnOf(input, feature)
    if (isIgnored) return []
    const tensor = byName.get(name) ?? byExportedName.get(name)
    if (!tensor) refuse(`The request has no tensor for the column ${quoted(name)}.`)
    assertOneCell(tensor)
    if (isText !== (tensor.datatype === 'BYTES'))
      refuse(
        `Column ${quoted(name)} holds ${isText ? 'text' : 'numbers'}, and its tensor is ${tensor.datatype}.`,
      )
    if (isExact && tensor.datatype === 'FP32')
      refuse(`Column ${quoted(name)} holds codes too long for FP32. Give it as INT64.`)
    return [[name, tensor]]
  })
}

/** A raw tensor has no null, so empty text and NaN stand for a missing cell. */
function cellOf(tensor: InputTensor, row: number): string | number | null {
  if (tensor.datatype === 'BYTES') return textOf(tensor.name, tensor.data[row]) || null
  return Number.isNaN(tensor.data[row]) ? null : tensor.data[row]
}

function textOf(name: string, bytes: Bytes): string | null {
  if (!(bytes instanceof Uint8Array)) return bytes
  if (!isUtf8(bytes)) refuse(`Its ${quoted(name)} is not UTF-8.`)
  return Buffer.from(bytes).toString()
}

/** JSON cannot hold a file's bytes, so there they are in base64. */
function fileOf(bytes: Bytes): Buffer {
  return bytes instanceof Uint8Array ? Buffer.from(bytes) : Buffer.from(bytes ?? '', 'base64')
}
