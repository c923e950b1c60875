// Tiny networks that take a text or a photograph, and what they should give.

import { DataType } from '../../common/onnx/protobuf.js'
import { OnnxGraph, scattered } from './onnx.js'

export const WIDTH = 8
export const CLASSES = 3

const SPECIAL = ['[PAD]', '[UNK]', '[CLS]', '[SEP]']
const WORDS = "where is my card ? , ' lost cafe ##s a b na ca ou οδοσ οδος 我 的 卡 𠮷 😀 café crème".split(
  ' ',
)
export const VOCABULARY = [...SPECIAL, ...WORDS]

/** A tokenizer.json like that of an uncased BERT. */
export function tokenizerJson(changes = {}) {
  const flags = { single_word: false, lstrip: false, rstrip: false, normalized: false, special: true }
  return JSON.stringify({
    version: '1.0',
    added_tokens: SPECIAL.map((content, id) => ({ id, content, ...flags })),
    normalizer: { type: 'BertNormalizer', clean_text: true, handle_chinese_chars: true, lowercase: true },
    pre_tokenizer: { type: 'BertPreTokenizer' },
    post_processor: { type: 'BertProcessing', cls: ['[CLS]', 2], sep: ['[SEP]', 3] },
    decoder: null,
    model: {
      type: 'WordPiece',
      unk_token: '[UNK]',
      continuing_subword_prefix: '##',
      max_input_chars_per_word: 100,
      vocab: Object.fromEntries(VOCABULARY.map((token, id) => [token, id])),
    },
    ...changes,
  })
}

/** As `graph.encode`, with these inputs of tokens. */
export function withTokenInputs(graph, output, names = ['input_ids']) {
  const shape = { dim: [{ dimParam: 'batch' }, { dimParam: 'tokens' }] }
  const input = names.map((name) => ({ name, type: { tensorType: { elemType: DataType.int64, shape } } }))
  const { nodes: node, tensors: initializer } = graph
  return graph.encode(output, {
    graph: { name: 'test', node, initializer, input, output: [{ name: output }] },
  })
}

const EMBEDDINGS = scattered(VOCABULARY.length * WIDTH, 1)

/** Rows enough for the table to reach ONNX Runtime as external data. */
export const LARGE_TABLE = 4096

/** An encoder that gives a row for each token. A larger `size` adds rows that no token reads. */
export function textEncoder(size = VOCABULARY.length) {
  const graph = new OnnxGraph([])
  const rows = graph.op('Gather', [graph.floats([size, WIDTH], scattered(size * WIDTH, 1)), 'input_ids'])
  return withTokenInputs(graph, rows)
}

/** What `textEncoder` gives for these words, with mean pooling and normalised. */
export function embeddingOf(...words) {
  const ids = ['[CLS]', ...words, '[SEP]'].map((word) => VOCABULARY.indexOf(word))
  const sums = Array.from({ length: WIDTH }, (_, unit) =>
    ids.reduce((total, id) => total + EMBEDDINGS[id * WIDTH + unit], 0),
  )
  return sums.map((value) => value / Math.hypot(...sums))
}

export const headWeights = (seed = 2) => scattered(CLASSES * WIDTH, seed)

function withHead(graph, features, seed) {
  return graph.op('Gemm', [features, graph.floats([CLASSES, WIDTH], headWeights(seed))], { transB: 1 })
}

export function linearHead() {
  const graph = new OnnxGraph([1, WIDTH])
  return graph.encode(withHead(graph, graph.input))
}

export function scoresOf(embedding) {
  const weights = headWeights()
  return Array.from({ length: CLASSES }, (_, row) =>
    embedding.reduce((total, value, unit) => total + value * weights[row * WIDTH + unit], 0),
  )
}

/** Where `photographModel` is cut: timm's name for the input of a ResNet's last layer. */
export const FEATURES = '/global_pool/flatten/Flatten_output_0'

/** An image model whose public part has an operator that does not compile. `seed` changes only the last layer. */
export function photographModel({ side = 16, seed = 2 } = {}) {
  const graph = new OnnxGraph([1, 3, side, side])
  const strides = [side / 4, side / 4]
  const convolved = graph.op('Conv', [graph.input, graph.floats([WIDTH, 3, 3, 3])], { strides })
  const pooled = graph.op('GlobalAveragePool', [graph.op('Softmax', [convolved], { axis: 1 })])
  graph.nodes.push({ opType: 'Flatten', input: [pooled], output: [FEATURES], attribute: [] })
  return graph.encode(withHead(graph, FEATURES, seed))
}

/** A photograph of coloured stripes. */
export function photograph(width, height, seed = 0) {
  const data = new Uint8Array(3 * width * height).map((_, at) => {
    const [colour, x, y] = [at % 3, Math.floor(at / 3) % width, Math.floor(at / 3 / width)]
    return (x * (17 + 5 * colour) + y * y * 3 + (colour + 1) * seed * 41) % 256
  })
  return { data, width, height, channels: 3 }
}
