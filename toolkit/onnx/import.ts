// An ONNX file as a graph.

import { messageOf, VeilError } from '../../common/errors.js'
import { featureCount } from '../../common/models/description.js'
import { type OnnxFile, readOnnxFile } from '../../common/onnx/file.js'
import { DataType, inputsOf, type OnnxModel, type OnnxNode, shapeOf } from '../../common/onnx/protobuf.js'
import type { Graph } from '../../engine/graph/graph.js'
import { networkOf } from '../../engine/graph/network.js'
import { Algebra } from './algebra.js'
import { denseLayers } from './layers.js'
import { RESHAPES } from './operators/shapes.js'
import { sizeOf } from './tensor.js'
import { trace } from './trace.js'

export interface ImportedModel {
  readonly network: Graph
  /** Without the batch. */
  readonly inputShape: number[]
  /** How to get the same logits from ONNX Runtime: the shape to feed, batch included, and the value to fetch. */
  readonly source: { readonly file: OnnxFile; readonly feedShape: number[]; readonly logits: string }
}

/** These keep the order of the logits, so the class is the same without them. */
const DROPPED_WHEN_LAST = ['Softmax', 'LogSoftmax', 'Sigmoid']

export async function importOnnx(path: string): Promise<ImportedModel> {
  const file = await readOnnxFile(path)
  try {
    return importModel(file)
  } catch (cause) {
    throw new VeilError('INVALID_ARGUMENT', `Cannot compile ${path}: ${messageOf(cause)}.`, { cause })
  }
}

function importModel(file: OnnxFile): ImportedModel {
  const { name, batch, inputShape, feedShape } = readInput(file.model)
  const features = featureCount(inputShape)
  const dropped = droppedNode(file.model)
  const logits = dropped?.input[0] ?? file.model.graph.output[0].name

  // A fixed batch size is baked into the graph's shapes, so the whole batch runs: one unknown sample, then zeros.
  const algebra = new Algebra()
  const cells = Array.from({ length: sizeOf(feedShape) }, (_, i) => (i < features ? algebra.input(i) : 0))
  const output = trace(file, algebra, [name, { shape: feedShape, cells }], logits)
  const classes = output.cells.length / batch
  if (batch > 1 && output.shape[0] !== batch)
    throw new Error(
      `its input is [${feedShape}] and its output [${output.shape}]. Put the batch first in both`,
    )
  if (dropped?.opType.endsWith('Softmax')) {
    const axis = dropped.attribute.find((attribute) => attribute.name === 'axis')?.i ?? -1
    if (output.shape.at(axis) !== classes)
      throw new Error(
        `its last ${dropped.opType} runs over axis ${axis} of [${output.shape}], not over the classes`,
      )
  }
  const network = networkOf(denseLayers(algebra, features, Array.from(output.cells).slice(0, classes)))
  return { network, inputShape, source: { file, feedShape, logits } }
}

function readInput(model: OnnxModel): {
  name: string
  batch: number
  inputShape: number[]
  feedShape: number[]
} {
  const [inputs, outputs] = [inputsOf(model), model.graph.output]
  if (inputs.length !== 1 || outputs.length !== 1)
    throw new Error(
      `it has ${inputs.length} inputs and ${outputs.length} outputs, and Veil needs one of each`,
    )
  const [input] = inputs
  if (input.type?.tensorType?.elemType !== DataType.float32)
    throw new Error('its input is not float32. Export model.float() with a float32 example')

  const declared = shapeOf(input)
  const hasBatch = declared.length > 1
  const inputShape = declared.slice(Number(hasBatch))
  if (inputShape.length < 1 || inputShape.length > 3 || inputShape.includes(0)) {
    const shown = declared.map((size) => size || '?')
    throw new Error(`its input is [${shown}], and Veil needs a batch and then one to three fixed sizes`)
  }
  const batch = (hasBatch && declared[0]) || 1
  return { name: input.name, batch, inputShape, feedShape: hasBatch ? [batch, ...inputShape] : inputShape }
}

function droppedNode({ graph }: OnnxModel): OnnxNode | undefined {
  let value = graph.output[0].name
  for (const node of graph.node.toReversed()) {
    if (node.output[0] !== value) continue
    if (DROPPED_WHEN_LAST.includes(node.opType)) return node
    // log(softmax(x)) is a LogSoftmax in two steps.
    if (!Object.hasOwn(RESHAPES, node.opType) && node.opType !== 'Log') return undefined
    value = node.input[0]
  }
  return undefined
}
