// Index arithmetic on row-major shapes.

import { featureCount } from '../../common/models/description.js'

export type Shape = readonly number[]

/** How far one step along each axis moves. An axis of size 1 does not move, so that it broadcasts. */
export function stridesOf(shape: Shape): number[] {
  return shape.map((size, axis) => (size === 1 ? 0 : featureCount(shape.slice(axis + 1))))
}

/** Σ index[axis] × strides[axis], for each index of `shape` in order. */
export function offsetsOf(shape: Shape, strides: readonly number[]): Int32Array {
  const offsets = new Int32Array(featureCount(shape))
  let filled = Math.min(1, offsets.length)
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    for (let at = filled; at < filled * shape[axis]; at++) offsets[at] = offsets[at - filled] + strides[axis]
    filled *= shape[axis]
  }
  return offsets
}

/** For each unit of `to`, the unit of `from` that broadcasts to it. */
export function broadcastOffsets(from: Shape, to: Shape): Int32Array {
  const strides = stridesOf(from)
  return offsetsOf(
    to,
    to.map((_, axis) => strides[axis + from.length - to.length] ?? 0),
  )
}

/** 0, 1, …, count − 1. */
export function indices(count: number): Int32Array {
  return offsetsOf([count], [1])
}

/** The values at these offsets, and 0 at −1. */
export function gather(values: ArrayLike<number>, offsets: Int32Array): Float64Array {
  const gathered = new Float64Array(offsets.length)
  for (let at = 0; at < offsets.length; at++) if (offsets[at] >= 0) gathered[at] = values[offsets[at]]
  return gathered
}

export function broadcastValues(
  { shape, values }: { shape: Shape; values: ArrayLike<number> },
  to: Shape,
): Float64Array {
  return gather(values, broadcastOffsets(shape, to))
}
