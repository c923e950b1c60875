// Checks of an evaluator's arguments, since misuse would otherwise give a wrong answer. The add-on makes the same
// checks, with the same messages.

import type { CkksParameters } from '../../common/ckks/parameters.js'
import { VeilError } from '../../common/errors.js'
import type { Ciphertext, EvaluationKey } from '../evaluator.js'

const MAX_COEFFICIENT = 2n ** 62n

export function check(holds: boolean, message: string): asserts holds {
  if (!holds) throw new VeilError('INVALID_ARGUMENT', message)
}

export function checkPrimeCount({ primes: { length } }: CkksParameters, count: number): void {
  check(
    Number.isInteger(count) && count >= 1 && count <= length,
    `Asked for ${count} primes, where there are 1 to ${length}.`,
  )
}

export function checkSamePrimes(...operands: { primes: number }[]): void {
  const [{ primes }] = operands
  for (const other of operands) {
    check(other.primes === primes, `One operand is at ${primes} primes and another at ${other.primes}.`)
  }
}

export function checkSize(size: number, ...ciphertexts: Ciphertext[]): void {
  for (const ciphertext of ciphertexts) {
    check(ciphertext.size === size, `The ciphertext has ${ciphertext.size} polynomials, not ${size}.`)
  }
}

export function checkKeys(
  ciphertext: Ciphertext,
  kind: 'rotation' | 'relinearization',
  keys: readonly EvaluationKey[],
): void {
  const rotating = kind === 'rotation'
  checkSize(rotating ? 2 : 3, ciphertext)
  for (const { spec } of keys) {
    const { specialPrimes } = keys[0].spec
    check(
      (spec.kind !== 'relinearization') === rotating,
      rotating ? 'A relinearisation key cannot rotate.' : 'A rotation key cannot relinearise.',
    )
    check(
      spec.specialPrimes === specialPrimes,
      `One key has ${specialPrimes} special primes and another ${spec.specialPrimes}.`,
    )
    check(
      spec.primes >= ciphertext.primes,
      `A key for ${spec.primes} primes cannot serve a ciphertext at ${ciphertext.primes}.`,
    )
  }
}

export function checkScaled(period: Float64Array): void {
  const limit = Number(MAX_COEFFICIENT)
  check(
    period.every((value) => Math.abs(value) < limit),
    'A value times its scale is not a number under 2^62.',
  )
}

export function checkCoefficients({ ringDegree }: CkksParameters, coefficients: BigInt64Array): void {
  const { length } = coefficients
  check(length === ringDegree, `There are ${length} coefficients, not ${ringDegree}.`)
  check(
    coefficients.every((coefficient) => -MAX_COEFFICIENT < coefficient && coefficient < MAX_COEFFICIENT),
    'A coefficient is not under 2^62.',
  )
}
