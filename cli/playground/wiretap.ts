// Reads the SDK's outgoing messages with the server's own decoders, to find the bytes that stand for the input.

import { freshBytes } from '../../common/ckks/sizes.js'
import { CspsInference, PhoenixInference } from '../../common/grpc/contract.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { inputShape } from '../../common/models/traffic.js'
import { type SentMessage, sentMessages } from '../../sdk/tap.js'

type Listener = (payload: Buffer) => void

async function listening<T>(method: string, listener: Listener, work: () => Promise<T>): Promise<T> {
  const onMessage = (message: unknown): void => {
    const { path, bytes } = message as SentMessage
    if (path === method) listener(bytes)
  }
  sentMessages.subscribe(onMessage)
  try {
    return await work()
  } finally {
    sentMessages.unsubscribe(onMessage)
  }
}

/** Reports each encrypted input that this process sends during `work`, and none of the refreshes that follow it. */
export function tapInputs<T>(
  description: PhoenixDescription,
  listener: Listener,
  work: () => Promise<T>,
): Promise<T> {
  const { path, requestDeserialize } = PhoenixInference.Predict
  const size = freshBytes(description.encryption, inputShape(description))
  let chunks: Uint8Array[] = []
  const onMessage: Listener = (bytes) => {
    const { header, chunk } = requestDeserialize(bytes)
    // A header starts each attempt.
    if (header) chunks = []
    if (!chunk) return
    chunks.push(chunk)
    if (chunks.reduce((total, { length }) => total + length, 0) === size) listener(Buffer.concat(chunks))
  }
  return listening(path, onMessage, work)
}

/** Reports the tensor of each CSPS frame that this process sends during `work`. */
export function tapFrames<T>(listener: Listener, work: () => Promise<T>): Promise<T> {
  const { path, requestDeserialize } = CspsInference.Infer
  const onMessage: Listener = (bytes) => {
    for (const { tensor } of requestDeserialize(bytes).frames) listener(tensor)
  }
  return listening(path, onMessage, work)
}
