// Splits an ONNX graph at one tensor. A value's shape is the same for every input, so the private part may read shapes
// from the public one.

import { featureCount } from '../../common/models/description.js'
import type { OnnxFile } from '../../common/onnx/file.js'
import {
  DataType,
  decodeFields,
  decodeModel,
  encodeModel,
  inputsOf,
  type OnnxModel,
  type OnnxNode,
  type OnnxTensor,
  type OnnxValue,
  recordOf,
} from '../../common/onnx/protobuf.js'
import { inlinedNodes } from '../import/functions.js'
import { withLengthApart } from './nodes.js'

/** A part of a graph: its nodes in running order, and the initializers that they read. */
export interface Part {
  readonly nodes: readonly OnnxNode[]
  readonly initializers: readonly OnnxTensor[]
  /** The values that it reads and neither computes nor holds. */
  readonly inputs: readonly string[]
}

export interface Weight {
  readonly name: string
  readonly count: number
}

export interface Port {
  readonly name: string
  readonly dataType: number
  readonly shape: readonly number[]
}

const READS_SHAPE = new Set(['Shape', 'Size'])
/** ONNX's attribute types for one graph and for several. */
const GRAPH_ATTRIBUTES = new Set([5, 10])
/** The newest IR version to write. Later ones only add to the format. */
const LAST_IR_VERSION = 10
/** From this version on, initializers need not be inputs. */
const FIRST_IR_VERSION = 4

const domainOf = ({ domain }: { domain?: string }): string => (domain === 'ai.onnx' ? '' : (domain ?? ''))

/** A file's graph, with its functions inlined and its external weights read in. */
export class SourceGraph {
  readonly inputs: readonly OnnxValue[]
  readonly outputs: readonly string[]
  private readonly fields: OnnxModel
  private readonly nodes: readonly OnnxNode[]
  private readonly producers = new Map<string, OnnxNode>()
  private readonly initializers: ReadonlyMap<string, OnnxTensor>

  /** With `copy`, the first input goes to a tensor of that name before anything else, so that the graph can be cut there. */
  constructor(file: OnnxFile, copy?: string) {
    this.fields = decodeFields(file.bytes)
    this.inputs = inputsOf(file.model)
    this.outputs = file.model.graph.output.map(({ name }) => name)
    const input = this.inputs[0]?.name
    const nodes = inlinedNodes(this.fields)
      .flatMap(withLengthApart)
      .map((node) => ({
        ...node,
        input: node.input.map((name) => (name === input ? (copy ?? name) : name)),
        attribute: node.attribute.map((each) => (each.t ? { ...each, t: inlined(each.t, file) } : each)),
      }))
    const copying = {
      opType: 'Identity',
      input: [input],
      output: [copy],
      attribute: [],
    } as unknown as OnnxNode
    this.nodes = copy ? [copying, ...nodes] : nodes
    for (const node of this.nodes) for (const name of node.output) this.producers.set(name, node)
    this.initializers = new Map(this.fields.graph.initializer.map((each) => [each.name, inlined(each, file)]))
  }

  has(tensor: string): boolean {
    return tensor !== '' && this.producers.has(tensor)
  }

  /**
   * The part that computes `outputs` from `known`. Its order depends only on the graph, and not on the file's order.
   */
  partFor(outputs: readonly string[], known: readonly string[] = []): Part {
    const part = { nodes: new Set<OnnxNode>(), initializers: [] as OnnxTensor[], inputs: [] as string[] }
    const seen = new Set([''])
    const stack: (string | OnnxNode)[] = outputs.toReversed()
    for (let next = stack.pop(); next !== undefined; next = stack.pop()) {
      if (typeof next !== 'string') part.nodes.add(next)
      if (typeof next !== 'string' || seen.has(next)) continue
      seen.add(next)
      const producer = known.includes(next) ? undefined : this.producers.get(next)
      const initializer = this.initializers.get(next)
      if (producer) stack.push(producer, ...producer.input.toReversed())
      else if (initializer) part.initializers.push(initializer)
      else part.inputs.push(next)
    }
    return { ...part, nodes: [...part.nodes] }
  }

