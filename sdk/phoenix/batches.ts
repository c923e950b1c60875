/** A source that has been silent for this long is live, and its inputs must not wait for company. */
const LINGER_MS = 100

const SILENCE = Symbol()

/**
 * Runs of at most `size()` items, each as `take` makes it, whose promise must not reject. A shorter run comes when the
 * source ends, fails or, if it may be live, falls silent. Only two items are being taken at a time, so that photographs do
 * not pile up.
 */
export async function* batchesOf<Item, Taken>(
  items: AsyncIterable<Item>,
  size: () => number,
  take: (item: Item) => Promise<Taken>,
  mayBeLive = true,
): AsyncGenerator<Promise<Taken>[], void> {
  const source = items[Symbol.asyncIterator]()
  const batch: Promise<Taken>[] = []
  let earlier: Promise<Taken> | undefined
  try {
    while (true) {
      const coming = source.next()
      if (mayBeLive && batch.length > 0 && (await unlessSilent(coming)) === SILENCE) yield batch.splice(0)
      const { done, value } = await coming
      if (done) break
      const taken = take(value)
      if (batch.push(taken) >= size()) yield batch.splice(0)
      await earlier
      earlier = taken
    }
  } catch (error) {
    if (batch.length > 0) yield batch
    throw error
  } finally {
    // A silent source would keep this waiting.
    source.return?.().catch(() => {})
  }
  if (batch.length > 0) yield batch
}

function unlessSilent<Value>(coming: Promise<Value>): Promise<Value | typeof SILENCE> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, LINGER_MS, SILENCE)
    coming.then(resolve, reject).finally(() => clearTimeout(timer))
  })
}
