// A text encoder is fed its mask in the type that it casts it to, which must change none of its values.

import { expect, test } from 'vitest'
import { feedsOf } from '../../common/encoder/feeds.js'
import { withMaskAsCast } from '../../common/encoder/mask-type.js'
import { DataType } from '../../common/onnx/protobuf.js'
import { openGraph } from '../../common/onnx/runtime.js'
import { withTokenInputs } from '../support/encoders.js'
import { OnnxGraph } from '../support/onnx.js'

const MASK = 'attention_mask'
const terms = { input: { kind: 'text', maxTokens: 4, padId: 0 }, batch: 1 }
const prepared = { values: Float32Array.of(5, 6, 7, 8), length: 3 }

const floats = (graph, x) => graph.op('Cast', [x], { to: DataType.float32 })
const scaled = (graph, x) => graph.op('Mul', [floats(graph, x), floats(graph, 'input_ids')])
const chosen = (graph) =>
  graph.op('Where', [
    graph.op('Cast', [MASK], { to: DataType.bool }),
    floats(graph, 'input_ids'),
    graph.scalar(0),
  ])
const reshaped = (graph) =>
  graph.op('Reshape', [graph.op('Unsqueeze', [MASK, graph.ints([1])]), graph.op('Shape', [MASK])])

test.each([
  ['cast to booleans', 'bool', chosen],
  ['reshaped and cast to floats', 'float32', (graph) => scaled(graph, reshaped(graph))],
  ['cast to two types', 'int64', (graph) => graph.op('Max', [chosen(graph), scaled(graph, MASK)])],
  [
    'cast, and also used as integers',
    'int64',
    (graph) => graph.op('Min', [chosen(graph), floats(graph, graph.op('Mul', [MASK, 'input_ids']))]),
  ],
])('a mask that is %s is fed as %s', async (_, type, build) => {
  const graph = new OnnxGraph([])
  const file = withTokenInputs(graph, build(graph), ['input_ids', MASK])
  const session = await openGraph({ bytes: withMaskAsCast(file, 'The encoder') })
  expect(session.inputs.map((input) => input.type)).toEqual(['int64', type])
  const [output] = await session.run(feedsOf(terms, session.inputs, prepared)).finally(session.close)
  expect(output).toEqual({ data: Float32Array.of(5, 6, 7, 0), shape: [1, 4] })
})
