// From an app's inputs to the rows of one call. The server supplies the shape, ranges, categories and packing, so it
// could learn about an input from whether it is sent. Every input therefore gets a row, and a refused one a decoy.

import { dequal } from 'dequal'
import { modulusAt, slotCount } from '../../common/ckks/parameters.js'
import { VeilError } from '../../common/errors.js'
import { encodeRow } from '../../common/models/columns.js'
import { joinCopies, sentWidth } from '../../common/models/copies.js'
import type { InputDescription, PhoenixDescription } from '../../common/models/description.js'
import { packInput } from '../../common/models/packing.js'
import { type Input, isRecord, readInput } from '../input.js'

export interface EncodedRows {
  /** One encoded row for each input. */
  readonly encoded: ArrayLike<number>[]
  /** For each input, why its row is a decoy. */
  readonly faults: (VeilError | undefined)[]
}

/**
 * Encodes a call's inputs, where an error stands for one that the encoder refused. `opened` describes the version that
 * the app opened, whose order of features its lists of values follow.
 */
export function encodeRows(
  description: PhoenixDescription,
  opened: InputDescription,
  inputs: readonly (Input | VeilError)[],
): EncodedRows {
  const hasMoved = !dequal(positionsOf(opened), positionsOf(description.input))
  const read = inputs.map((input) => {
    if (input instanceof VeilError) return input
    try {
      if (hasMoved && !isRecord(input)) throw movedError(description)
      return encode(description, input)
    } catch (error) {
      if (error instanceof VeilError) return error
      throw error
    }
  })
  // A decoy that left a planned range would ruin the other rows, so it copies a real row if there is one.
  const decoy = read.find((row) => row instanceof Float32Array) ?? packedAsZeros(description)
  return {
    encoded: read.map((row) => (row instanceof VeilError ? decoy : row)),
    faults: read.map((row) => (row instanceof VeilError ? row : undefined)),
  }
}

/**
 * What the positions in a list of values mean. Categories count, since a text may be given as its category's position.
 */
function positionsOf({ shape, features, columns = [] }: InputDescription): unknown {
  const texts = columns.flatMap(({ isText, categories }, feature) =>
    isText ? [{ feature, categories }] : [],
  )
  return { shape, features, texts }
}

function movedError({ name, version }: PhoenixDescription): VeilError {
  return new VeilError(
    'INVALID_ARGUMENT',
    `Version ${version} of ${name} has other features than the version that was opened, so a list of values would ` +
      'be misread. Give a record by feature name, or open the model again.',
  )
}

function encode(
  { input: terms, certificate, packing, encryption, upload }: PhoenixDescription,
  input: Input,
): Float32Array {
  const row = certificate?.drawnByClient
    ? joinCopies(terms, input as Float32Array[])
    : encodeRow(terms, readInput(terms, input))
  // Encoding a value far past the modulus would fail, and no step after this one may fail because of a value.
  const modulus = modulusAt(encryption, upload.primes)
  const limit = (slotCount(encryption) * modulus) / packing.scale
  if (packInput(packing, row).every((slot) => Math.abs(slot) < limit)) return row
  throw new VeilError(
    'INVALID_ARGUMENT',
    "The model's packing makes a value of the input too large to encrypt.",
  )
}

function packedAsZeros(description: PhoenixDescription): Float64Array {
  const { offset } = description.packing
  return new Float64Array(sentWidth(description)).map((_, feature) => offset[feature % offset.length])
}
