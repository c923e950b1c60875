// Picking, repeating and reordering a tensor's units. Each comes down to one list of sources, and so to one `repack` node.

import { node } from '../graph/graph.js'
import { gather, indices, offsetsOf, type Shape, stridesOf } from '../graph/shape.js'
import { applyLinear, isConstant, isInteger, reshape, sizeOf, type Tensor, variable } from './tensor.js'

/** Unit i of the result is unit `sources[i]` of the parts end to end, or 0 for −1. */
export function rearrange(parts: readonly Tensor[], shape: Shape, sources: Int32Array): Tensor {
  const total = parts.reduce((size, part) => size + sizeOf(part.shape), 0)
  if (sources.some((source) => source >= total))
    throw new Error(`it reads outside a tensor of [${parts[0].shape}]`)
  if (parts.length === 1 && sources.length === total && sources.every((source, unit) => source === unit))
    return reshape(parts[0], shape)

  const constants = new Float64Array(total)
  const variableUnits = new Int32Array(total).fill(-1)
  let [start, variables] = [0, 0]
  for (const part of parts) {
    const size = sizeOf(part.shape)
    if (isConstant(part)) constants.set(part.values, start)
    else for (let unit = 0; unit < size; unit++) variableUnits[start + unit] = variables++
    start += size
  }
  const values = gather(constants, sources)
  const picked = sources.map((source) => (source < 0 ? -1 : variableUnits[source]))
  if (picked.every((source) => source < 0)) return { shape, values, integer: isInteger(parts[0]) }
  const operands = parts.flatMap((part) => (isConstant(part) ? [] : part.node))
  const repacked = node({ kind: 'repack', sources: picked, shape }, ...operands)
  return variable(
    values.every((value) => value === 0)
      ? repacked
      : node({ kind: 'bias', bias: { shape, values } }, repacked),
  )
}

/** A strided view: one step along each axis of the result moves this far in `x`. */
export function strided(x: Tensor, shape: Shape, strides: readonly number[]): Tensor {
  sizeOf(shape)
  return rearrange([x], shape, offsetsOf(shape, strides))
}

export function transpose(x: Tensor, order: readonly number[]): Tensor {
  if (order.toSorted((a, b) => a - b).join() !== [...x.shape.keys()].join())
    throw new Error(`[${order}] is not an order of the axes of [${x.shape}]`)
  const strides = stridesOf(x.shape)
  return strided(
    x,
    order.map((axis) => x.shape[axis]),
    order.map((axis) => strides[axis]),
  )
}

export function broadcast(x: Tensor, shape: Shape): Tensor {
  return sizeOf(shape) === sizeOf(x.shape) ? reshape(x, shape) : applyLinear({ kind: 'broadcast', shape }, x)
}

/** The slices of `x` at these positions along an axis. A position outside it gives `fill`. */
export function take(x: Tensor, axis: number, positions: ArrayLike<number>, fill?: number): Tensor {
  const shape = x.shape.with(axis, positions.length)
  const [size, inner, filler] = [x.shape[axis], sizeOf(shape.slice(axis + 1)), sizeOf(x.shape)]
  const sources = indices(sizeOf(shape)).map((unit) => {
    const slice = Math.floor(unit / inner)
    const position = positions[slice % positions.length]
    if (position >= 0 && position < size)
      return (Math.floor(slice / positions.length) * size + position) * inner + (unit % inner)
    if (fill === undefined) throw new Error(`it reads position ${position} of ${size}`)
    return filler
  })
  const isFilled = fill !== undefined && sources.includes(filler)
  return rearrange(isFilled ? [x, { shape: [], values: [fill] }] : [x], shape, sources)
}

export function concatenate(parts: readonly Tensor[], axis: number): Tensor {
  const [{ shape: first }] = parts
  const odd = parts.find((part) => part.shape.with(axis, 0).join() !== first.with(axis, 0).join())
  if (odd) throw new Error(`shapes [${first}] and [${odd.shape}] do not match`)
  const shape = first.with(
    axis,
    parts.reduce((size, part) => size + part.shape[axis], 0),
  )
  const sources = new Int32Array(sizeOf(shape))
  const run = sizeOf(shape.slice(axis))
  let [source, start] = [0, 0]
  for (const part of parts) {
    const own = sizeOf(part.shape.slice(axis))
    for (let at = start; at < sources.length; at += run)
      for (let k = 0; k < own; k++) sources[at + k] = source++
    start += own
  }
  return rearrange(parts, shape, sources)
}

/**
 * General indexing. For each index of the result, `sourceAt` gives an index into `x`, or undefined for 0. It must not
 * keep `index`, which is reused.
 */
export function picking(
  x: Tensor,
  shape: Shape,
  sourceAt: (index: readonly number[], unit: number) => readonly number[] | undefined,
): Tensor {
  const strides = stridesOf(x.shape)
  const index = shape.map(() => 0)
  const sources = new Int32Array(sizeOf(shape)).map((_, unit) => {
    const source = sourceAt(index, unit)?.reduce(
      (offset, position, axis) => offset + position * strides[axis],
      0,
    )
    for (let axis = shape.length - 1; axis >= 0 && ++index[axis] === shape[axis]; axis--) index[axis] = 0
    return source ?? -1
  })
  return rearrange([x], shape, sources)
}
