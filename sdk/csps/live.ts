// A stream that would rather drop an input than answer it late.

import { inOrder } from '../../common/in-order.js'
import { orAfter, throwIfAborted } from '../../common/waiting.js'
import type { Input } from '../input.js'
import type { Receipt } from '../receipt.js'
import type { DroppedPrediction, FailedPrediction, LiveResult, Prediction } from './model.js'
import { Pacer } from './pacer.js'

type Outcome = Prediction | FailedPrediction

/** One input, checked and copied, since its source may reuse the buffer while it waits. */
export interface Query {
  /** Counts the bytes while the input is in flight. */
  readonly receipt: Receipt
  ask(signal: AbortSignal, expiresAt: number): Promise<Outcome>
}

interface Terms {
  maxAgeMs: number
  window: number
  signals: readonly (AbortSignal | undefined)[]
}

export async function* live(
  inputs: Iterable<Input> | AsyncIterable<Input>,
  take: (input: Input) => Query | FailedPrediction,
  { maxAgeMs, ...terms }: Terms,
): AsyncGenerator<LiveResult, void> {
  const pacer = new Pacer(maxAgeMs)

  async function inItsTurn(
    query: Query,
    signal: AbortSignal,
    expiresAt: number,
  ): Promise<Outcome | undefined> {
    const leave = await pacer.enter()
    if (!leave) return undefined
    try {
      throwIfAborted(signal)
      const outcome = await query.ask(signal, expiresAt)
      return performance.now() > expiresAt ? undefined : outcome
    } finally {
      leave(query.receipt.bytesReceived > 0)
    }
  }

  async function start(input: Input, signal: AbortSignal) {
    const takenAt = performance.now()
    const query = take(input)
    if ('status' in query) return { takenAt, receipt: query, outcome: query }
    // A late prediction goes on, since its frame occupies the link until it ends.
    const outcome = await orAfter(maxAgeMs, undefined, inItsTurn(query, signal, takenAt + maxAgeMs))
    return { takenAt, receipt: query.receipt, outcome }
  }

  let index = 0
  for await (const { takenAt, receipt, outcome } of inOrder(inputs, start, terms)) {
    // An answer also ages while it waits for a slow reader.
    const ageMs = performance.now() - takenAt
    const isKept = outcome && (outcome.status === 'error' || ageMs <= maxAgeMs)
    yield { ...(isKept ? outcome : dropped(receipt)), seconds: ageMs / 1000, index: index++ }
  }
}

function dropped(receipt: Receipt | FailedPrediction): DroppedPrediction {
  // Only these fields are copied, since a late answer has been written into the receipt and must not show.
  const { model, version, requestId, bytesSent, bytesReceived, seconds } = receipt
  const cost = { requestId: requestId || null, bytesSent, bytesReceived, seconds }
  return { model, version, ...cost, status: 'dropped', class: null, label: null }
}
