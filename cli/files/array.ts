// Where a model's inputs lie in an array of any shape.

import { featureCount, type InputDescription } from '../../common/models/description.js'
import { fitsShape } from '../../common/models/shapes.js'

export interface ArrayLayout {
  /** False when the array is one input, and has no axis that counts them. */
  readonly isBatch: boolean
  readonly count: number
  /** Where each feature lies within one input. */
  readonly offsets: readonly number[]
}

/** Finds the inputs in an array. Gives undefined if it is neither one input nor many along its first axis. */
export function arrayLayout(
  shape: number[],
  input: InputDescription,
  fortran = false,
): ArrayLayout | undefined {
  const single = featureOffsets(shape, fortran, input)
  if (single) return { isBatch: false, count: 1, offsets: single }
  const offsets = featureOffsets(shape.slice(1), fortran, input)
  return offsets && { isBatch: true, count: shape[0], offsets }
}

/** Where each of the model's features lies in an array of this shape; undefined if it is not one input. */
function featureOffsets(given: number[], fortran: boolean, input: InputDescription): number[] | undefined {
  const shape = given.filter((size) => size !== 1)
  const strides = shape.map((_, axis) => featureCount(fortran ? shape.slice(0, axis) : shape.slice(axis + 1)))
  const channelsLast = shape.length === 3 && shape[2] === 3 ? [[2, 0, 1]] : []
  const order = [[...shape.keys()], ...channelsLast].find((axes) =>
    fitsShape(
      axes.map((axis) => shape[axis]),
      input,
    ),
  )
  return order?.reduce(
    (offsets, axis) =>
      offsets.flatMap((offset) => Array.from({ length: shape[axis] }, (_, i) => offset + i * strides[axis])),
    [0],
  )
}
