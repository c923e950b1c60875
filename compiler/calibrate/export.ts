// A linear map's body, or a matrix's blocks, as an ONNX model, so that ONNX Runtime can do its multiplies.

import { DataType, encodeModel } from '../../common/onnx/protobuf.js'
import type { Matrix } from '../../engine/math/matrix.js'
import { type Body, type Node, nodesOf, type Weights } from '../graph/graph.js'
import { sourcesOf } from '../graph/operators.js'
import type { Shape } from '../graph/shape.js'
import { paddingAfter, type Slide } from '../graph/sliding.js'
import { blocksOf, columnsOf } from '../math/blocks.js'

const [IR_VERSION, OPSET] = [8, 13]
/** The codes of ONNX's attribute types. */
const [INT, INTS] = [2, 7]

/** Without its biases, and with the body's inputs in order. Undefined if it has a node that ONNX has no operator for. */
export function exportBody({ inputs, output }: Body): Uint8Array | undefined {
  const writer = new GraphWriter()
  const names = new Map(inputs.map((input, position) => [input, `input ${position}`]))
  for (const node of nodesOf(output).filter((each) => !names.has(each))) {
    const name = writer.write(
      node,
      node.operands.map((operand) => names.get(operand) as string),
    )
    if (!name) return undefined
    names.set(node, name)
  }
  const port = (node: Node): Port => ({ name: names.get(node) as string, shape: node.shape })
  return writer.model(inputs.map(port), port(output))
}

/** Without its gains, from a flat input to a flat output. It serves a stored network, which has no bodies. */
export function exportBlocks(matrix: Matrix): Uint8Array {
  const writer = new GraphWriter()
  const places = new Int32Array(matrix.rowGains.length).fill(-1)
  let next = 0
  const products = blocksOf(matrix).map(({ length, weightStarts, pixels }) => {
    const [columns, weights] = [
      new Int32Array(pixels.length * length),
      new Float32Array(weightStarts.length * length),
    ]
    for (const [filter, start] of weightStarts.entries())
      weights.set(matrix.weights.subarray(start, start + length), filter * length)
    for (const [pixel, rows] of pixels.entries()) {
      columns.set(columnsOf(matrix, rows[0]), pixel * length)
      for (const row of rows) places[row] = next++
    }
    const read = writer.picked('input', columns, [pixels.length, length])
    return writer.timesTransposed(read, { shape: [weightStarts.length, length], values: weights })
  })
  const shape = [places.length]
  return writer.model([{ name: 'input', shape: [matrix.columnGains.length] }], {
    name: writer.gathered(products, places, shape),
    shape,
  })
}

interface Port {
  readonly name: string
  readonly shape: Shape
}

class GraphWriter {
  private readonly nodes: object[] = []
  private readonly constants: object[] = []

  model(inputs: readonly Port[], output: Port): Uint8Array {
    const declared = ({ name, shape }: Port): object => {
      const dim = shape.map((dimValue) => ({ dimValue }))
      return { name, type: { tensorType: { elemType: DataType.float32, shape: { dim } } } }
    }
    return encodeModel({
      irVersion: IR_VERSION,
      opsetImport: [{ version: OPSET }],
      graph: {
        name: 'body',
        node: this.nodes,
        initializer: this.constants,
        input: inputs.map(declared),
        output: [declared(output)],
      },
    })
  }

  /** Gives the name of the node's value. */
  write(node: Node, operands: readonly string[]): string | undefined {
    const [x] = operands
    switch (node.kind) {
      case 'bias':
      case 'barrier':
        return x
      case 'reshape':
        return this.reshaped(x, node.shape)
      case 'add':
        return this.apply('Sum', operands)
      case 'scale':
        return this.apply('Mul', [x, this.floats(node.gain)])
      case 'matmul':
        return this.apply('MatMul', [x, this.floats(node.weights)])
      case 'reduce':
        return this.apply(
          'ReduceSum',
          [x, this.integers([...node.shape.keys()].filter((axis) => node.shape[axis] === 1))],
          {
            noop_with_empty_axes: 1,
          },
        )
      case 'convolution':
        return this.convolution(x, node.kernel, node.slides, node.operands[0].shape[1] / node.kernel.shape[1])
      default: {
        const sources = sourcesOf(node)
        return sources && this.gathered(operands, sources, node.shape)
      }
    }
  }

  private convolution(
    x: string,
    kernel: Weights,
    slides: readonly Slide[],
    group: number,
  ): string | undefined {
    if (slides.some(({ isTransposed, before }) => isTransposed || before < 0)) return undefined
    return this.apply('Conv', [x, this.floats(kernel)], {
      group,
      strides: slides.map(({ stride }) => stride),
      dilations: slides.map(({ dilation }) => dilation),
      pads: [...slides.map(({ before }) => before), ...slides.map(paddingAfter)],
    })
  }

  /** ONNX reads an index of −1 as the last value, so a 0 goes there. */
  gathered(operands: readonly string[], sources: Int32Array, shape: Shape): string {
    const flat = operands.map((operand) => this.reshaped(operand, [-1]))
    const joined = this.apply('Concat', [...flat, this.floats({ shape: [1], values: [0] })], { axis: 0 })
    return this.picked(joined, sources, shape)
  }

  picked(flat: string, sources: Int32Array, shape: Shape): string {
    return this.apply('Gather', [flat, this.constant(DataType.int32, shape, sources)])
  }

  timesTransposed(x: string, weights: Weights): string {
    return this.apply('Gemm', [x, this.floats(weights)], { transB: 1 })
  }

  private reshaped(x: string, shape: Shape): string {
    return this.apply('Reshape', [x, this.integers(shape)])
  }

  private apply(
    opType: string,
    input: readonly string[],
    attributes: Record<string, number | number[]> = {},
  ): string {
    const name = `value ${this.nodes.length}`
    const attribute = Object.entries(attributes).map(([key, value]) =>
      typeof value === 'number' ? { name: key, type: INT, i: value } : { name: key, type: INTS, ints: value },
    )
    this.nodes.push({ opType, input, output: [name], attribute })
    return name
  }

  private floats({ shape, values }: Weights): string {
    return this.constant(DataType.float32, shape, new Float32Array(values))
  }

  private integers(values: readonly number[]): string {
    return this.constant(DataType.int64, [values.length], BigInt64Array.from(values, BigInt))
  }

  private constant(
    dataType: number,
    dims: Shape,
    { buffer, byteOffset, byteLength }: ArrayBufferView,
  ): string {
    const name = `constant ${this.constants.length}`
    this.constants.push({ name, dataType, dims, rawData: new Uint8Array(buffer, byteOffset, byteLength) })
    return name
  }
}
