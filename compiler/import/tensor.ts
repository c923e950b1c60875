// Row-major tensors whose cells are numbers or expressions in the input.

import { featureCount } from '../../common/models/description.js'
import type { Cell } from './algebra.js'
import { assertWithin, MAX_TENSOR_VALUES } from './limits.js'

export type Shape = readonly number[]

export interface Tensor {
  readonly shape: Shape
  readonly cells: ArrayLike<Cell>
  /** Shape arithmetic divides without a remainder. */
  readonly integer?: boolean
  /** Only of a tensor that depends on the input, and computes its cells when they are first read. */
  reshaped?(shape: Shape): Tensor
}

export function sizeOf(shape: Shape): number {
  if (!shape.every((size) => Number.isInteger(size) && size >= 0))
    throw new Error(`[${shape}] is not a shape`)
  const size = featureCount(shape)
  assertWithin(`too many values in a tensor of ${shape.join(' × ')}`, size, MAX_TENSOR_VALUES)
  return size
}

/** Calls `valueAt` for each index in row-major order. It reuses one index array. */
export function tabulate<T>(shape: Shape, valueAt: (index: readonly number[]) => T): T[] {
  const index = shape.map(() => 0)
  return Array.from({ length: sizeOf(shape) }, () => {
    const value = valueAt(index)
    for (let axis = shape.length - 1; axis >= 0 && ++index[axis] === shape[axis]; axis--) index[axis] = 0
    return value
  })
}

export function build(shape: Shape, cellAt: (index: readonly number[]) => Cell, integer?: boolean): Tensor {
  return { shape, cells: tabulate(shape, cellAt), integer }
}

export function integers(values: readonly number[], shape: Shape = [values.length]): Tensor {
  return { shape, cells: values, integer: true }
}

/** Broadcasts as NumPy does: the index may have more leading axes, and any value where the size is 1. */
export function offsetOf(shape: Shape, index: readonly number[]): number {
  const extra = index.length - shape.length
  let offset = 0
  for (let axis = 0; axis < shape.length; axis++)
    if (shape[axis] !== 1) offset = offset * shape[axis] + index[axis + extra]
  return offset
}

export function at({ shape, cells }: Tensor, index: readonly number[]): Cell {
  const cell = cells[offsetOf(shape, index)]
  if (cell === undefined) throw new Error(`it reads outside a tensor of shape [${shape}]`)
  return cell
}

export function broadcastShape(a: Shape, b: Shape): Shape {
  const rank = Math.max(a.length, b.length)
  return Array.from({ length: rank }, (_, axis) => {
    const [first, second] = [a.at(axis - rank) ?? 1, b.at(axis - rank) ?? 1]
    if (first !== second && first !== 1 && second !== 1)
      throw new Error(`shapes [${a}] and [${b}] do not match`)
    return first === 1 ? second : first
  })
}

export function reshape(tensor: Tensor, shape: Shape): Tensor {
  if (sizeOf(shape) !== sizeOf(tensor.shape))
    throw new Error(`[${tensor.shape}] cannot be reshaped to [${shape}]`)
  // The same tensor must stay the same argument of an activation.
  if (shape.join() === tensor.shape.join()) return tensor
  return tensor.reshaped?.(shape) ?? { ...tensor, shape }
}

export function transpose(tensor: Tensor, order: readonly number[]): Tensor {
  const inverse = order.map((_, axis) => order.indexOf(axis))
  const shape = order.map((axis) => tensor.shape[axis])
  const source = (index: readonly number[]): number[] => inverse.map((axis) => index[axis])
  return build(shape, (index) => at(tensor, source(index)), tensor.integer)
}

/** ONNX counts a negative axis from the end. */
export function axisOf(axis: number, rank: number): number {
  if (axis < -rank || axis >= rank) throw new Error(`there is no axis ${axis} among ${rank}`)
  return axis < 0 ? axis + rank : axis
}

export function isConstant(tensor: Tensor): boolean {
  return !tensor.reshaped && Array.prototype.every.call(tensor.cells, (cell) => typeof cell === 'number')
}

export function numbersOf(tensor: Tensor, role: string): number[] {
  if (!isConstant(tensor)) throw new Error(`its ${role} must be constant, but depends on the input`)
  return Array.from(tensor.cells as ArrayLike<number>)
}
