// An ONNX file as a graph.

import { messageOf, VeilError } from '../../common/errors.js'
import { type Column, featureCount, type Link, MAX_INPUT_VALUES } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { type OnnxFile, readOnnxFile } from '../../common/onnx/file.js'
import { DataType, inputsOf, type OnnxModel, type OnnxNode, shapeOf } from '../../common/onnx/protobuf.js'
import { sum } from '../../engine/math/vectors.js'
import { type Graph, node, nodesOf } from '../graph/graph.js'
import { multipliesIn } from '../graph/operators.js'
import { indices, offsetsOf } from '../graph/shape.js'
import { fuse, withOneFirstLayer } from '../passes/fuse.js'
import { inlinedNodes } from './functions.js'
import { assertWithin, MAX_MULTIPLIES, MAX_TRACED_UNITS } from './limits.js'
import { RESHAPES } from './operators/shapes.js'
import { importPipeline, isPipeline, type PipelineSource } from './pipeline/import.js'
import { type Bounds, Table } from './pipeline/table.js'
import { rearrange } from './rearrange.js'
import { isConstant, sizeOf, type Tensor, variable } from './tensor.js'
import { trace } from './trace.js'

export interface ImportedModel {
  /** As the file has it, and with its linear operators fused. */
  readonly graph: Graph
  readonly network: Graph
  /** Of trees: the same function, with each missing cell at a distance from the splits that suits its column's range. */
  readonly within?: (bounds: Bounds) => Graph
  /** Without the batch, and channels first. */
  readonly inputShape: number[]
  /** The file takes the channels last. */
  readonly channelsLast: boolean
  /** What the file ends in, and the network leaves out. */
  readonly link?: Link
  /** What a pipeline's file says of itself. A regression has no labels. */
  readonly labels?: string[]
  readonly features?: string[]
  readonly columns?: Column[]
  readonly source: NetworkSource | PipelineSource
}

/** How to get the same logits from ONNX Runtime. */
export interface NetworkSource {
  readonly file: OnnxFile
  /** The batch included. */
  readonly feedShape: number[]
  /** For each value of one sample in the file's order, the feature that it is. */
  readonly features: Int32Array
  /** The value to fetch. */
  readonly logits: string
}

export interface ImportOptions {
  /** A regression's last Sigmoid is part of its value. */
  readonly keepsLink?: boolean
  readonly onProgress?: (done: number, total: number) => void
}

/** These keep the order of the logits, so the class is the same without them. */
const LINKS = new Map<string, Link>([
  ['Softmax', 'softmax'],
  ['LogSoftmax', 'softmax'],
  ['Sigmoid', 'sigmoid'],
])
/** Older operators broadcast by other rules, and ONNX Runtime, which checks the import, cannot run them. */
const LEAST_OPSET = 7

export async function importOnnx(path: string, options: ImportOptions = {}): Promise<ImportedModel> {
  const file = await readOnnxFile(path)
  try {
    return importModel(file, options)
  } catch (cause) {
    throw new VeilError('INVALID_ARGUMENT', `Cannot compile ${path}: ${messageOf(cause)}.`, { cause })
  }
}

function importModel(file: OnnxFile, options: ImportOptions): ImportedModel {
  const { model } = file
  const opset =
    model.opsetImport.find(({ domain }) => domain === '' || domain === 'ai.onnx')?.version ?? LEAST_OPSET
  if (opset < LEAST_OPSET)
    throw new Error(
      `it has opset ${opset}, and Veil reads ${LEAST_OPSET} and later. Export it again, or convert it with onnx.version_converter`,
    )
  const nodes = inlinedNodes(model)
  const tracing = { file, nodes, opset, onProgress: options.onProgress }
  if (isPipeline(model)) return importPipeline(tracing, options)

  const { name, batch, sampleShape, feedShape } = readInput(model)
  const { inputShape, channelsLast, features } = channelsFirst(sampleShape)
  const dropped = options.keepsLink ? undefined : droppedNode(nodes, model.graph.output[0].name)
  const logits = dropped?.input[0] ?? model.graph.output[0].name

  // A fixed batch size is baked into the graph's shapes, so the whole batch runs: one unknown sample, then zeros.
  const input = variable(node({ kind: 'input', shape: inputShape }))
  const sources = new Int32Array(sizeOf(feedShape)).fill(-1)
  sources.set(features)
  const feed = rearrange([input], feedShape, sources)
  const output = trace({ ...tracing, table: new Table() }, [[name, feed]], logits)
  if (batch > 1 && output.shape[0] !== batch)
    throw new Error(
      `its input is [${feedShape}] and its output [${output.shape}]. Put the batch first in both`,
    )
  const classes = sizeOf(output.shape) / batch
  const result = rearrange([output], [classes], indices(classes))
  if (isConstant(result)) throw new Error('its output does not depend on its input')
  if (dropped?.opType.endsWith('Softmax')) assertOverClasses(dropped, opset, output, classes)

  const graph = result.node
  assertAffordable(graph, batch)
  const network = withOneFirstLayer(fuse(graph))
  const link = dropped && LINKS.get(dropped.opType)
  return { graph, network, inputShape, channelsLast, link, source: { file, feedShape, features, logits } }
}

