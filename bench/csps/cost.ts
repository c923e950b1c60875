import type { Receipt } from '../../sdk/index.js'

export interface Cost extends Pick<Receipt, 'bytesSent' | 'bytesReceived'> {
  /** The median seconds from an input to its answer. */
  readonly median: number
  /** Absent when there are too few queries to tell. */
  readonly percentile99?: number
}

/** Makes queries one at a time, after one that pays for loading networks or keys. */
export async function measureCost(
  model: { predict(input: Float32Array): Promise<Receipt> },
  digits: readonly Float32Array[],
  queries: number,
): Promise<Cost> {
  let last = await model.predict(digits[0])
  const seconds = new Float64Array(queries)
  for (let query = 0; query < queries; query++) {
    last = await model.predict(digits[query % digits.length])
    seconds[query] = last.seconds
  }
  seconds.sort()
  const quantile = (share: number) => seconds[Math.ceil(share * queries) - 1]
  return {
    median: quantile(0.5),
    percentile99: queries >= 100 ? quantile(0.99) : undefined,
    bytesSent: last.bytesSent,
    bytesReceived: last.bytesReceived,
  }
}
