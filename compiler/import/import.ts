// An ONNX file as a graph.

import { messageOf, VeilError } from '../../common/errors.js'
import { type Column, featureCount, MAX_INPUT_VALUES } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { type OnnxFile, readOnnxFile } from '../../common/onnx/file.js'
import { DataType, inputsOf, type OnnxModel, shapeOf } from '../../common/onnx/protobuf.js'
import { sum } from '../../engine/math/vectors.js'
import { type Graph, node, nodesOf } from '../graph/graph.js'
import { layersOf } from '../graph/network.js'
import { multipliesIn } from '../graph/operators.js'
import { indices, offsetsOf } from '../graph/shape.js'
import { MOST_TILED_MULTIPLIES, suitsFrames } from '../layout/frame.js'
import { fuse, withOneFirstLayer } from '../passes/fuse.js'
import { lastStepOf, withIdioms } from './ending/idioms.js'
import { type Meaning, type Reveal, splitEnding } from './ending/meaning.js'
import { assertNoNormaliser } from './ending/normalisers.js'
import { inlinedNodes } from './functions.js'
import {
  assertOutputCount,
  assertWithin,
  MAX_FUSED_WEIGHTS,
  MAX_MULTIPLIES,
  MAX_TRACED_UNITS,
} from './limits.js'
import { chosenOutput } from './outputs.js'
import { importPipeline, isPipeline, type PipelineSource } from './pipeline/import.js'
import { type Bounds, Table } from './pipeline/table.js'
import { rearrange } from './rearrange.js'
import { isConstant, sizeOf, variable } from './tensor.js'
import { trace } from './trace.js'
import { fuseTransformer, type TextPorts, textInputs } from './transformer/network.js'
import { withTransformerOperators } from './transformer/operators.js'

export interface ImportedModel extends Meaning {
  /** The graph as the file has it, and below it the same with its linear operators fused. */
  readonly graph: Graph
  readonly network: Graph
  /**
   * For trees: gives the same function, with each missing cell placed at a distance from the splits that suits its
   * column's range.
   */
  readonly within?: (bounds: Bounds) => Graph
  /** For an image network that is fused for tiles: gives the same function fused for frames, whose weights take less memory. */
  readonly inFrames?: () => Graph
  /** The input's shape, without the batch and with channels first. */
  readonly inputShape: number[]
  /** The file takes the channels last. */
  readonly channelsLast: boolean
  /** The names that a pipeline's file gives. A regression has no labels. */
  readonly labels?: string[]
  readonly features?: string[]
  readonly columns?: Column[]
  readonly source: NetworkSource | PipelineSource
}

/** How to get the same answers from ONNX Runtime. */
export interface NetworkSource {
  readonly file: OnnxFile
  /** The shape of the file's input, with the batch. */
  readonly feedShape: number[]
  /** For each value of one sample in the file's order, the feature that it is. */
  readonly features: Int32Array
  /** The value to fetch: the output, or the logits before its last softmax or sigmoid. */
  readonly fetched: string
  readonly areLogits: boolean
}

export interface ImportOptions {
  /** What the model will reveal, which decides the last steps that the client can take. By default, `scores`. */
  readonly reveal?: Reveal
  /** Which output to compile, of a file with several. */
  readonly output?: string
  /**
   * The private part after an encoder, to import in place of the file. Its input is not an image, so its channels are
   * not moved.
   */
  readonly head?: OnnxFile
  /** The two inputs of a head that takes a text's padding mask too. */
  readonly ports?: TextPorts
  readonly onProgress?: (done: number, total: number) => void
}

/** Older operators broadcast by other rules, and ONNX Runtime, which checks the import, cannot run them. */
const LEAST_OPSET = 7