/** From the shapes alone, so that a large model is refused at once. */
function assertAffordable(graph: Graph, batch: number): void {
  const nodes = nodesOf(graph)
  assertWithin('too many multiplies for one input', sum(nodes.map(multipliesIn)) / batch, MAX_MULTIPLIES)
  assertWithin('too many intermediate values', sum(nodes.map(({ width }) => width)), MAX_TRACED_UNITS)
}

function readInput(model: OnnxModel): {
  name: string
  batch: number
  sampleShape: number[]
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
  const sampleShape = declared.slice(Number(hasBatch))
  if (sampleShape.length < 1 || sampleShape.length > 3 || sampleShape.includes(0)) {
    const shown = declared.map((size) => size || '?')
    throw new Error(`its input is [${shown}], and Veil needs a batch and then one to three fixed sizes`)
  }
  if (featureCount(sampleShape) > MAX_INPUT_VALUES) {
    throw new Error(
      `its input has ${featureCount(sampleShape)} values, and the limit is ${MAX_INPUT_VALUES}. Use a smaller input`,
    )
  }
  const batch = (hasBatch && declared[0]) || 1
  return { name: input.name, batch, sampleShape, feedShape: hasBatch ? [batch, ...sampleShape] : sampleShape }
}

/** ONNX does not say where the channels are. They are taken to be last when only the last size is 1 or 3. */
function channelsFirst(
  shape: number[],
): Pick<ImportedModel, 'inputShape' | 'channelsLast'> & { features: Int32Array } {
  const isChannels = (size: number): boolean => size === 1 || size === 3
  const channelsLast = shape.length === 3 && !isFlat(shape) && isChannels(shape[2]) && !isChannels(shape[0])
  if (!channelsLast) return { inputShape: shape, channelsLast, features: indices(featureCount(shape)) }
  const [height, width, channels] = shape
  const features = offsetsOf(shape, [width, 1, height * width])
  return { inputShape: [channels, height, width], channelsLast, features }
}

function droppedNode(nodes: readonly OnnxNode[], output: string): OnnxNode | undefined {
  let value = output
  for (const each of nodes.toReversed()) {
    if (each.output[0] !== value) continue
    if (LINKS.has(each.opType)) return each
    const to = each.attribute.find(({ name }) => name === 'to')?.i
    const isFloatCast = each.opType === 'Cast' && (to === DataType.float32 || to === DataType.float64)
    // log(softmax(x)) is a LogSoftmax in two steps.
    if (!Object.hasOwn(RESHAPES, each.opType) && each.opType !== 'Log' && !isFloatCast) return undefined
    value = each.input[0]
  }
  return undefined
}

/** Before opset 13 the default axis is 1, and all axes from it on are taken together. */
function assertOverClasses(
  { opType, attribute }: OnnxNode,
  opset: number,
  { shape }: Tensor,
  classes: number,
): void {
  const axis = attribute.find(({ name }) => name === 'axis')?.i ?? (opset < 13 ? 1 : -1)
  if ((opset < 13 ? featureCount(shape.slice(axis)) : shape.at(axis)) !== classes)
    throw new Error(`its last ${opType} runs over axis ${axis} of [${shape}], not over the classes`)
}
