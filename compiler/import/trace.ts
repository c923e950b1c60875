// Turns an ONNX graph's nodes into Veil's, in the file's order, which ONNX requires to be topological.

import { messageOf } from '../../common/errors.js'
import type { OnnxFile } from '../../common/onnx/file.js'
import { DataType, type OnnxNode, type OnnxTensor } from '../../common/onnx/protobuf.js'
import { assertWithin, MAX_CONSTANT_VALUES } from './limits.js'
import { assertNoObstacle } from './obstacles.js'
import { Call, labelOf } from './operators/call.js'
import { runOperator } from './operators/index.js'
import type { Table } from './pipeline/table.js'
import { NodeError } from './pointwise.js'
import { type Constant, isConstant, sizeOf, type Tensor } from './tensor.js'
import { readTensor } from './weights.js'

export interface Tracing {
  readonly file: OnnxFile
  readonly nodes: readonly OnnxNode[]
  readonly opset: number
  readonly table: Table
  readonly onProgress?: (done: number, total: number) => void
}

/** Traces the value named `output`, through only the nodes that it depends on. */
export function trace(
  { file, nodes, opset, table, onProgress }: Tracing,
  inputs: readonly [name: string, Tensor][],
  output: string,
): Tensor {
  const { graph } = file.model
  const weights = new Map(graph.initializer.map((stored) => [stored.name, stored]))
  const values = new Map(inputs)

  let held = 0
  function hold(shape: readonly number[]): void {
    held += sizeOf(shape)
    assertWithin('too many weights and other constants', held, MAX_CONSTANT_VALUES)
  }
  function read(stored: OnnxTensor): Constant {
    hold(stored.dims)
    if (stored.dataType !== DataType.text) return readTensor(stored, file)
    const texts = stored.stringData.map((bytes) => new TextDecoder().decode(bytes))
    return { shape: stored.dims, values: texts.map((text) => table.numberOf(text)) }
  }
  function lookUp(name: string): Tensor {
    const stored = weights.get(name)
    const tensor = values.get(name) ?? (stored && read(stored))
    if (!tensor) throw new Error(`the file is damaged: nothing gives the value "${name}"`)
    values.set(name, tensor)
    return tensor
  }

  const needed = nodesBefore(
    output,
    nodes.filter((node) => !values.has(node.output[0])),
  )
  assertNoObstacle(needed, [...values.keys()])
  for (const [done, node] of needed.entries()) {
    try {
      const operands = node.input.map((name) => (name === '' ? undefined : lookUp(name)))
      for (const [position, tensor] of runOperator(new Call(node, operands, opset, table, read)).entries()) {
        if (isConstant(tensor)) hold(tensor.shape)
        values.set(node.output[position], tensor)
      }
    } catch (cause) {
      throw cause instanceof NodeError
        ? cause
        : new NodeError(`${labelOf(node)}: ${messageOf(cause)}`, { cause })
    }
    onProgress?.(done + 1, needed.length)
  }
  return lookUp(output)
}

function nodesBefore(output: string, nodes: readonly OnnxNode[]): OnnxNode[] {
  const needed = new Set([output])
  const found: OnnxNode[] = []
  for (const node of nodes.toReversed()) {
    if (!node.output.some((name) => needed.has(name))) continue
    found.push(node)
    for (const name of node.input) if (name !== '') needed.add(name)
  }
  return found.reverse()
}
