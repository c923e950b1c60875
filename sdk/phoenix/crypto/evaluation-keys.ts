// The public keys that common/ckks/keys.ts defines, one digit at a time.

import { galoisElementOf, galoisPermutation } from '../../../common/ckks/galois.js'
import {
  digitCount,
  digitsOf,
  type KeySpec,
  keyPrimes,
  type SwitchingKeySpec,
} from '../../../common/ckks/keys.js'
import { multiplyMod } from '../../../common/ckks/modular.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import type { Row } from './ring.js'
import { type Message, Secret } from './secret.js'

/**
 * Yields the keys' digits in order, in the wire format. The secret is wiped at the end, or when the reader stops early.
 */
export async function* generateKeyDigits(
  parameters: CkksParameters,
  secretKey: Uint8Array,
  keys: readonly KeySpec[],
): AsyncIterable<Uint8Array> {
  const secret = new Secret(parameters, secretKey)
  try {
    for (const key of keys) {
      for (let digit = 0; digit < digitCount(key); digit++) yield keyDigit(secret, key, digit)
    }
  } finally {
    secret.ring.wipe()
  }
}

export function keyDigit(secret: Secret, key: KeySpec, digit: number): Uint8Array {
  const { parameters } = secret
  const primes = keyPrimes(parameters, key)
  const zero = secret.encryptZero(primes, primes.length, parameters.ringDegree)
  return secret.send(zero, primes, messagesOf(secret, key)[digit])
}

/** The message that each of the key's digits encrypts. */
function messagesOf(secret: Secret, key: KeySpec): Message[] {
  if (key.kind === 'encryption') return [(row) => row.fill(0)]
  const specialPrimes = keyPrimes(secret.parameters, key).slice(key.primes)
  const writeSource = sourceKey(secret, key)
  return digitsOf(key).map(({ start, end }) => (row, prime, index) => {
    if (index < start || index >= end) return row.fill(0)
    writeSource(row, prime)
    const factor = specialPrimes.reduce((product, special) => multiplyMod(special, product, prime), 1)
    secret.ring.scale(row, factor, prime)
  })
}

/** Fills a row with s′, the secret that the key switches from. */
function sourceKey(secret: Secret, key: SwitchingKeySpec): (row: Row, prime: number) => void {
  const { ring } = secret
  if (key.kind === 'relinearization') {
    return (row, prime) => {
      row.set(secret.row(prime))
      ring.multiply(row, row, prime)
    }
  }
  const permutation = galoisPermutation(ring.ringDegree, galoisElementOf(ring.ringDegree, key))
  return (row, prime) => ring.gather(row, secret.row(prime), permutation)
}
