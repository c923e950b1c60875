// One call of PhoenixInference: a ciphertext out, the refreshes that the description lists, and a ciphertext back.
// Every check here is of a message's kind, order or size. None can see what a refresh decrypted.

import { dequal } from 'dequal/lite'
import { VeilError } from '../../common/errors.js'
import type { PredictHeader } from '../../common/generated/veil/v1/PredictHeader.js'
import type { PredictRequest } from '../../common/generated/veil/v1/PredictRequest.js'
import type { ResultHeader__Output } from '../../common/generated/veil/v1/ResultHeader.js'
import { KEY_SET_HEADER, PhoenixInference, REQUEST_ID_HEADER } from '../../common/grpc/contract.js'
import { certificateFromWire, keysToWire, modelRef } from '../../common/grpc/descriptions.js'
import { chunksOf, readChunks, takeChunks } from '../../common/grpc/streams.js'
import { free } from '../../common/memory.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { maskedBytes, refreshShapes, resultBytes } from '../../common/models/traffic.js'
import { Queue } from '../../common/queue.js'
import type { Connection, Traffic } from '../connection.js'
import type { Keys } from './keyring.js'
import type { Watch } from './progress.js'

export interface PredictCall extends Watch, Keys {
  description: PhoenixDescription
  requireNewest: boolean
  ciphertext: Uint8Array
  /** How many rows hold inputs. Decoys count too, or the number would depend on the values. */
  inputs: number
  requestId: string
  traffic: Traffic
}

const badResponse = (message: string) => new VeilError('BAD_RESPONSE', message)

function headerOf({ description, requireNewest, increments, inputs }: PredictCall): PredictHeader {
  const keySets = increments.map(({ id, keys = [] }) => ({ id, keys: keysToWire(keys) }))
  return { model: modelRef(description), requireNewest, keySets, inputs }
}

/**
 * The call's requests: the header, the input, and an answer to each refresh. An answer is made only when the stream has
 * room, so that they do not pile up for a server that does not read.
 */
async function* requestsOf(call: PredictCall, masked: Queue<Uint8Array>): AsyncGenerator<PredictRequest> {
  const { description, cipher } = call
  const shapes = refreshShapes(description)
  yield { header: headerOf(call) }
  yield* chunksOf(call.ciphertext)
  let index = 0
  for (const { length } of description.refreshes) {
    // While the server computes, prepare the next answers' encryptions of zero.
    cipher.prepare(description, index)
    for (const end = index + length; index < end; index++) {
      const value = await masked.take()
      if (!value) return
      const answer = await cipher.refresh(value, shapes[index])
      free(value)
      yield { refresh: { index } }
      yield* chunksOf(answer)
    }
  }
  cipher.prepare(description, index)
}

function checkHeader(header: ResultHeader__Output | null | undefined, description: PhoenixDescription): void {
  const { name, version, plan, certificate } = description
  if (!header) throw badResponse('The server sent no result header.')
  const { model } = header
  if (model?.name !== name || model.version !== version || model.plan !== plan) {
    throw badResponse(`The result is not from the ${plan} plan of version ${version} of ${name}.`)
  }
  if (!dequal(certificateFromWire(header.certificate), certificate)) {
    throw badResponse(`The result's certificate differs from the description of ${name}.`)
  }
}

export async function callPredict(connection: Connection, call: PredictCall): Promise<Uint8Array> {
  const { description, keySetId, requestId, traffic, signal, onProgress } = call
  const { encryption, refreshes } = description
  const expecting = (what: string, size: number) => ({ what, size, code: 'BAD_RESPONSE' }) as const
  const shapes = refreshShapes(description)
  // The round that each refresh belongs to. The input is round 1.
  const roundOf = refreshes.flatMap((lifts, earlier) => lifts.map(() => earlier + 2))
  const progress = { fraction: 0, round: 1, rounds: refreshes.length + 1 }

  onProgress?.({ stage: 'sending', ...progress })
  const masked = new Queue<Uint8Array>()
  const responses = connection.stream(PhoenixInference.Predict, requestsOf(call, masked), {
    signal,
    traffic,
    headers: { [REQUEST_ID_HEADER]: requestId, [KEY_SET_HEADER]: keySetId },
  })
  try {
    let asked = 0
    let { value: response } = await responses.next()
    while (response?.progress || response?.refresh) {
      if (response.progress) {
        progress.fraction = Math.min(1, Math.max(0, response.progress.fraction || 0))
      } else if (asked < roundOf.length && response.refresh?.index === asked) {
        masked.put(await takeChunks(responses, expecting('refresh', maskedBytes(encryption, shapes[asked]))))
        progress.round = roundOf[asked++]
      } else {
        throw badResponse(`The server asked for a refresh out of turn, after ${asked} of ${roundOf.length}.`)
      }
      onProgress?.({ stage: response.progress?.stage === 'queued' ? 'queued' : 'computing', ...progress })
      response = (await responses.next()).value
    }
    if (asked < roundOf.length) {
      throw badResponse(`The server stopped after ${asked} of its ${roundOf.length} refreshes.`)
    }
    checkHeader(response?.result, description)
    return await readChunks(responses, expecting('result', resultBytes(description)))
  } finally {
    await responses.return()
    masked.end()
  }
}
