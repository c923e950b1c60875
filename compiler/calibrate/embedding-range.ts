// The values that an encoder's output may take. Its units are arbitrary, and a user cannot mend an input that is
// refused for its embedding, so the ranges are generous.

import { largest } from '../../engine/math/vectors.js'
import type { Range } from './pixel-range.js'
import type { Survey } from './survey.js'

/** A length within this of 1 is that of a normalised vector, rounded. */
const ROUNDING = 1e-3

/** If the data's vectors all have length 1, the range that no value of such a vector can leave. */
export function unitRange({ sample }: Survey): Range | undefined {
  const errors = sample.map(({ input }) => {
    let squares = 0
    for (const value of input) squares += value * value
    return Math.abs(Math.sqrt(squares) - 1)
  })
  return largest(errors) < ROUNDING ? [-1 - ROUNDING, 1 + ROUNDING] : undefined
}

/**
 * Widens each channel's span by its own width at both ends, or by the median width if that is more. An output that was
 * never negative, as after a ReLU, stays so.
 */
export function embeddingRanges(spans: readonly Range[]): Range[] {
  const widths = Float64Array.from(spans, ([low, high]) => high - low).sort()
  const usual = widths[widths.length >> 1] || widths[widths.length - 1] || 1
  const isRectified = spans.every(([low]) => low >= 0) && spans.some(([low]) => low === 0)
  return spans.map(([low, high]) => {
    const allowance = Math.max(usual, high - low)
    return [isRectified ? 0 : Math.fround(low - allowance), Math.fround(high + allowance)]
  })
}
