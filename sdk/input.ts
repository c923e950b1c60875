// Reads the forms in which an app may give an input, as one row of numbers.

import { refuse } from '../common/errors.js'
import { columnOf, isMissingUnclear, OTHER, type Row, toRow, valueOfText } from '../common/models/columns.js'
import type { Column, InputDescription } from '../common/models/description.js'
import { checkInput, isFlat } from '../common/models/input.js'
import { exportedName } from '../common/models/names.js'
import { scalePixels } from '../common/models/pixels.js'

/** Pixels as decoders give them: rows from the top, channels interleaved, 0 to 255. */
export interface ImageBytes {
  data: Uint8Array | Uint8ClampedArray
  width: number
  height: number
  channels: number
}

/**
 * Values channels first, an image's bytes, or a record by feature name. A record holds numbers, text, Booleans, and
 * null for a missing cell. Fields that are not features may hold anything. A model with an encoder takes a text, or an
 * image of any size.
 */
export type Input = Float32Array | Float64Array | readonly number[] | ImageBytes | string | object

function fromImage(description: InputDescription, image: ImageBytes): Float32Array {
  const { shape } = description
  const { data, width, height, channels } = image
  if (data.BYTES_PER_ELEMENT !== 1) refuse("An image's data must be bytes.")
  const given = [channels, height, width]
  if (!isFlat(shape) && given.join() !== [1, ...shape].slice(-3).join()) {
    refuse(
      `The image is ${given.join(' × ')} (channels × height × width), and the model takes ${shape.join(' × ')}.`,
    )
  }
  const pixels = width * height
  if (data.length !== pixels * channels) {
    refuse(`The image has ${data.length} bytes, and ${given.join(' × ')} takes ${pixels * channels}.`)
  }
  const planes = new Uint8Array(data.length).map(
    (_, feature) => data[(feature % pixels) * channels + Math.floor(feature / pixels)],
  )
  return scalePixels(description, planes, 255)
}

function fromRecord(description: InputDescription, record: Readonly<Record<string, unknown>>): Row {
  const { features } = description
  if (!features) refuse("This model's features have no names, so give it a Float32Array or an image's bytes.")
  const values = features.map((name, feature) => {
    const value = fromCell(columnOf(description, feature), fieldOf(record, name))
    return typeof value === 'number' ? value : refuse(`Feature ${JSON.stringify(name)} is ${value}.`)
  })
  return toRow(description, values)
}

/** The field of this name, or else the only one that a converter would have given the name. */
function fieldOf(record: Readonly<Record<string, unknown>>, name: string): unknown {
  const field = record[name]
  if (field !== undefined) return field
  const keys = Object.keys(record).filter((key) => key !== name && exportedName(key) === name)
  return keys.length === 1 ? record[keys[0]] : undefined
}

/**
 * A cell's number, or as a string what is wrong with it. An absent cell may be a misspelt name, so it is never imputed.
 */
function fromCell(column: Column, cell: unknown): number | string {
  if (column.isIgnored) return 0
  if (cell === undefined) return 'missing'
  if (cell === null) {
    const value = column.isText ? valueOfText(column, null) : Number.NaN
    const isTaken = column.isText
      ? value !== OTHER || (column.takesOthers && !isMissingUnclear(column))
      : column.takesMissing
    return isTaken ? value : 'null, and the model has no rule for a missing value there'
  }
  if (column.isText) return typeof cell === 'string' ? valueOfText(column, cell) : 'not text'
  return ['number', 'boolean', 'bigint'].includes(typeof cell) ? Number(cell) : 'not a number'
}

const isObject = (input: unknown): input is Readonly<Record<string, unknown>> =>
  typeof input === 'object' && input !== null && !Array.isArray(input) && !ArrayBuffer.isView(input)

export const isImage = (input: Input): input is ImageBytes =>
  isObject(input) && ArrayBuffer.isView(input.data)

/** Whether the input names its values. Every other form gives them by position. */
export function isRecord(input: Input): boolean {
  return isObject(input) && !isImage(input)
}

/**
 * Copies an input without checking it, so that the app can change the original. A record's `features` are read by name,
 * since they may be getters of its class.
 */
export function copyInput(input: Input, features: readonly string[] = []): Input {
  if (input instanceof Float32Array || input instanceof Float64Array) return input.slice()
  if (Array.isArray(input)) return [...input]
  if (isImage(input)) {
    const { data, width, height, channels } = input
    // A Buffer's own `slice` does not copy.
    const copy = data.BYTES_PER_ELEMENT === 1 ? Uint8Array.prototype.slice.call(data) : data
    return { data: copy, width, height, channels }
  }
  if (!isObject(input)) return input
  return { ...input, ...Object.fromEntries(features.map((name) => [name, input[name]])) }
}

function toValues(description: InputDescription, input: Input): Row {
  // It stays in 32 bits, so that `checkInput` can tell that a long code has been rounded.
  if (input instanceof Float32Array) return input.slice()
  if (input instanceof Float64Array) return toRow(description, input)
  if (Array.isArray(input)) {
    const values = Array.from(input as ArrayLike<unknown>, (cell, feature) => {
      const value = typeof cell === 'number' ? cell : fromCell(columnOf(description, feature), cell)
      return typeof value === 'number' ? value : refuse(`Input value ${feature} is ${value}.`)
    })
    return toRow(description, values)
  }
  if (!isObject(input)) {
    refuse(
      'An input is a Float32Array, bytes as { data, width, height, channels }, or a record by feature name.',
    )
  }
  return isImage(input) ? fromImage(description, input) : fromRecord(description, input)
}

/** A checked copy of the input, channels first. */
export function readInput(description: InputDescription, input: Input): Row {
  const values = toValues(description, input)
  checkInput(description, values)
  return values
}
