// The public keys that common/ckks/keys.ts defines, one digit at a time. SEAL's own calls know only one special
// prime, and hold a whole key several times over.

import { galoisElementOf, galoisPermutation } from '../../../common/ckks/galois.js'
import { digitsOf, type KeySpec, keyPrimes, type SwitchingKeySpec } from '../../../common/ckks/keys.js'
import { addMod, multiplyMod } from '../../../common/ckks/modular.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { packSeeded, rowOf, type SeededCiphertext } from '../../../common/ckks/residues.js'
import { free } from '../../../common/memory.js'
import { Secret } from './secret.js'

/** Gives one residue of s′ from the same prime's row of s. */
type SourceKey = (secretRow: Uint32Array, place: number, prime: number) => number

/** Yields the digits in the key set's order, as they travel. Stopping early wipes the secret too. */
export async function* generateKeyDigits(
  parameters: CkksParameters,
  secretKey: Uint8Array,
  keys: readonly KeySpec[],
): AsyncIterable<Uint8Array> {
  const secret = await Secret.open(parameters, secretKey)
  try {
    for (const key of keys) {
      const primes = keyPrimes(parameters, key)
      const digits = key.kind === 'encryption' ? [secret.encryptZero(primes)] : switchingDigits(secret, key)
      for (const digit of digits) {
        yield packSeeded(digit, parameters.ringDegree, primes)
        free(digit.residues)
      }
    }
  } finally {
    secret.wipe()
  }
}

function* switchingDigits(secret: Secret, key: SwitchingKeySpec): Generator<SeededCiphertext> {
  const { ringDegree } = secret.parameters
  const primes = keyPrimes(secret.parameters, key)
  const specialPrimes = primes.slice(key.primes)
  const source = sourceKey(ringDegree, key)
  for (const { start, end } of digitsOf(key)) {
    const digit = secret.encryptZero(primes)
    for (let index = start; index < end; index++) {
      const prime = primes[index]
      const factor = specialPrimes.reduce((product, special) => multiplyMod(special, product, prime), 1)
      addKeyTerm(rowOf(digit.residues, ringDegree, index), secret.row(prime), source, factor, prime)
    }
    yield digit
  }
}

function sourceKey(ringDegree: number, key: SwitchingKeySpec): SourceKey {
  if (key.kind === 'relinearization') return (row, place, prime) => multiplyMod(row[place], row[place], prime)
  const permutation = galoisPermutation(ringDegree, galoisElementOf(ringDegree, key))
  return (row, place) => row[permutation[place]]
}

function addKeyTerm(
  target: Uint32Array,
  secretRow: Uint32Array,
  source: SourceKey,
  factor: number,
  prime: number,
): void {
  for (let place = 0; place < target.length; place++) {
    target[place] = addMod(target[place], multiplyMod(source(secretRow, place, prime), factor, prime), prime)
  }
}
