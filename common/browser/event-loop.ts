const { port1, port2 } = new MessageChannel()
const waiting: (() => void)[] = []
port1.onmessage = () => waiting.shift()?.()

/** Yields to the event loop through a message, since a timer would wait 4 ms, or a second in a hidden tab. */
export function nextTurn(): Promise<void> {
  port2.postMessage(null)
  return new Promise((resolve) => waiting.push(resolve))
}

export function every(ms: number, tick: () => void): () => void {
  const timer = setInterval(tick, ms)
  return () => clearInterval(timer)
}

export function after(ms: number, act: () => void): () => void {
  const timer = setTimeout(act, ms)
  return () => clearTimeout(timer)
}

/** Does nothing: only Node limits a signal's listeners. */
export function allowManyListeners(_: AbortSignal): void {}
