// Tiny transformers, written as exporters write theirs.

import { DataType, encodeModel } from '../../common/onnx/protobuf.js'
import { VOCABULARY, withTokenInputs } from './encoders.js'
import { OnnxGraph, scattered } from './onnx.js'

export const CLASSES = 3
export const DEFAULTS = {
  tokens: 8,
  width: 12,
  heads: 3,
  hidden: 20,
  layers: 1,
  /** How large the scores of attention are. */
  sharpness: 1,
  /**
   * `fused` is PyTorch's from opset 17 on, `spelt` Optimum's before it, and `attention` has the operator of opset 23.
   * `runtime` and `multi-head` have ONNX Runtime's own operators, with either of its two for attention.
   */
  spelling: 'fused',
  /** `sum` counts padding too. */
  pooling: 'mean',
  normalisesFirst: false,
  isCausal: false,
  /** One word's embedding is this many times the others'. */
  outlier: 1,
}

/** Builds a transformer's ONNX file, and gives the name of each layer's result with it. */
export function transformer(changes = {}) {
  const settings = { ...DEFAULTS, ...changes }
  const { tokens, width, heads, hidden, layers, sharpness, spelling, pooling, normalisesFirst } = settings
  const graph = new OnnxGraph([])
  const op = (opType, input, attributes = {}) => graph.op(opType, input, attributes)
  const random = (dims, gain, offset = 0) => {
    const size = dims.reduce((a, b) => a * b)
    return graph.floats(
      dims,
      scattered(size, graph.tensors.length).map((value) => offset + gain * value),
    )
  }
  const dense = (x, from, to, gain = 1) =>
    op('Add', [random([to], 0.2), op('MatMul', [x, random([from, to], gain * Math.sqrt(2 / from))])])
  const meanOf = (x) => op('ReduceMean', [x, graph.ints([-1])])

  const isOptimised = ['runtime', 'multi-head'].includes(spelling)
  /** One of ONNX Runtime's own operators, and the names of its results. */
  function runtimeOp(opType, input, attributes = {}, results = 1) {
    graph.opWithOutputs(results, opType, input, attributes)
    return Object.assign(graph.nodes.at(-1), { domain: 'com.microsoft' }).output
  }
  const normWeights = () => [random([width], 0.3, 1), random([width], 0.2)]

  function layerNorm(x) {
    const [gain, bias] = normWeights()
    if (spelling !== 'spelt') return op('LayerNormalization', [x, gain, bias], { epsilon: { float: 1e-5 } })
    const centred = op('Sub', [x, meanOf(x)])
    const variance = meanOf(op('Pow', [centred, graph.scalar(2)]))
    const deviation = op('Sqrt', [op('Add', [variance, graph.scalar(1e-5)])])
    return op('Add', [op('Mul', [op('Div', [centred, deviation]), gain]), bias])
  }
  function gelu(x) {
    if (isOptimised)
      return runtimeOp(spelling === 'runtime' ? 'BiasGelu' : 'FastGelu', [x, random([hidden], 0.2)])[0]
    if (spelling !== 'spelt') return op('Gelu', [x])
    const curve = op('Add', [op('Erf', [op('Div', [x, graph.scalar(Math.SQRT2)])]), graph.scalar(1)])
    return op('Mul', [op('Mul', [x, curve]), graph.scalar(0.5)])
  }

  const whole = (x) => op('Cast', [x], { to: DataType.int32 })
  const mask = op('Cast', ['attention_mask'], { to: DataType.float32 })
  const ofKeys = op('Unsqueeze', [mask, graph.ints([1, 2])])
  const isSeen = op('Expand', [op('Greater', [ofKeys, graph.scalar(0)]), graph.ints([1, 1, tokens, tokens])])
  const causal = Array.from({ length: tokens ** 2 }, (_, at) => (at % tokens > at / tokens ? -1e9 : 0))
  const added =
    spelling === 'spelt'
      ? op('Mul', [op('Sub', [graph.scalar(1), ofKeys]), graph.scalar(-3.4e38)])
      : op('Where', [isSeen, graph.scalar(0), graph.scalar(Number.NEGATIVE_INFINITY)])
  const bias = settings.isCausal ? op('Add', [added, graph.floats([tokens, tokens], causal)]) : added

  function attention(x) {
    const size = width / heads
    const own = { num_heads: heads, unidirectional: Number(settings.isCausal) }
    if (spelling === 'runtime') {
      const weights = [random([width, 3 * width], 0.4), random([3 * width], 0.2)]
      return dense(runtimeOp('Attention', [x, ...weights, length], own)[0], width, width)
    }
    const [q, k, v] = [sharpness, 1, 1].map((gain) => dense(x, width, width, gain))
    if (spelling === 'multi-head') {
      const input = [q, k, v, random([3 * width], 0.2), whole('attention_mask')]
      return dense(runtimeOp('MultiHeadAttention', input, own)[0], width, width)
    }
    if (spelling === 'attention')
      return dense(
        op('Attention', [q, k, v, isSeen], { q_num_heads: heads, kv_num_heads: heads }),
        width,
        width,
      )
    const parted = (each, perm) =>
      op('Transpose', [op('Reshape', [each, graph.ints([0, 0, heads, size])])], { perm })
    const product = op('MatMul', [parted(q, [0, 2, 1, 3]), parted(k, [0, 2, 3, 1])])
    const shares = op('Softmax', [op('Add', [op('Div', [product, graph.scalar(Math.sqrt(size))]), bias])])
    const weights =
      spelling === 'spelt' ? shares : op('Where', [op('IsNaN', [shares]), graph.scalar(0), shares])
    const mixed = op('Transpose', [op('MatMul', [weights, parted(v, [0, 2, 1, 3])])], { perm: [0, 2, 1, 3] })
    return dense(op('Reshape', [mixed, graph.ints([0, 0, width])]), width, width)
  }
  const feedForward = (x) => dense(gelu(dense(x, width, hidden)), hidden, width)
  function residual(x, block) {
    if (isOptimised)
      return runtimeOp('SkipLayerNormalization', [block(x), x, ...normWeights(), random([width], 0.2)])[0]
    return normalisesFirst ? op('Add', [x, block(layerNorm(x))]) : layerNorm(op('Add', [x, block(x)]))
  }

  function pooled(x) {
    if (pooling === 'first')
      return op('Tanh', [dense(op('Gather', [x, graph.ints([0], [])], { axis: 1 }), width, width)])
    const counted = pooling === 'sum' ? x : op('Mul', [x, op('Unsqueeze', [mask, graph.ints([-1])])])
    const total = op('ReduceSum', [counted, graph.ints([1])], { keepdims: 0 })
    const mean = op('Div', [total, op('ReduceSum', [mask, graph.ints([1])])])
    const length = op('Clip', [op('ReduceL2', [mean, graph.ints([1])]), graph.scalar(1e-12)])
    return op('Div', [mean, op('Expand', [length, op('Shape', [mean])])])
  }

  const table = scattered(VOCABULARY.length * width, 1).map((value, at) =>
    VOCABULARY[Math.floor(at / width)] === 'card' ? settings.outlier * value : value,
  )
  const [words, places] = [graph.floats([VOCABULARY.length, width], table), random([tokens, width], 0.5)]
  const [embedded, length] = isOptimised
    ? runtimeOp(
        'EmbedLayerNormalization',
        [whole('input_ids'), '', words, places, '', ...normWeights(), whole('attention_mask')],
        {},
        2,
      )
    : [op('Add', [op('Gather', [words, 'input_ids']), places])]
  const results = [embedded]
  while (results.length <= layers) results.push(residual(residual(results.at(-1), attention), feedForward))
  const last = normalisesFirst ? layerNorm(results[layers]) : results[layers]
  const output = pooling === 'none' ? last : dense(pooled(last), width, CLASSES, 4)
  const file = withTokenInputs(graph, output, ['input_ids', 'attention_mask'])
  const opset = isOptimised
    ? { domain: 'com.microsoft', version: 1 }
    : spelling === 'attention' && { version: 23 }
  return { file: opset ? Buffer.concat([file, encodeModel({ opsetImport: [opset] })]) : file, results }
}

/** Texts of every length up to a few words past `tokens`. */
export function texts(count, tokens) {
  const words = VOCABULARY.filter((word) => /^[a-z]+$/.test(word))
  const draws = scattered(count * (tokens + 2), 3)
  return Array.from({ length: count }, (_, text) =>
    Array.from(draws.subarray(text * (tokens + 2)).subarray(0, 1 + (text % (tokens + 1))))
      .map((draw) => words[Math.floor(1e4 * Math.abs(draw)) % words.length])
      .join(' '),
  )
}
