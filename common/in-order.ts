import { allowManyListeners, nextTurn } from '#platform/event-loop'
import { Bell } from './bell.js'
import { abortError } from './waiting.js'

/** Starting items yields to the event loop this often, so that filling a large window does not stall a page. */
const SLICE_MS = 10

/**
 * Starts work on each item as it comes, and yields the results in order. At most `window` items have been taken and
 * not yet yielded. A result never waits for the next item, since a live source may send that only after seeing it.
 * If the source fails, the results so far come first. `start` gets a signal that aborts when the reader leaves.
 */
export async function* inOrder<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  start: (item: Item, signal: AbortSignal) => Promise<Result>,
  { window, signals = [] }: { window: number; signals?: readonly (AbortSignal | undefined)[] },
): AsyncGenerator<Result, void> {
  const started: Promise<Result>[] = []
  const [news, room] = [new Bell(), new Bell()]
  const stop = new AbortController()
  // Every item in the window may listen to it.
  allowManyListeners(stop.signal)
  let hasEnded = false

  async function feed(): Promise<void> {
    let pausedAt = performance.now()
    for await (const item of items) {
      if (stop.signal.aborted) return
      const result = start(item, stop.signal)
      // The reader below throws the failure when it reaches this result.
      result.catch(() => {})
      started.push(result)
      news.ring()
      if (performance.now() - pausedAt > SLICE_MS) {
        await nextTurn()
        pausedAt = performance.now()
      }
      while (started.length >= window && !stop.signal.aborted) await room.wait()
      if (stop.signal.aborted) return
    }
  }
  function end(): void {
    hasEnded = true
    news.ring()
  }
  function forwardAbort(): void {
    const aborted = signals.find((signal) => signal?.aborted)
    if (aborted) stop.abort(abortError(aborted))
  }

  for (const bell of [news, room]) stop.signal.addEventListener('abort', bell.ring)
  forwardAbort()
  stop.signal.throwIfAborted()
  for (const signal of signals) signal?.addEventListener('abort', forwardAbort)
  const feeding = feed()
  feeding.then(end, end)
  try {
    while (started.length > 0 || !hasEnded) {
      if (started.length === 0) await news.wait()
      else {
        const result = await started[0]
        stop.signal.throwIfAborted()
        started.shift()
        room.ring()
        yield result
      }
      stop.signal.throwIfAborted()
    }
    await feeding
  } finally {
    for (const signal of signals) signal?.removeEventListener('abort', forwardAbort)
    stop.abort()
  }
}
