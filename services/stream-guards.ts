// Resets the HTTP/2 streams that a status cannot end: those that no handler has, and those whose caller does not read.

import { constants, type Http2Server, type ServerHttp2Stream } from 'node:http2'
import type { Metadata } from '@grpc/grpc-js'

/**
 * A header that the server adds, over any that a caller sent, so that a handler can find its stream from its metadata.
 */
const STREAM_HEADER = 'veil-stream'

interface Guarded {
  readonly stream: ServerHttp2Stream
  isClaimed: boolean
}

const openStreams = new Map<string, Guarded>()
let streamCount = 0

/** Health checks claim no stream, but they answer at once. */
const isHandled = ({ stream, isClaimed }: Guarded) => isClaimed || stream.headersSent

/** Resets a stream, with the code that clients report as RESOURCE_EXHAUSTED. */
function reset({ stream }: Guarded): void {
  stream.on('error', () => {}).close(constants.NGHTTP2_ENHANCE_YOUR_CALM)
}

/**
 * Records that a handler has the call. Gives a function that resets it, for when a status would wait behind unread
 * messages.
 */
export function claimStream(metadata: Metadata): () => void {
  const guarded = openStreams.get(String(metadata.get(STREAM_HEADER)[0]))
  if (!guarded) return () => {}
  guarded.isClaimed = true
  return () => reset(guarded)
}

/**
 * Resets a stream that stays too long where no handler sees it: waiting for a unary request, or ended but kept open by
 * its caller.
 */
function resetIfAbandoned(guarded: Guarded, idleMs: number): void {
  let last = 'opening'
  const timer = setInterval(() => {
    const phase = guarded.stream.writableEnded ? 'closing' : isHandled(guarded) ? 'open' : 'opening'
    if (phase === last && phase !== 'open') reset(guarded)
    last = phase
  }, idleMs).unref()
  guarded.stream.once('close', () => clearInterval(timer))
}

export function guardStreams(http2: Http2Server, mostUnhandled: number, idleMs: number): void {
  const newest = new Set<Guarded>()
  http2.prependListener('stream', (stream, headers) => {
    const id = String(++streamCount)
    const guarded = { stream, isClaimed: false }
    headers[STREAM_HEADER] = id
    openStreams.set(id, guarded)
    newest.add(guarded)
    stream.once('close', () => {
      openStreams.delete(id)
      newest.delete(guarded)
    })
    resetIfAbandoned(guarded, idleMs)
    if (newest.size <= mostUnhandled) return
    // Requests that have not arrived whole have no known caller yet, so the oldest make way for the newest.
    const [oldest] = newest
    newest.delete(oldest)
    if (!isHandled(oldest)) reset(oldest)
  })
}
