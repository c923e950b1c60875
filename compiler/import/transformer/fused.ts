// ONNX Runtime's own operators, as its optimiser of transformers and Optimum write them. Each is a few standard ones.

import type { OnnxAttribute } from '../../../common/onnx/protobuf.js'
import { indices } from '../../graph/shape.js'
import { Call, type Operators } from '../operators/call.js'
import { ELEMENTWISE } from '../operators/elementwise.js'
import { PRODUCTS } from '../operators/linear.js'
import { take } from '../rearrange.js'
import type { Tensor } from '../tensor.js'
import { assertEven, attendJoined } from './attention.js'
import { NORMS } from './norms.js'

const DEFAULT_EPSILON = 1e-12

/** Runs a standard operator in this node's place. Its attributes are the node's, or else the `defaults`. */
function run(
  operator: Operators[string],
  { node, opset, table, readTensor }: Call,
  inputs: readonly (Tensor | undefined)[],
  ...defaults: Partial<OnnxAttribute>[]
): Tensor {
  const attribute = [...node.attribute, ...(defaults as OnnxAttribute[])]
  return operator(new Call({ ...node, attribute }, inputs, opset, table, readTensor)) as Tensor
}

function plus(call: Call, x: Tensor, bias: Tensor | undefined): Tensor {
  return bias ? call.apply('add', x, bias) : x
}

const gelu = (approximate: string) => (call: Call) =>
  run(ELEMENTWISE.Gelu, call, [plus(call, call.input(0), call.inputs[1])], {
    name: 'approximate',
    s: new TextEncoder().encode(approximate),
  })

/** The two results between the first and the sum serve only training. */
function afterSkip(norm: Operators[string], call: Call, weights: Call['inputs'], bias?: Tensor): Tensor[] {
  const total = plus(call, call.apply('add', call.input(0), call.input(1)), bias)
  const result = run(norm, call, [total, ...weights], { name: 'epsilon', f: DEFAULT_EPSILON })
  if (call.node.output.slice(1, 3).some(Boolean)) throw new Error('it gives statistics for training')
  return [result, result, result, total]
}

/** Splits a joined tensor into its queries, keys and values. */
function thirds(joined: Tensor | undefined): (Tensor | undefined)[] {
  return [0, 1, 2].map((third) => {
    if (!joined) return undefined
    const size = (joined.shape.at(-1) as number) / 3
    return take(
      joined,
      joined.shape.length - 1,
      indices(size).map((at) => third * size + at),
    )
  })
}

/** `later` are the node's padding mask, its bias on the scores, and its earlier keys. */
function attention(
  call: Call,
  given: readonly Tensor[],
  bias: Tensor | undefined,
  later: Call['inputs'],
): Tensor {
  const [mask, onScores, past] = later
  assertEven([mask, onScores], Boolean(past || call.int('unidirectional', 0) || call.int('do_rotary', 0)))
  if (new Set(call.list('qkv_hidden_sizes')).size > 1 || given.some((each) => each?.shape.length !== 3))
    throw new Error('Veil needs its queries, keys and values alike, and each as batch × tokens × channels')
  const heads = call.int('num_heads', 1)
  const biased = thirds(bias).map((own, at) => plus(call, given[at], own))
  return attendJoined(call, biased, [heads, heads], call.float('scale', 0) || undefined)
}

export const FUSED: Operators = {
  Attention(call) {
    const [x, weights, bias, mask, past, onScores] = call.inputs
    const given = thirds(weights).map((own) => run(PRODUCTS.MatMul, call, [x, own]))
    return attention(call, given, bias, [mask, onScores, past])
  },
  BiasGelu: gelu('none'),
  FastGelu: gelu('tanh'),
  Gelu: gelu('none'),
  MultiHeadAttention: (call) =>
    attention(
      call,
      [0, 1, 2].map((at) => call.inputs[at] as Tensor),
      call.inputs[3],
      call.inputs.slice(4),
    ),
  SkipLayerNormalization: (call) =>
    afterSkip(NORMS.LayerNormalization, call, call.inputs.slice(2, 4), call.inputs[4]),
  SkipSimplifiedLayerNormalization: (call) =>
    afterSkip(NORMS.RMSNormalization, call, call.inputs.slice(2, 3), call.inputs[3]),
}
