// Makes an `encoder.veil` from a network of its own, or from the first part of a whole model. The same graph, weights,
// tokenizer and options give the same bytes on any machine.

import { dequal } from 'dequal'
import { blankOf, feedShapeOf, feedsOf } from '../../common/encoder/feeds.js'
import { ENCODER_FORMAT, type EncoderTerms, packEncoder, refOf } from '../../common/encoder/file.js'
import { MASK_CHANNELS } from '../../common/encoder/mask.js'
import { ListingError, messageOf, VeilError } from '../../common/errors.js'
import { type EncoderRef, featureCount, MAX_INPUT_VALUES } from '../../common/models/description.js'
import { type OnnxFile, readOnnxFile } from '../../common/onnx/file.js'
import { DataType, type OnnxNode, type OnnxTensor } from '../../common/onnx/protobuf.js'
import { type Fetched, openGraph } from '../../common/onnx/runtime.js'
import { sum } from '../../engine/math/vectors.js'
import type { TextPorts } from '../import/transformer/network.js'
import { demand } from '../settings.js'
import { anonymous, controlFlowIn, type Part, parsed, SourceGraph, type Weight, weightsIn } from './cut.js'
import { type EncoderInput, encoderInputOf, type PreparationOptions, typeOf } from './preparation.js'
import { embeddingsOf, maskInputOf, parting } from './text.js'

export interface EncoderOptions extends PreparationOptions {
  /** The tensor that the encoder gives. By default, the file's output. */
  readonly until?: string
  readonly pooling?: EncoderTerms['pooling']
  readonly normalize?: boolean
}

export interface BuiltEncoder {
  readonly bytes: Uint8Array
  readonly ref: EncoderRef
  readonly terms: EncoderTerms
  /** Every weight that becomes public, under its name in the owner's file. */
  readonly weights: readonly Weight[]
}

const OUTPUT = 'embedding'
const PREPARED = 'prepared input'
/** The most places to cut that an error lists. It shows the last ones, which leave the server least to do. */
const MOST_PLACES = 48

const VARYING = "The size of the encoder's output depends on its input's values. Export it with fixed shapes."

const figure = (count: number): string => count.toLocaleString('en')

/**
 * Builds an encoder from a whole file. `width` is how many values the head takes, which picks among several outputs.
 */
export async function buildEncoder(
  path: string,
  options: EncoderOptions & { readonly width?: number } = {},
): Promise<BuiltEncoder> {
  const network = new SourceGraph(await readOnnxFile(path))
  const { until, pooling, width } = options
  if (until !== undefined && !network.has(until))
    throw await wrongPlace(
      network,
      network.outputs,
      `${path} has no tensor ${JSON.stringify(until)}.`,
      options,
    )
  const candidates = until === undefined ? network.outputs : [until]
  const { values, takes, isFixed } = await probe(network, candidates, options)
  const widthOf = ({ shape }: Fetched): number | undefined =>
    pooling ? (shape.length === 3 ? shape[2] : undefined) : featureCount(shape) / takes.batch
  const fitting = candidates.filter((_, at) => candidates.length === 1 || widthOf(values[at]) === width)
  demand(
    fitting.length === 1,
    `${path} has the outputs ${candidates.map((name, at) => `${JSON.stringify(name)} [${values[at].shape}]`).join(', ')}. ` +
      'Name the one that the model takes with --public-until, and give --pooling if it has a row for each token.',
  )
  demand(isFixed, VARYING)
  return publicPart(network, fitting[0], values[candidates.indexOf(fitting[0])], options)
}

/**
 * Cuts a model into an encoder and a private `head`, which is a model of its own. `output` picks among the file's
 * outputs. Without a `place`, a text model is cut after its embeddings, and an image network at its input, so that
 * its encoder only prepares photographs.
 */
