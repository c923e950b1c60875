// LayerNorm and ℓ₂ normalisation in polynomials: each row times 1/√ of its mean square.
//
// A few tokens' values are huge, so the mean square may span a factor of thousands. Each slot has noise of its own, which
// so steep a curve would turn into an error for each channel. So such rows are first shrunk by a gentle curve, and then
// normalised.

import type { Span } from '../../calibrate/transformer.js'
import { type Node, node } from '../../graph/graph.js'
import { demand } from '../../settings.js'
import { fitCurve, ofRowSums, squareOf } from './curves.js'

/** The largest ratio between the ends of one curve's span. */
const WIDEST_SPAN = 200
/** A gentle curve is 1/√(x + knee), with its knee this far under the top. It narrows a span about as many times. */
const SHRINKING = 60
const MOST_SHRINKINGS = 2
const TOLERANCES = { gentle: 0.04, last: 2e-3 }
/** Factors on each end of a span, since later texts go beyond those seen. */
const MARGINS = { under: 2.5, over: 1.6 }
/**
 * A row is scaled so that its squares add up to at most `sum`, and their mean to at most `mean`. A sum's noise grows
 * with it.
 */
const TOP = { sum: 1024, mean: 4 }

function widened({ lowest, highest }: Span, epsilon: number): Span {
  return { lowest: lowest / MARGINS.under, highest: highest * MARGINS.over + epsilon }
}

/** The owner's values are this many times those that `normalisationOf` takes. */
export function unitForNormalising(seen: Span, size: number, epsilon: number): number {
  return Math.sqrt(widened(seen, epsilon).highest / Math.min(TOP.mean, TOP.sum / size))
}

/** Normalises rows of `size` units. The result is in the owner's units. */
export function normalisationOf(operand: Node, seen: Span, size: number, ownEpsilon: number): Node {
  const rows = operand.width / size
  const unit = unitForNormalising(seen, size, ownEpsilon)
  const span = widened(seen, ownEpsilon)
  const highest = span.highest / unit ** 2
  let [x, lowest, epsilon] = [operand, span.lowest / unit ** 2, ownEpsilon / unit ** 2]
  for (let shrinkings = 0; !(highest <= WIDEST_SPAN * (lowest + epsilon)); shrinkings++) {
    demand(
      shrinkings < MOST_SHRINKINGS,
      'One of its norms gets rows that are all 0, or whose sizes differ too much to normalise under encryption. Publish that layer with --public-until.',
    )
    const exact = (square: number): number => Math.sqrt(highest / (square + highest / SHRINKING))
    const gentle = fitCurve({
      span: { lowest: 0, highest },
      exact,
      size: exact,
      tolerance: TOLERANCES.gentle,
      hasFloor: true,
    })
    const gain = 1 / (1 + gentle.error)
    x = node({ kind: 'scaleRows' }, x, ofRowSums(squareOf(x), rows, 1 / size, gentle, gain))
    // ε matters only in the smallest rows, which all grow alike.
    epsilon *= (gain * exact(lowest)) ** 2
    lowest *= (gain * exact(lowest) * (1 - gentle.error)) ** 2
  }
  const exact = (square: number): number => 1 / Math.sqrt(square + epsilon)
  const last = fitCurve({ span: { lowest, highest }, exact, size: exact, tolerance: TOLERANCES.last })
  return node({ kind: 'scaleRows' }, x, ofRowSums(squareOf(x), rows, 1 / size, last, 1))
}
