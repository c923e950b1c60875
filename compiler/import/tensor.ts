// The values of an ONNX graph while it is read: constants, which are computed at once, and nodes of Veil's graph.

import { featureCount } from '../../common/models/description.js'
import { type Node, node, type Weights } from '../graph/graph.js'
import { applyAffine } from '../graph/network.js'
import { affineOf, multipliesIn } from '../graph/operators.js'
import type { Shape } from '../graph/shape.js'
import { assertWithin, MAX_CONSTANT_MULTIPLIES, MAX_TENSOR_VALUES } from './limits.js'

export interface Constant extends Weights {
  /** Set for integers, as in shape arithmetic, whose division truncates. */
  readonly integer?: boolean
}

/** A tensor that depends on the input. */
export interface Variable {
  readonly shape: Shape
  readonly node: Node
  /** Present only on a tensor that makes its node when it is first read. */
  reshaped?(shape: Shape): Variable
}

export type Tensor = Constant | Variable

export function isConstant(tensor: Tensor): tensor is Constant {
  return 'values' in tensor
}

export function isInteger(tensor: Tensor): boolean {
  return isConstant(tensor) && Boolean(tensor.integer)
}

export function variable(computed: Node): Variable {
  return { shape: computed.shape, node: computed }
}

export function integers(values: readonly number[], shape: Shape = [values.length]): Constant {
  return { shape, values, integer: true }
}

export function constantOf(tensor: Tensor, role: string): Constant {
  if (!isConstant(tensor)) throw new Error(`its ${role} must be constant, but depends on the input`)
  return tensor
}

export function numbersOf(tensor: Tensor, role: string): number[] {
  return Array.from(constantOf(tensor, role).values)
}

/** The tensor's node, in the tensor's own shape. */
export function nodeOf(tensor: Variable): Node {
  const { shape, node: computed } = tensor
  return isSameShape(shape, computed.shape) ? computed : node({ kind: 'reshape', shape }, computed)
}

/** A linear operator of one operand. On a constant it is computed at once. */
export function applyLinear(operator: Parameters<typeof node>[0], x: Tensor): Tensor {
  sizeOf(operator.shape ?? x.shape)
  if (!isConstant(x)) return variable(node(operator, nodeOf(x)))
  const made = node(operator, node({ kind: 'input', shape: x.shape }))
  assertWithin('too many multiplies of constants', multipliesIn(made), MAX_CONSTANT_MULTIPLIES)
  return { shape: made.shape, values: applyAffine(affineOf(made), [x.values]), integer: x.integer }
}

export function sizeOf(shape: Shape): number {
  if (!shape.every((size) => Number.isInteger(size) && size >= 0))
    throw new Error(`[${shape}] is not a shape`)
  const size = featureCount(shape)
  assertWithin(`too many values in a tensor of ${shape.join(' × ')}`, size, MAX_TENSOR_VALUES)
  return size
}

function isSameShape(a: Shape, b: Shape): boolean {
  return a.join() === b.join()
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
  // Returning the same object keeps it recognisable as an activation's argument.
  if (isSameShape(shape, tensor.shape)) return tensor
  if (isConstant(tensor)) return { ...tensor, shape }
  return tensor.reshaped?.(shape) ?? { shape, node: tensor.node }
}

/** ONNX counts a negative axis from the end. */
export function axisOf(axis: number, rank: number): number {
  if (axis < -rank || axis >= rank) throw new Error(`there is no axis ${axis} among ${rank}`)
  return axis < 0 ? axis + rank : axis
}
