// One node as an operator sees it: its input tensors and its attributes.

import type { Primitive } from '../../../common/formula.js'
import type { OnnxAttribute, OnnxNode, OnnxTensor } from '../../../common/onnx/protobuf.js'
import type { Table } from '../pipeline/table.js'
import { type Operand, pointwise } from '../pointwise.js'
import { type Constant, numbersOf, type Tensor } from '../tensor.js'

export type Operators = Record<string, (call: Call) => Tensor | Tensor[]>

export function labelOf({ name, output, opType }: OnnxNode): string {
  return `node ${JSON.stringify(name || output[0])} (${opType})`
}

export class Call {
  constructor(
    readonly node: OnnxNode,
    /** An optional input that was left out is undefined. */
    readonly inputs: readonly (Tensor | undefined)[],
    readonly opset: number,
    readonly table: Table,
    readonly readTensor: (stored: OnnxTensor) => Constant,
  ) {}

  /** What messages call the node. */
  get label(): string {
    return labelOf(this.node)
  }

  readonly apply = (primitive: Primitive, ...operands: Operand[]): Tensor =>
    pointwise(this.label, primitive, ...operands)

  allInputs(): Tensor[] {
    return this.inputs.map((_, position) => this.input(position))
  }

  input(position: number): Tensor {
    const tensor = this.inputs[position]
    if (!tensor) throw new Error(`the file is damaged: input ${position} is missing`)
    return tensor
  }

  attribute(name: string): OnnxAttribute | undefined {
    return this.node.attribute.find((attribute) => attribute.name === name)
  }

  int(name: string, fallback: number): number {
    return this.attribute(name)?.i ?? fallback
  }

  float(name: string, fallback: number): number {
    return this.attribute(name)?.f ?? fallback
  }

  text(name: string, fallback: string): string {
    const bytes = this.attribute(name)?.s
    return bytes ? new TextDecoder().decode(bytes) : fallback
  }

  texts(name: string): string[] | undefined {
    return this.attribute(name)?.strings.map((bytes) => new TextDecoder().decode(bytes))
  }

  /**
   * The values of the first of these attributes that the node has, whatever its type. Texts become the table's numbers
   * for them.
   */
  values(...names: string[]): number[] | undefined {
    const found = names.map((name) => this.attribute(name)).find(Boolean)
    if (!found) return undefined
    const { name, t, f, i, floats, ints } = found
    if (t) return numbersOf(this.readTensor(t), name)
    if (name.endsWith('_float')) return [f]
    if (name.endsWith('_int64')) return [i]
    const texts = name.endsWith('_string') ? [this.text(name, '')] : (this.texts(name) ?? [])
    return floats.concat(
      ints,
      texts.map((text) => this.table.numberOf(text)),
    )
  }

  /** A list that older operator sets give as an attribute, and newer ones as the input at `position`. */
  list(name: string, position?: number): number[] | undefined {
    const tensor = position === undefined ? undefined : this.inputs[position]
    return tensor ? numbersOf(tensor, name) : this.attribute(name)?.ints
  }
}