export async function cutModel(
  path: string,
  place: string | undefined,
  options: PreparationOptions & { readonly output?: string } = {},
): Promise<{ encoder: BuiltEncoder; head: OnnxFile; tied: Weight[]; ports?: TextPorts }> {
  const prepared = (place ?? options.tokenizer) === undefined ? PREPARED : undefined
  const network = new SourceGraph(await readOnnxFile(path), prepared)
  const chosen = network.outputs.filter((name) => name === options.output)
  const outputs = chosen.length > 0 ? chosen : network.outputs
  const maskInput = maskInputOf(network, options)
  const beside = maskInput ? [maskInput.name] : []
  const until = place ?? prepared ?? embeddingsOf(network, outputs, beside)
  const shapes = network.has(until) ? network.shapesAcross(until, outputs, beside) : undefined
  if (!shapes) {
    const cause = network.has(until)
      ? `cannot be cut at ${JSON.stringify(until)}: what comes after must depend on the input through that alone`
      : `has no tensor ${JSON.stringify(until)}`
    throw await wrongPlace(network, outputs, `${path} ${cause}.`, options)
  }
  const { values, isFixed } = await probe(network, [until, ...shapes], options)
  demand(isFixed, VARYING)
  const [value, ...sizes] = values
  const rest = network.partFor(outputs, [until, ...shapes])
  const mask = maskInput && rest.inputs.includes(maskInput.name) ? maskInput : undefined
  const encoder = await publicPart(network, until, value, options, mask && true)

  const port = [encoder.terms.batch, ...encoder.terms.outputShape]
  const name = port.join() === value.shape.join() ? until : `${until} (sent)`
  const start = mask ? parting(name, port[2], until, mask) : reshaping(name, until, value.shape)
  const part = {
    ...rest,
    nodes: [...start.nodes, ...rest.nodes],
    initializers: [
      ...rest.initializers,
      ...shapes.map((each, at) => integers(each, sizes[at].shape, sizes[at].data as BigInt64Array)),
      ...start.initializers,
    ],
  }
  const head = parsed(network.fileOf(part, [{ name, dataType: DataType.float32, shape: port }], outputs))
  const published = new Set(encoder.weights.map((weight) => weight.name))
  const tied = weightsIn(rest).filter((weight) => published.has(weight.name))
  return { encoder, head, tied, ports: mask && { embeddings: until, mask: mask.name } }
}

function reshaping(sent: string, tensor: string, shape: readonly number[]): Omit<Part, 'inputs'> {
  if (sent === tensor) return { nodes: [], initializers: [] }
  const target = `${tensor} (shape)`
  return {
    nodes: [{ opType: 'Reshape', input: [sent, target], output: [tensor] } as OnnxNode],
    initializers: [integers(target, [shape.length], shape)],
  }
}

function integers(name: string, dims: readonly number[], values: Iterable<number | bigint>): OnnxTensor {
  return { name, dims, dataType: DataType.int64, int64Data: Array.from(values, Number) } as OnnxTensor
}

/** The part that computes these tensors, as a file whose inputs have fixed shapes. */
async function graphFor(network: SourceGraph, tensors: readonly string[], options: PreparationOptions) {
  const part = network.partFor(tensors)
  const branching = controlFlowIn(part)
  demand(
    !branching,
    `The encoder has control flow (${branching?.opType}), so its time could depend on the input. Export it by tracing, with fixed shapes.`,
  )
  const inputs = network.inputs.filter(({ name }) => part.inputs.includes(name))
  const takes = await encoderInputOf(inputs, options)
  const shape = [takes.batch, ...feedShapeOf(takes.input)]
  const ports = inputs.map((input) => ({
    name: takes.roles.get(input.name) as string,
    dataType: typeOf(input),
    shape,
  }))
  const outputs = tensors.map((_, at) => (at === 0 ? OUTPUT : `${OUTPUT} ${at}`))
  const names = new Map([...takes.roles, ...tensors.map((name, at) => [name, outputs[at]] as const)])
  return { part, takes, graph: network.fileOf(anonymous(part, names), ports, outputs) }
}

/**
 * Runs the graph to get these tensors' values for a blank input, and checks whether a full input gives the same shapes.
 * A full text repeats the tokenizer's last id, which the graph must know.
 */
