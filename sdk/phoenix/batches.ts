import { orAfter } from '../../common/waiting.js'

/** If the source is silent for this long, the batch is sent as it is. */
const LINGER_MS = 100

const SILENCE = Symbol()

/**
 * Groups items into batches of at most `size()`, each item mapped by `take`, whose promise must not reject. A batch is
 * shorter if the source ends or fails, or if it falls silent and `mayBeLive` is set. Only two `take`s run at a time, so
 * that decoded photographs do not pile up.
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
      if (mayBeLive && batch.length > 0 && (await orAfter(LINGER_MS, SILENCE, coming)) === SILENCE)
        yield batch.splice(0)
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
    // Not awaited, since a silent source would never finish it.
    source.return?.().catch(() => {})
  }
  if (batch.length > 0) yield batch
}
