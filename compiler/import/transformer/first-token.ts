// Where a model pools its first token, nothing after its last attention needs the other tokens.

import { type Graph, linear, type Node, node, nodesOf, replaced, withOperands } from '../../graph/graph.js'
import { mapOfOneToken } from '../../graph/tokens.js'

/** Moves the pick of the first token as early as it can go. */
export function withEarlyPooling(network: Graph): Graph {
  const nodes = nodesOf(network)
  const pools = nodes.filter((each) => each.kind === 'pool')
  if (pools.length !== 1 || pools[0].of !== 'first') return network
  const [pooled, tokens] = pools[0].operands
  const forAll = new Set([tokens, ...nodes.filter(({ kind }) => kind === 'attention').flatMap(nodesOf)])
  const firsts = new Map<Node, Node>()
  const firstOf = (each: Node): Node => {
    if (!firsts.has(each)) firsts.set(each, narrowed(each))
    return firsts.get(each) as Node
  }
  const narrowed = (each: Node): Node => {
    const shape = [1, each.width / tokens.shape[0]]
    if (forAll.has(each)) return node({ kind: 'pool', of: 'first', shape }, each, tokens)
    const operands = each.operands.map(firstOf)
    if (each.kind === 'linear') return linear(operands, mapOfOneToken(each.map, tokens.shape[0]), { shape })
    return withOperands({ ...each, shape }, operands)
  }
  return replaced(network, pools[0], firstOf(pooled))
}
