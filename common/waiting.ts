// Waiting that a signal can cut short.

import type { Mutex, Semaphore } from 'async-mutex'
import { VeilError } from './errors.js'

/** The error for an aborted signal: DEADLINE_EXCEEDED for `AbortSignal.timeout`, and otherwise CANCELLED. */
export function abortError({ reason }: AbortSignal): VeilError {
  if (reason instanceof VeilError) return reason
  return reason?.name === 'TimeoutError'
    ? new VeilError('DEADLINE_EXCEEDED', 'The call passed its deadline.', { cause: reason })
    : new VeilError('CANCELLED', 'The call was cancelled.', { cause: reason })
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw abortError(signal)
}

/** Stops waiting when the signal aborts. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work
  return new Promise((resolve, reject) => {
    const abort = () => reject(abortError(signal))
    if (signal.aborted) abort()
    signal.addEventListener('abort', abort)
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort))
  })
}

/** Gives the work's result, or `late` if that takes longer than the limit. The work itself goes on. */
export function orAfter<T, Late>(limitMs: number, late: Late, work: Promise<T>): Promise<T | Late> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, limitMs, late)
    work.then(resolve, reject).finally(() => clearTimeout(timer))
  })
}

/**
 * Runs a task under a lock. An abort rejects at once: a waiting task then never starts, and a running one keeps the
 * lock until it ends.
 */
export function inTurn<T>(lock: Mutex | Semaphore, task: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  const turn = lock.runExclusive(() => {
    throwIfAborted(signal)
    return task()
  })
  return abortable(turn, signal)
}
