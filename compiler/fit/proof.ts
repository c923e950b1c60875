// Proves inner ranges that no accepted row of a table can leave. A network that has them needs no guard, and answers
// every row.

import { encodedBounds } from '../../common/models/columns.js'
import { forFeature, type InputDescription, type Noise } from '../../common/models/description.js'
import { forEachWeight } from '../../engine/math/matrix.js'
import { tabulate } from '../../engine/math/vectors.js'
import { type Box, boundsOf } from '../graph/bounds.js'
import { activationsOf, type Graph } from '../graph/graph.js'
import { firstLayerOf, inputWidth } from '../graph/network.js'
import { magnitudesOf } from './domain.js'

/** The owner's network is bounded first, and this leaves room for what its polynomials add. */
export const PROOF_MARGIN = 1.2
/** The rest of a polynomial's range is for the encryption's noise. */
const LARGEST_OPERAND = 0.98
/** Smoothing moves a unit further than this many standard deviations with probability under 10⁻¹⁰. */
const NOISE_DEVIATIONS = 7

export function boxOf(network: Graph, input: InputDescription, noise: Noise | undefined): Box {
  const { min, max } = encodedBounds(input)
  const [lowest, highest] = [min, max].map((bounds) =>
    tabulate(inputWidth(network), (at) => forFeature(bounds, at)),
  )
  if (!noise) return { lowest, highest }
  // A sum of uniform draws has lighter tails than a Gaussian of the same variance.
  const sigmas = noise.guarantee === 'l1' ? [noise.halfWidth / Math.sqrt(3)] : [noise.sigma].flat()
  const { map, width } = firstLayerOf(network)
  const variances = new Float64Array(width)
  forEachWeight(map.matrices[0], (unit, feature, weight) => {
    variances[unit] += (weight * (forFeature(sigmas, feature) ?? 0)) ** 2
  })
  return { lowest, highest, noise: variances.map((variance) => NOISE_DEVIATIONS * Math.sqrt(variance)) }
}

/** Whether every polynomial of the compiled network gets only values in its range. `box` is the owner's network's. */
export function isProven(original: Graph, network: Graph, { noise, ...box }: Box): boolean {
  const [theirs, ours] = [original, network].map((graph) => firstLayerOf(graph).map.matrices[0].rowGains)
  const scaled = noise?.map((reach, unit) => reach && reach * Math.abs(ours[unit] / theirs[unit]))
  const bounds = boundsOf(network, { ...box, noise: scaled })
  // A composite's later stages read the one before, which is designed to stay in their range.
  const extents = activationsOf(network, 'chebyshev').flatMap(({ operands }) => bounds.get(operands[0]) ?? [])
  return extents.every((extent) => magnitudesOf(extent).every((magnitude) => magnitude <= LARGEST_OPERAND))
}
