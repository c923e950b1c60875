// Builds small ONNX files.

import { DataType, encodeModel } from '../../common/onnx/protobuf.js'

type Attribute =
  | number
  | number[]
  | string
  | { float: number }
  | { floats: number[] }
  | { strings: string[] }
  | { t: object }

function attribute([name, value]: [string, Attribute]) {
  if (typeof value === 'number') return { name, type: 2, i: value }
  if (typeof value === 'string') return { name, type: 3, s: Buffer.from(value) }
  if (Array.isArray(value)) return { name, type: 7, ints: value }
  if ('strings' in value) return { name, type: 8, strings: value.strings.map((text) => Buffer.from(text)) }
  if ('floats' in value) return { name, type: 6, ...value }
  return 't' in value ? { name, type: 4, ...value } : { name, type: 1, f: value.float }
}

/** Fixed values in [−1, 1] without a pattern. */
export function scattered(count: number, seed: number) {
  return Float32Array.from({ length: count }, (_, i) =>
    Math.sin((i + 1) * (i + 7.3) * 12.9898 + seed * 78.233),
  )
}

export class OnnxGraph {
  readonly input = 'input'
  readonly nodes: object[] = []
  readonly tensors: object[] = []

  constructor(readonly inputShape: (number | string)[]) {}

  tensor(fields: object) {
    const name = `tensor${this.tensors.length}`
    this.tensors.push({ name, dataType: DataType.float32, ...fields })
    return name
  }

  floats(dims: number[], values?: ArrayLike<number>) {
    const size = dims.reduce((a, b) => a * b, 1)
    const data = Float32Array.from(values ?? scattered(size, this.tensors.length))
    return this.tensor({ dims, rawData: new Uint8Array(data.buffer) })
  }

  scalar(value: number) {
    return this.floats([], [value])
  }

  ints(values: number[], dims = [values.length]) {
    return this.tensor({ dims, dataType: DataType.int64, int64Data: values })
  }

  op(opType: string, input: string[], attributes: Record<string, Attribute> = {}) {
    return this.opWithOutputs(1, opType, input, attributes)[0]
  }

  opWithOutputs(count: number, opType: string, input: string[], attributes: Record<string, Attribute> = {}) {
    const name = `/${this.nodes.length}/${opType}`
    const output = Array.from({ length: count }, (_, i) => `${name}_output_${i}`)
    this.nodes.push({ name, opType, input, output, attribute: Object.entries(attributes).map(attribute) })
    return output
  }

  linear(x: string, inputs: number, outputs: number) {
    return this.op('Gemm', [x, this.floats([outputs, inputs]), this.floats([outputs])], { transB: 1 })
  }

  square(x: string) {
    return this.op('Mul', [x, x])
  }

  /** Encodes the graph as an ONNX file. `fields` override the model's own. */
  encode(output: string, fields = {}) {
    const dim = this.inputShape.map((size) =>
      typeof size === 'string' ? { dimParam: size } : { dimValue: size },
    )
    const elemType = DataType.float32
    return encodeModel({
      irVersion: 9,
      graph: {
        name: 'test',
        node: this.nodes,
        initializer: this.tensors,
        input: [{ name: this.input, type: { tensorType: { elemType, shape: { dim } } } }],
        output: [{ name: output, type: { tensorType: { elemType } } }],
      },
      opsetImport: [{ version: 20 }],
      ...fields,
    })
  }
}
