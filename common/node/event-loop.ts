import { setMaxListeners } from 'node:events'
import { setImmediate } from 'node:timers/promises'

/** Lets sockets, timers and messages be served. */
export function nextTurn(): Promise<void> {
  return setImmediate()
}

/** An interval that does not keep the process alive. Returns the way to stop it. */
export function every(ms: number, tick: () => void): () => void {
  const timer = setInterval(tick, ms).unref()
  return () => clearInterval(timer)
}

/** A timer that does not keep the process alive. Returns the way to stop it. */
export function after(ms: number, act: () => void): () => void {
  const timer = setTimeout(act, ms).unref()
  return () => clearTimeout(timer)
}

/** Silences Node's warning of a leak when a signal has more than ten listeners. */
export function allowManyListeners(signal: AbortSignal): void {
  setMaxListeners(0, signal)
}
