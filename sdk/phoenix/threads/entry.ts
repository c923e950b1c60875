// The thread in which node-seal runs. Nothing else in the SDK imports it, so the caller's event loop never waits
// for encryption, and a client that makes no Phoenix call never loads it.

import type { KeySpec } from '../../../common/ckks/keys.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import type { FreshShape, RefreshShape } from '../../../common/ckks/sizes.js'
import { free } from '../../../common/memory.js'
import { serve } from '../../threads/serve.js'
import { generateSecretKey, type Upcoming } from '../crypto/index.js'
import { SealContexts } from '../crypto/seal-contexts.js'
import { OpenCiphers } from './open-ciphers.js'

/** Loads node-seal at once. Every operation awaits this promise, so they run in the order in which they came. */
const ciphers = SealContexts.load().then((contexts) => new OpenCiphers(contexts))
// A failure to load is reported by each operation instead.
ciphers.catch(() => {})

const operations = {
  makeSecret: generateSecretKey,
  open: async (id: number, parameters: CkksParameters, secretKey: Uint8Array) =>
    (await ciphers).open(id, parameters, secretKey),
  prepare: async (id: number, upcoming: Upcoming) => (await ciphers).prepare(id, upcoming),
  keyDigit: async (id: number, key: KeySpec, digit: number) => (await ciphers).get(id).keyDigit(key, digit),
  encrypt: async (id: number, values: Float64Array, scale: number, shape: FreshShape) =>
    (await ciphers).get(id).encrypt(values, scale, shape),
  async refresh(id: number, bytes: Uint8Array, shape: RefreshShape) {
    const answer = (await ciphers).get(id).refresh(bytes, shape)
    free(bytes)
    return answer
  },
  decrypt: async (
    id: number,
    bytes: Uint8Array,
    primes: number,
    scale: number,
    period?: number,
    ciphertexts?: number,
  ) => (await ciphers).get(id).decrypt(bytes, primes, scale, period, ciphertexts),
  release: async (id: number) => (await ciphers).release(id),
  wipe: async () => (await ciphers).wipe(),
}

export type Operations = typeof operations

serve(operations)