async function probe(
  network: SourceGraph,
  tensors: readonly string[],
  options: PreparationOptions,
): Promise<{ values: Fetched[]; takes: EncoderInput; isFixed: boolean }> {
  const { takes, graph } = await graphFor(network, tensors, options)
  const blank = blankOf(takes.input)
  const full = { values: blank.values.map(() => takes.lastId ?? 1), length: blank.values.length }
  const session = await openGraph({ bytes: graph })
  try {
    const values = await session.run(feedsOf(takes, session.inputs, blank))
    const others = await session.run(feedsOf(takes, session.inputs, full))
    // A tensor of whole numbers is a shape that the head reads.
    const sizesOf = ({ data, shape }: Fetched) => [shape, data instanceof BigInt64Array && data]
    return { takes, values, isFixed: dequal(values.map(sizesOf), others.map(sizesOf)) }
  } catch (cause) {
    const suspects = takes.input.kind === 'text' ? '--tokenizer and --max-tokens' : "input's size"
    const message = `The encoder does not run: check the ${suspects}. ${messageOf(cause)}`
    throw new VeilError('INVALID_ARGUMENT', message, { cause })
  } finally {
    await session.close()
  }
}

async function publicPart(
  network: SourceGraph,
  tensor: string,
  value: Fetched,
  options: EncoderOptions,
  sendsMask?: true,
): Promise<BuiltEncoder> {
  const { part, takes, graph } = await graphFor(network, [tensor], options)
  const { input, batch, tokenizer } = takes
  const { pooling, normalize = false } = options
  const subject = `The encoder's output ${JSON.stringify(tensor)} is [${value.shape}]`
  demand(value.data instanceof Float32Array, `${subject}, and not of float32.`)
  demand(
    batch === 1 || value.shape[0] === batch,
    `${subject}. Export it with the batch first, or a batch of 1.`,
  )
  const sample = value.shape.length > 1 && value.shape[0] === batch ? value.shape.slice(1) : value.shape
  demand(
    !(pooling ?? sendsMask) ||
      (sample.length === 2 && (input.kind !== 'text' || sample[0] === input.maxTokens)),
    `${subject}, and ${pooling ? '--pooling' : 'the padding mask that goes with it'} needs batch × tokens × width.`,
  )
  const whole = sample.length >= 1 && sample.length <= 3 ? [...sample] : [featureCount(sample)]
  const outputShape = pooling ? [sample[1]] : sendsMask ? [sample[0], sample[1] + MASK_CHANNELS] : whole
  demand(
    featureCount(outputShape) <= MAX_INPUT_VALUES,
    `${subject}, and at most ${figure(MAX_INPUT_VALUES)} values can be encrypted. Cut the model later.`,
  )
  const terms = {
    formatVersion: ENCODER_FORMAT,
    input,
    batch,
    pooling,
    normalize,
    sendsMask,
    outputShape,
  } as const
  const bytes = packEncoder({ terms, tokenizer, graph })
  return { bytes, terms, ref: await refOf(bytes, terms), weights: network.inOrder(weightsIn(part)) }
}

export function countOf(part: Pick<Part, 'nodes' | 'initializers'>): number {
  return sum(weightsIn(part).map(({ count }) => count))
}

async function wrongPlace(
  network: SourceGraph,
  outputs: readonly string[],
  cause: string,
  options: PreparationOptions,
): Promise<VeilError> {
  const mask = maskInputOf(network, options)
  const beside = mask ? [mask.name] : []
  const all = network.placesToCut(outputs, beside)
  const places = all.slice(-MOST_PLACES)
  // If the options are not yet right the probe fails, and the names are listed without their shapes.
  const probed = await probe(network, places, options).catch(() => undefined)
  const lines = places.flatMap((name, at) => {
    const value = probed?.values[at]
    if (value && !(value.data instanceof Float32Array)) return []
    const shapes = network.shapesAcross(name, outputs, beside) ?? []
    const after = `${figure(countOf(network.partFor(outputs, [name, ...shapes])))} weights after it`
    return `${name}  (${value ? `${value.shape.join(' × ')}, ` : ''}${after})`
  })
  const which =
    all.length > places.length ? `${all.length} tensors, of which these are the last` : 'these tensors'
  const advice =
    lines.length > 0
      ? `It can be cut at ${which}:`
      : 'No one tensor carries all of its input. Export its two parts apart, and use --encoder.'
  return new ListingError(`${cause} ${advice}`, lines)
}