  /**
   * Tests a cut at `tensor`. Gives undefined unless `outputs` depend on the input only through it and the inputs
   * `beside`. Otherwise gives the shapes of other values that they read.
   */
  shapesAcross(
    tensor: string,
    outputs: readonly string[],
    beside: readonly string[] = [],
  ): string[] | undefined {
    const bypassing = new Set(this.inputs.map(({ name }) => name).filter((name) => !beside.includes(name)))
    const shapes: string[] = []
    for (const { opType, input, output } of this.nodes) {
      if (!input.some((name) => bypassing.has(name))) continue
      if (READS_SHAPE.has(opType)) shapes.push(...output)
      else for (const name of output) if (name && name !== tensor) bypassing.add(name)
    }
    if (outputs.some((name) => name === tensor || bypassing.has(name))) return undefined
    const { inputs } = this.partFor(outputs, [tensor, ...shapes])
    return inputs.includes(tensor) ? inputs.filter((name) => shapes.includes(name)) : undefined
  }

  /** The tensors that all of the input passes through, in order. */
  placesToCut(outputs: readonly string[], beside: readonly string[] = []): string[] {
    return this.nodes
      .flatMap(({ output }) => output)
      .filter((name) => this.shapesAcross(name, outputs, beside))
  }

  /** Sorts weights in the order in which the file first reads them. */
  inOrder(weights: readonly Weight[]): Weight[] {
    const names = this.nodes.flatMap(({ input, output }) => [...input, ...output])
    const firsts = new Map(Array.from(names.entries(), ([at, name]) => [name, at] as const).reverse())
    return weights.toSorted((a, b) => (firsts.get(a.name) ?? 0) - (firsts.get(b.name) ?? 0))
  }

  /** A part as an ONNX file that says nothing of where it came from. */
  fileOf({ nodes, initializers }: Part, inputs: readonly Port[], outputs: readonly string[]): Uint8Array {
    const domains = new Set(['', ...nodes.map(domainOf)])
    const { irVersion, opsetImport } = this.fields
    const input = inputs.map(({ name, dataType, shape }) => ({
      name,
      type: { tensorType: { elemType: dataType, shape: { dim: shape.map((dimValue) => ({ dimValue })) } } },
    }))
    return encodeModel({
      irVersion: Math.min(Math.max(irVersion, FIRST_IR_VERSION), LAST_IR_VERSION),
      opsetImport: opsetImport.filter((opset) => domains.has(domainOf(opset))),
      graph: { name: 'graph', node: nodes, initializer: initializers, input, output: outputs.map(named) },
    })
  }
}

const named = (name: string): { name: string } => ({ name })

function inlined(tensor: OnnxTensor, file: OnnxFile): OnnxTensor {
  const { location = '', offset = 0, length = Number.POSITIVE_INFINITY } = recordOf(tensor.externalData)
  const rawData = file.externalData.get(location)?.subarray(Number(offset), Number(offset) + Number(length))
  const { name, dims, dataType } = tensor
  return rawData ? ({ name, dims, dataType, rawData } as OnnxTensor) : tensor
}

/**
 * Renames everything in a part but `kept` to numbers. An exporter counts through the whole model as it names things, so
 * its names would change with the private part, and could reveal something of it.
 */
export function anonymous({ nodes, initializers, inputs }: Part, kept: ReadonlyMap<string, string>): Part {
  const names = new Map([['', ''], ...kept])
  const rename = (name: string): string => {
    if (!names.has(name)) names.set(name, `t${names.size}`)
    return names.get(name) as string
  }
  return {
    nodes: nodes.map((node) => ({
      ...node,
      name: '',
      input: node.input.map(rename),
      output: node.output.map(rename),
      attribute: node.attribute.map((each) => (each.t ? { ...each, t: { ...each.t, name: '' } } : each)),
    })),
    initializers: initializers.map((tensor) => ({ ...tensor, name: rename(tensor.name) })),
    inputs: inputs.map(rename),
  }
}

export function controlFlowIn({ nodes }: Part): OnnxNode | undefined {
  return nodes.find(({ attribute }) =>
    attribute.some((each) => GRAPH_ATTRIBUTES.has(Reflect.get(each, 'type'))),
  )
}

/** A part's stored tensors, except the integers that are shapes and indices, and lone constants such as an ε. */
export function weightsIn({ nodes, initializers }: Pick<Part, 'nodes' | 'initializers'>): Weight[] {
  const isWeight = ({ dataType }: OnnxTensor): boolean => dataType !== DataType.int64
  const inNodes = nodes.flatMap(({ output: [name], attribute }) =>
    attribute.map(({ t, floats }) => ({
      name,
      count: t && isWeight(t) ? featureCount(t.dims) : floats.length,
    })),
  )
  return [
    ...initializers.filter(isWeight).map(({ name, dims }) => ({ name, count: featureCount(dims) })),
    ...inNodes.filter(({ count }) => count > 1),
  ]
}

export function parsed(bytes: Uint8Array): OnnxFile {
  return { bytes, model: decodeModel(bytes, 'The private part'), externalData: new Map() }
}
