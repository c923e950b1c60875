// Picks, out of the messages that the SDK hands to the network, the bytes that stand for the input.

import { Reader } from 'protobufjs/minimal.js'
import type { PhoenixDescription, SentMessage } from 'veil-inference/sdk'
import { inputBytes } from '../../../common/models/traffic.js'

/** Field numbers in proto/veil/v1. The SDK's bundle has no decoder for its own requests. */
const PREDICT_REQUEST = { header: 1, chunk: 2 }
const INFER_REQUEST = { frames: 2 }
const FRAME = { tensor: 2 }

type Listener = (payload: Uint8Array<ArrayBuffer>) => void

/** Each value of a field that holds bytes or a message. */
function fieldOf(message: Uint8Array, field: number): Uint8Array[] {
  const values: Uint8Array[] = []
  for (const reader = new Reader(message); reader.pos < reader.len; ) {
    const tag = reader.uint32()
    if (tag >>> 3 === field) values.push(reader.bytes())
    else reader.skipType(tag & 7)
  }
  return values
}

/** Records what one prediction sends. Predictions must not overlap. */
export class Wiretap {
  private follow?: (message: SentMessage) => void

  /** The listener to give `connect`. */
  readonly onSend = (message: SentMessage): void => this.follow?.(message)

  /** Reports each encrypted input that is sent during `work`, and none of the refreshes that follow it. */
  inputs<T>(description: PhoenixDescription, listener: Listener, work: () => Promise<T>): Promise<T> {
    const input = new Uint8Array(inputBytes(description))
    let filled = input.length
    return this.during(work, '/veil.v1.PhoenixInference/Predict', (request) => {
      // A header starts each attempt.
      if (fieldOf(request, PREDICT_REQUEST.header).length > 0) filled = 0
      const [chunk] = fieldOf(request, PREDICT_REQUEST.chunk)
      if (!chunk || filled === input.length) return
      input.set(chunk, filled)
      filled += chunk.length
      if (filled === input.length) listener(input.slice())
    })
  }

  /** Reports the tensor of each CSPS frame that is sent during `work`. */
  frames<T>(listener: Listener, work: () => Promise<T>): Promise<T> {
    return this.during(work, '/veil.v1.CspsInference/Infer', (request) => {
      for (const frame of fieldOf(request, INFER_REQUEST.frames))
        for (const tensor of fieldOf(frame, FRAME.tensor)) listener(new Uint8Array(tensor))
    })
  }

  private during<T>(work: () => Promise<T>, method: string, read: (request: Uint8Array) => void): Promise<T> {
    this.follow = ({ path, bytes }) => path === method && read(bytes)
    return work().finally(() => {
      this.follow = undefined
    })
  }
}
