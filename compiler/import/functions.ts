// Puts the body of each of a model's own functions in the place of its calls.

import type { OnnxFunction, OnnxModel, OnnxNode } from '../../common/onnx/protobuf.js'

/** Limits on inlining, since a function may call itself, or call another twice at every depth. */
const MAX_NODES = 100_000
const MAX_DEPTH = 64

export function inlinedNodes({ graph, functions }: OnnxModel): OnnxNode[] {
  const nodes: OnnxNode[] = []
  let calls = 0
  const inline = (node: OnnxNode, depth: number): void => {
    const body = functions.find(
      ({ name, domain, overload }) =>
        name === node.opType && domain === node.domain && overload === node.overload,
    )
    if (depth > MAX_DEPTH || nodes.length + calls > MAX_NODES)
      throw new Error(`its functions nest deeper than ${MAX_DEPTH}, or come to more than ${MAX_NODES} nodes`)
    if (!body) nodes.push(node)
    else for (const inner of bodyOf(node, body, `call ${calls++}`)) inline(inner, depth + 1)
  }
  for (const node of graph.node) inline(node, 0)
  return nodes
}

function bodyOf(call: OnnxNode, body: OnnxFunction, scope: string): OnnxNode[] {
  const names = new Map([
    ['', ''],
    ...body.input.map((name, position): [string, string] => [name, call.input[position] ?? '']),
    ...call.output.map((name, position): [string, string] => [body.output[position], name]),
  ])
  const rename = (name: string): string => names.get(name) ?? `${scope}/${name}`
  const given = [...call.attribute, ...body.attributeProto]
  return body.node.map((node) => ({
    ...node,
    name: `${call.name || call.opType}/${node.name || node.opType}`,
    input: node.input.map(rename),
    output: node.output.map(rename),
    attribute: node.attribute.flatMap((attribute) => {
      const value = attribute.refAttrName
        ? given.find(({ name }) => name === attribute.refAttrName)
        : attribute
      return value ? { ...value, name: attribute.name } : []
    }),
  }))
}
