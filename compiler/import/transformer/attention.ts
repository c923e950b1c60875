// Imports attention: a product of two tensors, a softmax, and a product with a third. The mask is read as all ones, so
// however an exporter spells it, it comes to constants that change nothing. Veil's attention then leaves padding out by
// itself, and the check against ONNX Runtime, on padded texts, confirms that the file does the same.

import { node } from '../../graph/graph.js'
import type { Shape } from '../../graph/shape.js'
import { normaliserAt } from '../ending/normalisers.js'
import type { Call, Operators } from '../operators/call.js'
import { PRODUCTS } from '../operators/linear.js'
import { Pointwise } from '../pointwise.js'
import { transpose } from '../rearrange.js'
import {
  type Constant,
  isConstant,
  reshape,
  sizeOf,
  type Tensor,
  type Variable,
  variable,
} from '../tensor.js'

/** Exporters floor masked scores at the least float. A floor under this changes nothing. */
const NO_FLOOR = -1e30

const UNEVEN =
  'its attention has a causal mask, a window or a bias for each position. Veil takes attention in which every token ' +
  'sees all others, but for padding'

/** Queries times keys, which only a softmax may read. */
class Scores implements Variable {
  constructor(
    readonly shape: Shape,
    /** [heads, tokens, size], and [heads, size, tokens]. */
    readonly queries: Tensor,
    readonly keys: Tensor,
  ) {}

  get node(): never {
    throw new Error(
      'it multiplies two tensors that depend on the text, and no softmax follows as in attention',
    )
  }

  reshaped(shape: Shape): Variable {
    return new Scores(shape, this.queries, this.keys)
  }
}

function isEven({ values }: Constant): boolean {
  return Array.prototype.every.call(values, (value) => value === values[0])
}

/**
 * Strips the steps that only scale a tensor or change nothing, and returns what is left with the product of their
 * gains.
 */
function unscaled(tensor: Tensor): { base: Tensor; gain: number } {
  if (!(tensor instanceof Pointwise) || tensor.variables.length > 1) return { base: tensor, gain: 1 }
  const { primitive, operands, variables } = tensor
  const constant = operands.find(isConstant)
  if (constant && !isEven(constant)) throw new Error(UNEVEN)
  const number = constant?.values[0] ?? 0
  const inner = unscaled(variables[0])
  const comesFirst = operands[0] === variables[0]
  if (primitive === 'multiply') return { ...inner, gain: inner.gain * number }
  if (primitive === 'divide' && comesFirst) return { ...inner, gain: inner.gain / number }
  const changesNothing =
    primitive === undefined ||
    ((primitive === 'add' || (primitive === 'subtract' && comesFirst)) && number === 0) ||
    (primitive === 'max' && number < NO_FLOOR) ||
    (primitive === 'choose' && operands[number ? 1 : 2] === variables[0])
  return changesNothing ? inner : { base: tensor, gain: 1 }
}

function followsSoftmax(tensor: Tensor): boolean {
  if (tensor instanceof Pointwise) return tensor.variables.length === 1 && followsSoftmax(tensor.variables[0])
  return normaliserAt((tensor as Variable).node) !== undefined
}

function byHeads(x: Tensor): Tensor {
  const matrix = x.shape.slice(-2)
  return reshape(x, [sizeOf(x.shape) / sizeOf(matrix), ...matrix])
}

/** `given` is the queries, keys and values. Each is [heads, tokens, size], and so is the result. */
function attend(call: Call, given: readonly Tensor[], gain = given[0].shape[2] ** -0.5): Tensor {
  const [heads, tokens, size] = given[0].shape
  if (given.some(({ shape }) => shape.join() !== given[0].shape.join()))
    throw new Error(
      `its queries, keys and values are ${given.map(({ shape }) => `[${shape}]`).join(', ')}, and Veil needs them alike`,
    )
  const operands = given
    .with(0, call.apply('multiply', given[0], gain))
    .map((each) => (transpose(each, [1, 0, 2]) as Variable).node)
  const attended = variable(node({ kind: 'attention', heads, shape: [tokens, heads * size] }, ...operands))
  return transpose(reshape(attended, [tokens, heads, size]), [1, 0, 2])
}

function matMul(call: Call): Tensor | Tensor[] {
  const [left, right] = call.allInputs()
  if (isConstant(left) || isConstant(right)) return PRODUCTS.MatMul(call)
  const shape = left.shape.with(-1, right.shape.at(-1) as number)
  if (!followsSoftmax(left)) return new Scores(shape, byHeads(left), byHeads(right))
  const weights = unscaled(left)
  const softmax = normaliserAt((weights.base as Variable).node)
  const scores = softmax?.kind === 'softmax' && softmax.stride === 1 ? unscaled(softmax.operand) : undefined
  if (!(scores?.base instanceof Scores))
    throw new Error('its attention weights are not the softmax, over the keys, of queries times keys alone')
  const { queries, keys } = scores.base
  const attended = attend(call, [queries, transpose(keys, [0, 2, 1]), byHeads(right)], scores.gain)
  return call.apply('multiply', reshape(attended, shape), weights.gain)
}

/** Throws unless every token sees all others. Padding does not count, since the mask is read as all ones. */
export function assertEven(masks: Call['inputs'], isUneven: boolean): void {
  if (isUneven || masks.some((mask) => mask && !(isConstant(mask) && isEven(mask)))) throw new Error(UNEVEN)
}

/**
 * Attention on queries, keys and values that are [1, tokens, channels]. `heads` has the queries' count and the others'.
 */
export function attendJoined(
  call: Call,
  given: readonly Tensor[],
  heads: readonly [number, number],
  gain?: number,
): Tensor {
  const [{ shape }] = given
  const parted = given.map((each, at) => {
    const own = heads[Math.min(at, 1)]
    return transpose(reshape(each, [each.shape[1], own, each.shape[2] / own]), [1, 0, 2])
  })
  return reshape(transpose(attend(call, parted, gain), [1, 0, 2]), shape)
}

/** ONNX's own operator, from opset 23. Its inputs have an axis for the heads, or it says how many there are. */
function fused(call: Call): Tensor {
  const [mask, past] = call.inputs.slice(3)
  assertEven([mask], Boolean(past || call.int('is_causal', 0) || call.float('softcap', 0)))
  const given = call.inputs.slice(0, 3) as Tensor[]
  const [{ shape }] = given
  const gain = call.attribute('scale')?.f
  return shape.length === 3
    ? attendJoined(call, given, [call.int('q_num_heads', 1), call.int('kv_num_heads', 1)], gain)
    : reshape(attend(call, given.map(byHeads), gain), shape)
}

export const ATTENTION: Operators = {
  Attention: fused,
  MatMul: matMul,
  /** A softmax gives NaN only where every key is padding, and a text has at least one token. */
  IsNaN: (call) => ({ shape: call.input(0).shape, values: new Float64Array(sizeOf(call.input(0).shape)) }),
}
