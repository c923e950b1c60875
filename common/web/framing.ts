// gRPC's calls over a WebSocket, for browsers. One binary message is one frame: a byte for its kind, four for the
// call's number, and a payload. docs/wire.md has the rules.

import { utf8, viewOf } from '../bytes.js'
import { VeilError } from '../errors.js'

export const SUBPROTOCOL = 'veil.v1'
/** A page cannot set a header, so a proxy hashes on this parameter of the URL. nginx cannot read a name with a dash. */
export const KEY_SET_PARAMETER = 'keyset'

/**
 * Messages are cut into pieces of this size, since a page sees nothing of a frame until all of it has come. The slowest
 * supported link carries one in a second.
 */
export const PIECE_BYTES = 16 * 1024
const HEADER_BYTES = 5
export const MAX_FRAME_BYTES = HEADER_BYTES + PIECE_BYTES

/** A page cannot ping, so the server sends a frame at least this often. */
export const BEAT_MS = 1000
/**
 * After this long without a frame, a client takes the link for dead. That leaves 3 s to reconnect within 10 s of a
 * failure.
 */
export const SILENCE_MS = 7000

/** Names are in lower case. */
export type WebMetadata = Record<string, string>

export interface Opening {
  /** As gRPC's: /veil.v1.Models/ListModels. */
  readonly path: string
  readonly metadata: WebMetadata
  readonly timeoutMs?: number
}

/** gRPC's status, and its headers and trailers together. */
export interface CallStatus {
  readonly code: number
  readonly details: string
  readonly metadata: WebMetadata
}

/** `piece` is a full piece of a message that goes on, and `message` is its last or only piece. */
export type DataFrame = { kind: 'piece' | 'message'; call: number; bytes: Uint8Array }
export type CreditFrame = { kind: 'credit'; call: number; amount: number }

export type SocketFrame =
  | DataFrame
  | CreditFrame
  // From the client.
  | { kind: 'open'; call: number; opening: Opening }
  | { kind: 'finish' | 'cancel'; call: number }
  // From the server. The last two are about the socket, and their call is 0.
  | { kind: 'status'; call: number; ending: CallStatus }
  | { kind: 'beat' | 'leaving'; call: number }

/** A frame's first byte is its kind's index in this list. */
const KINDS = ['beat', 'open', 'piece', 'message', 'credit', 'finish', 'cancel', 'status', 'leaving'] as const

/** The peer broke the framing, so nothing more on its socket can be trusted. */
export class FramingError extends VeilError {
  constructor(fault: string) {
    super('BAD_RESPONSE', `The WebSocket's framing is broken: ${fault}.`)
  }
}

const toJson = (value: object) => utf8(JSON.stringify(value))

function payloadOf(frame: SocketFrame): Uint8Array {
  if ('bytes' in frame) return frame.bytes
  if ('opening' in frame) return toJson(frame.opening)
  if ('ending' in frame) return toJson(frame.ending)
  if (frame.kind !== 'credit') return new Uint8Array()
  const amount = new Uint8Array(4)
  viewOf(amount).setUint32(0, frame.amount)
  return amount
}

export function encodeFrame(frame: SocketFrame): Uint8Array<ArrayBuffer> {
  const payload = payloadOf(frame)
  if (payload.length > PIECE_BYTES) {
    const excess = `The call's metadata takes ${payload.length} bytes, and the limit is ${PIECE_BYTES}.`
    throw new VeilError('INVALID_ARGUMENT', excess)
  }
  const bytes = new Uint8Array(HEADER_BYTES + payload.length)
  bytes[0] = KINDS.indexOf(frame.kind)
  viewOf(bytes).setUint32(1, frame.call)
  bytes.set(payload, HEADER_BYTES)
  return bytes
}

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value)
const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0

/** The parser's own message is dropped, since it quotes the text, which may hold a token. */
function fromJson(payload: Uint8Array): Record<string, unknown> & { metadata: WebMetadata } {
  let value: unknown
  try {
    value = JSON.parse(new TextDecoder().decode(payload))
  } catch {
    throw new FramingError('a payload is not JSON')
  }
  if (!isRecord(value)) throw new FramingError('a payload is not an object')
  const { metadata = {} } = value
  if (!isRecord(metadata) || Object.values(metadata).some((text) => typeof text !== 'string')) {
    throw new FramingError('metadata is not text by name')
  }
  return { ...value, metadata: metadata as WebMetadata }
}

function openingOf(payload: Uint8Array): Opening {
  const { path, metadata, timeoutMs } = fromJson(payload)
  if (typeof path !== 'string') throw new FramingError('a call has no path')
  if (timeoutMs === undefined) return { path, metadata }
  if (!isCount(timeoutMs)) throw new FramingError('a timeout is not a whole number')
  return { path, metadata, timeoutMs }
}

function statusOf(payload: Uint8Array): CallStatus {
  const { code, details, metadata } = fromJson(payload)
  if (!isCount(code) || typeof details !== 'string')
    throw new FramingError('a status lacks its code or details')
  return { code, details, metadata }
}

/** Throws a FramingError. A data frame's bytes are a view of `bytes`. */
export function decodeFrame(bytes: Uint8Array): SocketFrame {
  if (bytes.length < HEADER_BYTES || bytes.length > MAX_FRAME_BYTES) {
    throw new FramingError(`a frame has ${bytes.length} bytes, outside ${HEADER_BYTES} to ${MAX_FRAME_BYTES}`)
  }
  const kind = KINDS.at(bytes[0])
  const call = viewOf(bytes).getUint32(1)
  const payload = bytes.subarray(HEADER_BYTES)
  const exactly = (size: number) => {
    if (payload.length === size) return payload
    throw new FramingError(`a ${kind} frame holds ${payload.length} bytes and not ${size}`)
  }
  switch (kind) {
    case undefined:
      throw new FramingError(`no frame is of kind ${bytes[0]}`)
    case 'open':
      return { kind, call, opening: openingOf(payload) }
    case 'status':
      return { kind, call, ending: statusOf(payload) }
    case 'piece':
      return { kind, call, bytes: exactly(PIECE_BYTES) }
    case 'message':
      return { kind, call, bytes: payload }
    case 'credit':
      return { kind, call, amount: viewOf(exactly(4)).getUint32(0) }
    default:
      exactly(0)
      return { kind, call }
  }
}
