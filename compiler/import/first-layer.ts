import { type Graph, node, nodesOf, readersOf, replaced } from '../graph/graph.js'
import { type Algebra, unitOf } from './algebra.js'

/** Where several maps read the input, an identity goes before them. */
export function withOneFirstLayer(network: Graph, algebra: Algebra): Graph {
  const [input] = nodesOf(network)
  if (readersOf(network).get(input)?.length === 1) return network
  const fresh = node({ kind: 'input', width: input.width })
  return replaced(
    network,
    input,
    algebra.mapOf(Array.from({ length: input.width }, (_, feature) => unitOf(fresh, feature))),
  )
}
