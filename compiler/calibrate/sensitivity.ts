// How strongly a network responds to each feature. A network that normalises its input responds to a small column as
// much as to a large one, so a range that is far wider than a column's data would drown the others in the encryption's
// noise.

import { forEachWeight, type Matrix } from '../../engine/math/matrix.js'
import { activationsOf, type Graph, readersOf } from '../graph/graph.js'
import { copiesInput, firstLayerOf } from '../graph/network.js'

/** For each feature, the norm of its first weights. `spans` has the width of each feature's data. */
export function sensitivitiesOf(network: Graph, spans: readonly number[]): number[] {
  const squares = spans.map(() => 0)
  for (const matrix of firstWeights(network))
    forEachWeight(matrix, (_, feature, weight) => {
      if (feature < squares.length) squares[feature] += weight ** 2
    })
  // A tree's split resolves a share of its column's range, whatever the weight.
  const hasSteps = activationsOf(network, 'step').length > 0
  return squares.map((square, feature) =>
    hasSteps && square ? 1 / (spans[feature] || 1) : Math.sqrt(square),
  )
}

function firstWeights(network: Graph): Matrix[] {
  const first = firstLayerOf(network)
  if (!copiesInput(network)) return [...first.map.matrices]
  return (readersOf(network).get(first) ?? []).flatMap((reader) =>
    reader.kind === 'linear' ? reader.map.matrices.filter((_, at) => reader.operands[at] === first) : [],
  )
}
