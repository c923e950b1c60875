import { digitCount, type KeySpec, type SwitchingKeySpec } from '../../common/ckks/keys.js'
import { type CkksParameters, isPrime, MAX_PRIME_BITS } from '../../common/ckks/parameters.js'
import type { FreshShape } from '../../common/ckks/sizes.js'
import type { EncryptedEvaluator, EvaluationKey } from '../../engine/evaluator.js'
import { generateKeyDigits } from '../../sdk/phoenix/crypto/index.js'

/** Parameters of the largest NTT primes, with no regard for security. The special prime is the largest of all. */
export function insecureParameters(ringDegree: number, primeCount: number): CkksParameters {
  const found: number[] = []
  for (let candidate = 2 ** MAX_PRIME_BITS + 1; found.length <= primeCount; ) {
    candidate -= 2 * ringDegree
    if (isPrime(candidate)) found.push(candidate)
  }
  return { ringDegree, primes: found.slice(1).reverse(), specialPrime: found[0] }
}

/** The shape of a fresh ciphertext with every prime and every slot. */
export function wholeShape({ ringDegree, primes }: CkksParameters): FreshShape {
  return { primes: primes.length, seedPrimes: primes.length, period: ringDegree / 2 }
}

/** The digits of each key in turn. */
export async function makeKeyDigits(parameters: CkksParameters, secretKey: Uint8Array, specs: KeySpec[]) {
  const digits: Uint8Array[] = []
  for await (const digit of generateKeyDigits(parameters, secretKey, specs)) digits.push(digit)
  return specs.map((spec) => digits.splice(0, digitCount(spec)))
}

export async function importNewKeys(
  evaluator: EncryptedEvaluator,
  secretKey: Uint8Array,
  specs: SwitchingKeySpec[],
): Promise<EvaluationKey[]> {
  const digits = await makeKeyDigits(evaluator.parameters, secretKey, specs)
  return specs.map((spec, index) => evaluator.importKey(spec, digits[index]))
}

export function largestError(actual: ArrayLike<number>, expected: (slot: number) => number): number {
  return Array.from(actual).reduce(
    (worst, value, slot) => Math.max(worst, Math.abs(value - expected(slot))),
    0,
  )
}
