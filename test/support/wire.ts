// The contract without the SDK's help: single attempts, with keys and ciphertexts that need no encryption.

import { randomBytes } from 'node:crypto'
import { PassThrough } from 'node:stream'
import { freshBytes } from '../../common/ckks/sizes.js'
import { KeyExchange, PhoenixInference } from '../../common/grpc/contract.js'
import { keysToWire } from '../../common/grpc/descriptions.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { keySetId, layoutDigest, partSizes, sha256 } from '../../common/key-sets.js'
import { inputShape, refreshShapes } from '../../common/models/traffic.js'
import { Connection } from '../../sdk/connection.js'
import { atEnd } from './server.js'

/**
 * Dummy keys and ciphertexts for a plan, or for a model's default one. A server cannot tell any residues under their
 * primes from real keys. `keys` replaces the plan's own list.
 */
export function keysFor({ description }, { byte = 0, keys = undefined } = {}) {
  const { name, version, plan } = description
  const encryption = { ...description.encryption, ...(keys && { keys }) }
  const parts = partSizes(encryption).map((size) => new Uint8Array(size).fill(byte))
  parts[0].set(randomBytes(8))
  const zeros = (shape) => new Uint8Array(freshBytes(encryption, shape))
  const id = keySetId(layoutDigest(encryption), parts.map(sha256))
  const listed = keysToWire(encryption.keys)
  return {
    parts,
    model: { name, version, plan },
    keys: listed,
    uploadId: randomBytes(16).toString('hex'),
    keySetId: id,
    keySets: [{ id, keys: listed }],
    input: zeros(inputShape(description)),
    answers: refreshShapes(description).map(zeros),
  }
}

export const answerOf = (index, bytes) => [{ refresh: { index } }, ...chunksOf(bytes)]

export function wireClient(address, options = {}) {
  const connection = new Connection(address, { retrySeconds: 0, ...options })
  atEnd(() => connection.close())
  const ask = (method, ...requests) => connection.ask(method, () => requests)

  function sendPart({ parts, ...ids }, index, bytes = parts[index]) {
    const header = { ...ids, index, digest: sha256(parts[index] ?? '') }
    return ask(KeyExchange.UploadKeyPart, { header }, ...chunksOf(bytes))
  }

  async function upload(keySet) {
    for (const index of keySet.parts.keys()) await sendPart(keySet, index)
    await ask(KeyExchange.CommitKeySet, keySet)
    return keySet
  }

  /** Every response of one call. */
  async function collect(method, requests, callOptions = {}) {
    const responses = []
    for await (const response of connection.stream(method, requests, callOptions)) {
      responses.push(response)
      callOptions.onResponse?.(response)
    }
    return responses
  }

  /** `answer` gives the messages that answer a refresh, in place of the right ones, or takes its time over them. */
  async function predict(keySet, { answer = (_index, right) => right, onResponse, ...callOptions } = {}) {
    const { input, answers } = keySet
    const requests = new PassThrough({ objectMode: true })
    let written = Promise.resolve()
    const write = (messages, isLast) => {
      written = written.then(async () => {
        for (const message of await messages) requests.write(message)
        if (isLast) requests.end()
      })
    }
    write([{ header: keySet }, ...chunksOf(input)], answers.length === 0)
    return collect(PhoenixInference.Predict, requests, {
      ...callOptions,
      onResponse(response) {
        onResponse?.(response)
        if (!response.refresh) return
        const { index } = response.refresh
        write(answer(index, answerOf(index, answers[index])), index === answers.length - 1)
      },
    })
  }

  /** A prediction that is left waiting for its first answer, until `resume`. */
  async function pause(keySet, callOptions = {}) {
    let resume
    const resumed = new Promise((resolve) => {
      resume = resolve
    })
    return new Promise((resolve, reject) => {
      function answer(_index, right) {
        resolve({ ended, resume })
        return resumed.then(() => right)
      }
      const call = predict(keySet, { ...callOptions, answer })
      const ended = outcome(call)
      call.catch(reject)
    })
  }

  return { connection, ask, sendPart, upload, collect, predict, pause }
}

/** The error that a call ends with, or `{ code: 'OK' }`. */
export function outcome(call) {
  return call.then(
    () => ({ code: 'OK' }),
    (error) => error,
  )
}
