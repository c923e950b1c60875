// What a public key is made of (Han and Ki, CT-RSA 2020). This is the one place that counts digits and rows.
//
// A key from s′ to s cuts its primes into digits of `specialPrimes` primes each, the last perhaps shorter. Digit d is
// an encryption of zero under s, with P·s′ added on the rows of d's primes, where P is the special primes' product.
// With one special prime that is SEAL's key.

import { type CkksParameters, chainOf, slotCount } from './parameters.js'

export interface KeyLevel {
  /** The key serves ciphertexts of up to this many primes. */
  readonly primes: number
  /** How many special primes the key takes from the top of the chain. */
  readonly specialPrimes: number
}

/** A rotation moves the slots `step` to the left, and a conjugation negates their imaginary parts. */
export type GaloisKeySpec = KeyLevel &
  ({ readonly kind: 'rotation'; readonly step: number } | { readonly kind: 'conjugation' })

export type SwitchingKeySpec = GaloisKeySpec | (KeyLevel & { readonly kind: 'relinearization' })

/** An `encryption` key is SEAL's public key: one encryption of zero. A server needs it to ask for a refresh. */
export type KeySpec = SwitchingKeySpec | (KeyLevel & { readonly kind: 'encryption' })

/** The indices in the chain of a key's rows: its own primes, then its special ones, both rising. */
function keyRows(parameters: CkksParameters, { primes, specialPrimes }: KeyLevel): number[] {
  const firstSpecial = parameters.primes.length + 1 - specialPrimes
  return Array.from({ length: primes + specialPrimes }, (_, row) =>
    row < primes ? row : firstSpecial + row - primes,
  )
}

/** The primes of a key's rows. Its seeds expand over the same primes. */
export function keyPrimes(parameters: CkksParameters, key: KeyLevel): number[] {
  const chain = chainOf(parameters)
  return keyRows(parameters, key).map((index) => chain[index])
}

/**
 * The rows of each digit, from `start` up to but not including `end`. A ciphertext below the key's level uses fewer
 * digits.
 */
export function digitsOf({ primes, specialPrimes }: KeyLevel): { start: number; end: number }[] {
  return Array.from({ length: digitCount({ primes, specialPrimes }) }, (_, digit) => ({
    start: digit * specialPrimes,
    end: Math.min(primes, (digit + 1) * specialPrimes),
  }))
}

/** How many digits, each an encryption of zero, make up a key. */
export function digitCount(key: KeyLevel & { readonly kind?: KeySpec['kind'] }): number {
  return key.kind === 'encryption' ? 1 : Math.ceil(key.primes / key.specialPrimes)
}

/**
 * A name that is equal for equal keys. Stored key sets are identified by digests of these names, so they must not
 * change.
 */
export function keyName(key: KeySpec): string {
  const use =
    key.kind === 'rotation' ? key.step : { relinearization: 0, conjugation: 'c', encryption: 'e' }[key.kind]
  return `${use}:${key.primes}${key.specialPrimes === 1 ? '' : `+${key.specialPrimes}`}`
}

/** The wanted keys that are not among those held. */
export function missingKeys(wanted: readonly KeySpec[], held: readonly KeySpec[]): KeySpec[] {
  const names = new Set(held.map(keyName))
  return wanted.filter((key) => !names.has(keyName(key)))
}

/** Says why a key cannot exist under these parameters, or gives undefined if it can. */
export function keyFault(parameters: CkksParameters, key: KeySpec): string | undefined {
  const { length } = chainOf(parameters)
  const slots = slotCount(parameters)
  if (key.primes + key.specialPrimes > length) {
    return `a key has ${key.primes} primes and ${key.specialPrimes} special ones, in a chain of ${length}`
  }
  if (key.kind === 'rotation' && key.step >= slots) return `a key rotates by ${key.step} of ${slots} slots`
  if (key.kind === 'encryption' && key.specialPrimes !== 1)
    return 'an encryption key has several special primes'
}
