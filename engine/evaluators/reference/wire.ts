// Checks and unpacks the ciphertexts and keys that a peer sends.

import { digitCount, keyFault, keyPrimes, type SwitchingKeySpec } from '../../../common/ckks/keys.js'
import { type CkksParameters, slotCount } from '../../../common/ckks/parameters.js'
import { rowOf, type SeededCiphertext, unpackRows, unpackSeeded } from '../../../common/ckks/residues.js'
import { type FreshShape, rowLength } from '../../../common/ckks/sizes.js'
import { check, checkPrimeCount } from '../checks.js'
import { stretch } from './polynomial.js'

const CIPHERTEXT = { subject: 'The ciphertext', code: 'INVALID_ARGUMENT' } as const

/** The fewest residues that fill whole words at any bit length. */
const SHORTEST_ROW = 32

/** Unpacks a seeded ciphertext, with the rows of c₀ expanded to the ring degree. */
export function readFresh(
  parameters: CkksParameters,
  bytes: Uint8Array,
  shape: FreshShape,
): SeededCiphertext {
  const { ringDegree } = parameters
  const { primes, seedPrimes, period, real } = shape
  const slots = slotCount(parameters)
  checkPrimeCount(parameters, primes)
  checkPrimeCount(parameters, seedPrimes)
  check(primes <= seedPrimes, `A seed for ${seedPrimes} primes cannot fill ${primes}.`)
  const shortest = SHORTEST_ROW / (real ? 1 : 2)
  check(
    period >= shortest && Number.isInteger(period) && slots % period === 0,
    `The period ${period} is not a power of two from ${shortest} to ${slots}.`,
  )
  const length = rowLength(shape)
  const { seed, residues } = unpackSeeded(bytes, length, parameters.primes.slice(0, primes), CIPHERTEXT)
  const whole = real
    ? joinRows(splitRows(residues, length).flatMap((half) => [half, half.toReversed()]))
    : residues
  return { seed, residues: stretch(whole, primes * ringDegree) }
}

/** Unpacks a whole ciphertext of size 2: the rows of c₀, then those of c₁. */
export function readComputed(parameters: CkksParameters, bytes: Uint8Array, primes: number): Uint32Array {
  checkPrimeCount(parameters, primes)
  return unpackRows(bytes, parameters.ringDegree, rowPrimes(parameters, primes, 2), CIPHERTEXT)
}

export function checkKeySpec(parameters: CkksParameters, spec: SwitchingKeySpec): void {
  const slots = slotCount(parameters)
  checkPrimeCount(parameters, spec.primes)
  checkPrimeCount(parameters, spec.specialPrimes)
  check(
    spec.kind !== 'rotation' ||
      (Number.isInteger(spec.step) && spec.step !== 0 && Math.abs(spec.step) < slots),
    `A rotation moves by 1 to ${slots - 1} slots, either way.`,
  )
  const fault = keyFault(parameters, spec)
  check(fault === undefined, `There is no such key: ${fault}.`)
}

export function* readDigits(
  parameters: CkksParameters,
  spec: SwitchingKeySpec,
  digits: Iterable<Uint8Array>,
): Iterable<SeededCiphertext> {
  const expected = digitCount(spec)
  let count = 0
  for (const digit of digits) {
    check(count < expected, `The key has more than its ${expected} digits.`)
    const subject = `Digit ${count++} of a ${spec.kind} key`
    yield unpackSeeded(digit, parameters.ringDegree, keyPrimes(parameters, spec), { ...CIPHERTEXT, subject })
  }
  check(count === expected, `The key has ${count} of its ${expected} digits.`)
}

/** The prime of each row of a ciphertext of `size` polynomials. */
export function rowPrimes(parameters: CkksParameters, primes: number, size: number): number[] {
  return Array.from({ length: size }, () => parameters.primes.slice(0, primes)).flat()
}

export function splitRows(residues: Uint32Array, length: number): Uint32Array[] {
  return Array.from({ length: residues.length / length }, (_, index) => rowOf(residues, length, index))
}

export function joinRows(rows: readonly Uint32Array[]): Uint32Array {
  const residues = new Uint32Array(rows.length * rows[0].length)
  for (const [index, row] of rows.entries()) residues.set(row, index * row.length)
  return residues
}