export async function importOnnx(path: string, options: ImportOptions = {}): Promise<ImportedModel> {
  const file = options.head ?? (await readOnnxFile(path))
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

  const outputName = chosenOutput(model, options.output)
  const { name, batch, sampleShape, feedShape } = readInput(model)
  const { inputShape, channelsLast, features } = channelsFirst(sampleShape, !options.head)

  // A fixed batch size is baked into the graph's shapes, so the whole batch runs: one unknown sample, then zeros.
  const input = variable(node({ kind: 'input', shape: inputShape }))
  const sources = new Int32Array(sizeOf(feedShape)).fill(-1)
  sources.set(features)
  const feed = rearrange([input], feedShape, sources)
  const { ports } = options
  const read = ports ? withTransformerOperators(nodes) : nodes
  const output = trace(
    { ...tracing, nodes: withIdioms(read, outputName, false), table: new Table() },
    ports ? textInputs(ports, feed) : [[name, feed]],
    outputName,
  )
  if (batch > 1 && output.shape[0] !== batch)
    throw new Error(
      `its input is [${feedShape}] and its output [${output.shape}]. Put the batch first in both`,
    )
  const classes = sizeOf(output.shape) / batch
  if (!isConstant(output)) assertAffordable(output.node, batch)
  assertOutputCount(classes)
  const result = rearrange([output], [classes], indices(classes))
  const { scores, ...meaning } = splitEnding(result, { reveal: options.reveal ?? 'scores' })
  if (isConstant(scores)) throw new Error('its output does not depend on its input')
  const graph = scores.node
  const mayFrame = !ports && suitsFrames(graph)
  const isFramed = mayFrame && multipliesForOneInput(graph, batch) > MOST_TILED_MULTIPLIES
  const network = ports ? fuseTransformer(graph) : fuse(graph, isFramed)
  const inFrames = mayFrame && !isFramed ? () => withOneFirstLayer(fuse(graph, true)) : undefined
  const weights = layersOf(network).flatMap(({ map }) => map.matrices.map((matrix) => matrix.weights))
  const weightCount = sum(Array.from(new Set(weights), ({ length }) => length))
  assertWithin("too many weights, with those for each image's borders", weightCount, MAX_FUSED_WEIGHTS)
  assertNoNormaliser(network)
  // Asking for the logits themselves keeps a saturated softmax from hiding a difference.
  const last = lastStepOf(nodes, outputName)
  const logits = meaning.link && last && /Softmax|Sigmoid/.test(last.opType) ? last.input[0] : undefined
  const source = { file, feedShape, features, fetched: logits ?? outputName, areLogits: logits !== undefined }
  return {
    ...meaning,
    graph,
    network: withOneFirstLayer(network),
    inFrames,
    inputShape,
    channelsLast,
    source,
  }
}

function multipliesForOneInput(graph: Graph, batch: number): number {
  return sum(nodesOf(graph).map(multipliesIn)) / batch
}

/** Checks the cost from the shapes alone, so that a large model is refused at once. */
function assertAffordable(graph: Graph, batch: number): void {
  const nodes = nodesOf(graph)
  assertWithin('too many multiplies for one input', multipliesForOneInput(graph, batch), MAX_MULTIPLIES)
  assertWithin('too many intermediate values', sum(nodes.map(({ width }) => width)), MAX_TRACED_UNITS)
}

function readInput(model: OnnxModel): {
  name: string
  batch: number
  sampleShape: number[]
  feedShape: number[]
} {
  const inputs = inputsOf(model)
  if (inputs.length !== 1) {
    const names = inputs.map(({ name }) => JSON.stringify(name)).join(', ')
    throw new Error(
      `it has ${inputs.length} inputs, ${names}, and Veil takes one. Export it with them joined into one`,
    )
  }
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
  mayBeImage: boolean,
): Pick<ImportedModel, 'inputShape' | 'channelsLast'> & { features: Int32Array } {
  const isChannels = (size: number): boolean => size === 1 || size === 3
  const channelsLast =
    mayBeImage && shape.length === 3 && !isFlat(shape) && isChannels(shape[2]) && !isChannels(shape[0])
  if (!channelsLast) return { inputShape: shape, channelsLast, features: indices(featureCount(shape)) }
  const [height, width, channels] = shape
  const features = offsetsOf(shape, [width, 1, height * width])
  return { inputShape: [channels, height, width], channelsLast, features }
}
