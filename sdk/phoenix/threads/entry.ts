// The thread in which node-seal runs. Nothing else in the SDK imports it, so the caller's event loop never waits
// for encryption, and a client that makes no Phoenix call never loads it.

import { type MessagePort, parentPort } from 'node:worker_threads'
import { createBirpc } from 'birpc'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import type { FreshShape } from '../../../common/ckks/sizes.js'
import { messageOf, VeilError } from '../../../common/errors.js'
import { cutIntoParts, type KeyPart } from '../../../common/key-sets.js'
import { free } from '../../../common/memory.js'
import type { Encryption } from '../../../common/models/description.js'
import { Cipher, generateKeyDigits, generateSecretKey, type Upcoming } from '../crypto/index.js'

let parts: AsyncIterator<KeyPart, undefined>
let cipher: Cipher | undefined
let nextStep: NodeJS.Immediate | undefined

async function* freedAfterUse(digits: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const digit of digits) {
    yield digit
    free(digit)
  }
}

async function* partsOf(encryption: Encryption, secretKey: Uint8Array): AsyncGenerator<KeyPart, undefined> {
  try {
    yield* cutIntoParts(freedAfterUse(generateKeyDigits(encryption, secretKey, encryption.keys)))
  } finally {
    secretKey.fill(0)
  }
}

/** One step to a turn of the event loop, so that a call that arrives goes first. */
function prepare(upcoming: Upcoming): void {
  clearImmediate(nextStep)
  nextStep = setImmediate(() => {
    if (cipher?.prepareStep(upcoming)) prepare(upcoming)
  })
}

function opened(): Cipher {
  if (!cipher) throw new VeilError('CANCELLED', 'The client is closed.')
  return cipher
}

const operations = {
  makeSecret: generateSecretKey,
  startKeys(encryption: Encryption, secretKey: Uint8Array): void {
    parts = partsOf(encryption, secretKey)
  },
  nextPart: async () => (await parts.next()).value,

  async openCipher(parameters: CkksParameters, secretKey: Uint8Array): Promise<void> {
    cipher = await Cipher.open(parameters, secretKey).finally(() => secretKey.fill(0))
  },
  prepare,
  encrypt: (values: Float64Array, scale: number, shape: FreshShape) => opened().encrypt(values, scale, shape),
  refresh: (bytes: Uint8Array, shape: FreshShape) => opened().refresh(bytes, shape),
  decrypt: (bytes: Uint8Array, primes: number, scale: number) => opened().decrypt(bytes, primes, scale),
  closeCipher(): void {
    cipher?.close()
    cipher = undefined
  },
}

export type Operations = typeof operations

const port = parentPort as MessagePort
createBirpc(operations, {
  // What is returned moves to the other thread, which leaves no copy of a secret or a slot here.
  post(reply) {
    const bytes = reply.r?.bytes ?? reply.r
    port.postMessage(reply, bytes ? [bytes.buffer] : [])
  },
  on: (receive) => port.on('message', receive),
  // A cloned error would lose its code.
  serialize: ({ e, ...reply }) =>
    e
      ? { ...reply, e: { code: e instanceof VeilError ? e.code : 'INTERNAL', message: messageOf(e) } }
      : reply,
})
